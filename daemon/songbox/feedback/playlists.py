"""A playlist of the config, made ready: its files found and checked, and its one gain chosen."""

import math
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from songbox.capture.output import at_card_rate
from songbox.config import Playlist
from songbox.config.schedule import PlaylistSchedule
from songbox.config.tables import MAX_STIMULI
from songbox.errors import SongboxError
from songbox.song import SAMPLE_RATE, Audio

MAX_STIMULUS_S = 600
MAX_TOTAL_S = 10 * 3600
DAY_S = 86_400


class StimulusFile(NamedTuple):
    path: Path
    samples: int
    peak: float

    @property
    def name(self) -> str:
        return self.path.stem

    @property
    def duration_s(self) -> float:
        return self.samples / SAMPLE_RATE


class LoadedPlaylist(NamedTuple):
    """It holds no audio. Each stimulus is read again shortly before it is played."""

    playlist: Playlist
    schedule: PlaylistSchedule
    stimuli: tuple[StimulusFile, ...]
    seed: int
    gain_db: float

    @property
    def minutes(self) -> float:
        """The sound of all its repeats."""
        return self.playlist.repeats * sum(each.duration_s for each in self.stimuli) / 60

    def describe(self) -> str:
        """What the bird is in for, with the defaults spelt out."""
        playlist, count = self.playlist, len(self.stimuli)
        parts = [
            f"{count} file{'s' * (count > 1)} x {playlist.repeats}, "
            + "{:g} to {:g} s apart".format(*playlist.gap_s),
            f"{self.minutes:.3g} min of sound {'each day' if playlist.daily else 'in all'}, "
            f"and at most {playlist.max_minutes_per_day:g} in a day",
            f"peak {playlist.level_dbfs:g} dBFS, by a gain of {self.gain_db:+.1f} dB",
            f"on {playlist.output_device}, channel {playlist.output_channel}",
            self.schedule.describe(),
            f"seed {self.seed}",
        ]
        if playlist.wait_after_song_s:
            parts.append(f"waits until {playlist.wait_after_song_s:g} s after song")
        return "; ".join(parts)

    def advice(self, now: float) -> Iterator[str]:
        """Why the bird may hear less than was meant."""
        playlist, hours = self.playlist, self.schedule.hours
        if silent := [each.path.name for each in self.stimuli if not each.peak]:
            yield f"the first channel of {', '.join(silent)} is silent, and no other is played"
        if self.schedule.end_time <= now:
            yield "`play_until` has passed, so it does not play"
        if self.minutes > playlist.max_minutes_per_day:
            sequel = "is never finished" if playlist.daily else "goes on the next day"
            yield (
                f"its {self.minutes:.3g} min of sound are more than `max_minutes_per_day`, "
                f"so it stops there and {sequel}"
            )
        gaps_s = (playlist.repeats * len(self.stimuli) - 1) * sum(playlist.gap_s) / 2
        hours_s = ((hours.end_s - hours.start_s) % DAY_S if hours else 0) or DAY_S
        if playlist.daily and (needed_s := 60 * self.minutes + gaps_s) > hours_s:
            yield f"with its gaps it needs about {needed_s / 60:.0f} min, which do not fit in a day's `hours`"


def scan_stimulus(path: Path) -> StimulusFile:
    from songbox.recordings.audio import read_blocks

    samples, peak = 0, 0.0
    for block in read_blocks(path):
        samples, peak = samples + len(block), max(peak, float(np.abs(block).max()))
    if not samples:
        raise SongboxError(f"{path}: holds no audio; take it out of the playlist")
    return StimulusFile(path, samples, peak)


def load_playlist(
    playlist: Playlist, bird: str, scan: Callable[[Path], StimulusFile] = scan_stimulus
) -> LoadedPlaylist:
    try:
        stimuli = tuple(map(scan, _find_files(playlist)))
        if not (peak := max(each.peak for each in stimuli)):
            raise SongboxError("the first channel of every file is silent; choose other files")
    except SongboxError as error:
        raise SongboxError(f"playlist {playlist.name}: `files`: {error}") from error
    seed = zlib.crc32(f"{bird}/{playlist.name}".encode()) if playlist.seed is None else playlist.seed
    gain_db = playlist.level_dbfs - 20 * math.log10(peak)
    return LoadedPlaylist(playlist, PlaylistSchedule.of(playlist), stimuli, seed, gain_db)


def read_stimulus(stimulus: StimulusFile, gain_db: float, rate: int) -> Audio:
    """The sound as the card is to play it. A file that has been replaced could be far louder."""
    from songbox.recordings.audio import duration_s, read_audio

    path = stimulus.path
    sound = read_audio(path) if duration_s(path) <= MAX_STIMULUS_S else np.zeros(0, np.float32)
    if len(sound) != stimulus.samples or float(np.abs(sound).max()) != stimulus.peak:
        raise SongboxError(f"{path}: has changed since the config was read; run `songbox reload`")
    return at_card_rate(sound * np.float32(10 ** (gain_db / 20)), rate)


def _find_files(playlist: Playlist) -> list[Path]:
    """Only their headers are read, so that too much is refused quickly."""
    from songbox.recordings.audio import duration_s
    from songbox.recordings.folders import find_audio

    paths = find_audio(map(Path, playlist.files))
    if len(paths) > MAX_STIMULI:
        raise SongboxError(f"there are {len(paths)} files, and a playlist can have up to {MAX_STIMULI}")
    by_name: dict[str, Path] = {}
    total_s = 0.0
    for path in paths:
        if not path.stem.isprintable():
            raise SongboxError(f"{str(path)!r}: its name has a character that cannot be stored; rename it")
        if (other := by_name.setdefault(path.stem, path)) != path:
            raise SongboxError(f"{other} and {path} would both be the stimulus {path.stem!r}; rename one")
        if (seconds := duration_s(path)) > MAX_STIMULUS_S:
            raise SongboxError(f"{path}: lasts {seconds:.0f} s; cut it to {MAX_STIMULUS_S} s at most")
        if seconds > 60 * playlist.max_minutes_per_day:
            raise SongboxError(f"{path}: lasts {seconds:.3g} s, so it needs a higher `max_minutes_per_day`")
        if (total_s := total_s + seconds) > MAX_TOTAL_S:
            raise SongboxError(f"the files last over {MAX_TOTAL_S // 3600} hours together; choose fewer")
    return paths
