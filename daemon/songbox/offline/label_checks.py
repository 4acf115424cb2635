"""Warn of labels that cannot be right: the song is on another channel, or the model is not for it."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from itertools import islice
from pathlib import Path

from songbox.errors import SongboxError
from songbox.grammar.bouts import MIN_SYLLABLES
from songbox.model import Model
from songbox.offline.label import label_blocks
from songbox.recogniser import OFFLINE_STEP_MS, Recogniser
from songbox.recordings.audio import PASSBAND, read_blocks, read_header
from songbox.recordings.matching import list_first
from songbox.song import SAMPLE_RATE, UNKNOWN, Syllable

log = logging.getLogger(__name__)

MIN_SOUNDS = 20  # Fewer sounds in one recording may be just a few calls.
MAX_OTHER_CHANNELS_S = 600  # Labelling this much audio takes about a second.


class LabelChecks:
    """Counts each recording's syllables as they pass, and then warns of what looks wrong."""

    def __init__(self, model: Model, channel: int | None) -> None:
        self._model, self._channel = model, channel or 1
        self._known: dict[Path | str, int] = {}
        self._unknown: dict[Path | str, int] = {}
        self._low_rates: dict[float, Path | str] = {}

    def count(self, audio: Path | str, rate: float, syllables: Iterable[Syllable]) -> Iterator[Syllable]:
        held_hz, needed_hz = int(PASSBAND * rate), self._model.manifest.features.high_hz
        if held_hz < needed_hz and self._low_rates.setdefault(rate, audio) == audio:
            log.warning(
                f"{audio}, and any recording at its sample rate, holds sound up to {held_hz} Hz but the "
                f"model uses up to {needed_hz:.0f} Hz, so more labels may be wrong; train one at this rate"
            )
        known = unknown = 0
        for syllable in syllables:
            known += syllable.label != UNKNOWN
            # What a playback masked has no confidence, and is not the model's failure.
            unknown += syllable.label == UNKNOWN and syllable.confidence > 0
            yield syllable
        self._known[audio], self._unknown[audio] = known, unknown

    def warn(self) -> None:
        known, unknown, elsewhere = self._known, self._unknown, dict(self._song_on_other_channels())
        for channel in sorted(set(elsewhere.values())):
            recordings = [audio for audio, found in elsewhere.items() if found == channel]
            log.warning(
                f"the song is on channel {channel}, but channel {self._channel} was labelled, in "
                f"{list_first(recordings, 3)}; give --channel {channel}"
            )
        rest = sorted(known.keys() - elsewhere.keys())
        least = 1 if sum(unknown[audio] - known[audio] for audio in rest) >= MIN_SYLLABLES else MIN_SOUNDS
        if odd := [a for a in rest if unknown[a] > known[a] and unknown[a] + known[a] >= least]:
            share = sum(unknown[a] for a in odd) / sum(unknown[a] + known[a] for a in odd)
            log.warning(
                f"{share:.0%} of the sounds came out as {UNKNOWN} in {len(odd)} of {len(known)} "
                f"recording(s): {list_first(odd, 3)}; unless they hold only calls and noise, check that "
                f"{self._model.name} is this bird's model, and that the song is on channel {self._channel}"
            )
        elif rest and not elsewhere and sum(known.values()) < MIN_SYLLABLES:
            log.warning(
                f"no song was found on channel {self._channel} of {list_first(rest, 3)}; check the model, "
                "or choose another channel with --channel"
            )

    def _has_song(self, audio: Path) -> bool:
        return self._known[audio] >= max(MIN_SYLLABLES, self._unknown[audio])

    def _song_on_other_channels(self) -> Iterator[tuple[Path, int]]:
        """Try the files with the fewest syllables first, and stop at one whose channel is right."""
        recogniser, left_s = None, float(MAX_OTHER_CHANNELS_S)
        files = [audio for audio in self._known if isinstance(audio, Path)]
        for audio in sorted(files, key=lambda audio: (self._has_song(audio), self._known[audio], audio)):
            with suppress(SongboxError):  # Damage in another channel does not affect these labels.
                _, channels, seconds = read_header(audio)
                if not (others := [other for other in range(1, channels + 1) if other != self._channel]):
                    continue
                if left_s < 1:
                    return
                recogniser = recogniser or Recogniser([self._model], "cpu", OFFLINE_STEP_MS, early=False)
                seconds = min(seconds, left_s / len(others))
                left_s -= seconds * len(others)
                known = {other: _count_known(recogniser, audio, other, seconds) for other in others}
                best = max(known, key=known.__getitem__)
                if known[best] >= 2 * self._known[audio] + MIN_SYLLABLES:
                    yield audio, best
                elif self._has_song(audio):
                    return


def _count_known(recogniser: Recogniser, audio: Path, channel: int, seconds: float) -> int:
    blocks = islice(read_blocks(audio, SAMPLE_RATE, channel), 2 + round(seconds))
    with closing(label_blocks(recogniser, blocks)) as syllables:
        return sum(syllable.label != UNKNOWN for syllable in syllables)
