"""Notices labels that cannot be right: the song is on another channel, or the model is not for it."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from songbox.errors import SongboxError
from songbox.grammar.bouts import MIN_SYLLABLES
from songbox.model import Model
from songbox.offline.label import label_blocks
from songbox.recogniser import OFFLINE_STEP_MS, Recogniser
from songbox.recordings.audio import read_blocks, read_header
from songbox.recordings.matching import some
from songbox.song import SAMPLE_RATE, UNKNOWN, Syllable

log = logging.getLogger(__name__)

MIN_SOUNDS = 20  # fewer in one recording may be a few calls
MAX_PROBED_S = 600  # of other channels in all, which takes about a second


@dataclass
class _Counts:
    named: int = 0
    unknown: int = 0

    @property
    def has_song(self) -> bool:
        return self.named >= max(MIN_SYLLABLES, self.unknown)


class Doubts:
    """Counts each recording's syllables as they pass, and then says what looks wrong."""

    def __init__(self, model: Model, channel: int | None) -> None:
        self._model, self._channel = model, channel or 1
        self._counts: dict[Path | str, _Counts] = {}

    def counting(self, audio: Path | str, syllables: Iterable[Syllable]) -> Iterator[Syllable]:
        counts = _Counts()
        for syllable in syllables:
            counts.named += syllable.label != UNKNOWN
            # What a playback masked has no confidence, and is not the model's failure.
            counts.unknown += syllable.label == UNKNOWN and syllable.confidence > 0
            yield syllable
        self._counts[audio] = counts

    def warn(self) -> None:
        for warning in self._warnings():
            log.warning("%s", warning)

    def _warnings(self) -> Iterator[str]:
        elsewhere = dict(self._song_elsewhere())
        for channel in sorted(set(elsewhere.values())):
            recordings = [audio for audio, found in elsewhere.items() if found == channel]
            yield (
                f"the song is on channel {channel}, but channel {self._channel} was labelled, in "
                f"{some(recordings, 3)}; give --channel {channel}"
            )
        rest = {audio: counts for audio, counts in sorted(self._counts.items()) if audio not in elsewhere}
        is_general = sum(c.unknown - c.named for c in rest.values()) >= MIN_SYLLABLES
        least = 1 if is_general else MIN_SOUNDS
        strange = {a: c for a, c in rest.items() if c.unknown > c.named and c.unknown + c.named >= least}
        if strange:
            unknown, named = sum(c.unknown for c in strange.values()), sum(c.named for c in strange.values())
            yield (
                f"{unknown / (unknown + named):.0%} of the sounds came out as {UNKNOWN} in {len(strange)} of "
                f"{len(self._counts)} recording(s): {some(list(strange), 3)}; unless they hold only "
                f"calls and noise, check that {self._model.name} is this bird's model, and that the song is "
                f"on channel {self._channel}"
            )
        elif rest and not elsewhere and sum(counts.named for counts in rest.values()) < MIN_SYLLABLES:
            yield (
                f"no song was found on channel {self._channel} of {some(list(rest), 3)}; check the model, "
                "or choose another channel with --channel"
            )

    def _song_elsewhere(self) -> Iterator[tuple[Path, int]]:
        """Tries the recordings with the fewest syllables first, until one has the right channel."""
        recogniser, left_s = None, float(MAX_PROBED_S)
        files = [audio for audio in self._counts if isinstance(audio, Path)]
        for audio in sorted(files, key=lambda a: (self._counts[a].has_song, self._counts[a].named, a)):
            with suppress(SongboxError):  # another channel's damage is no fault of these labels
                _, channels, seconds = read_header(audio)
                if not (others := [other for other in range(1, channels + 1) if other != self._channel]):
                    continue
                if left_s < 1:
                    return
                recogniser = recogniser or Recogniser([self._model], "cpu", OFFLINE_STEP_MS, early=False)
                seconds = min(seconds, left_s / len(others))
                left_s -= seconds * len(others)
                named = {other: _count_named(recogniser, audio, other, seconds) for other in others}
                best, own = max(named, key=named.__getitem__), self._counts[audio]
                if named[best] >= 2 * own.named + MIN_SYLLABLES:
                    yield audio, best
                elif own.has_song:
                    return


def _count_named(recogniser: Recogniser, audio: Path, channel: int, seconds: float) -> int:
    blocks = islice(read_blocks(audio, SAMPLE_RATE, channel), 2 + round(seconds))
    with closing(label_blocks(recogniser, blocks)) as syllables:
        return sum(syllable.label != UNKNOWN for syllable in syllables)
