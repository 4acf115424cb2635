"""Measures the syllables of a stream of audio. The daemon, `measure` and `relabel` all use this."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import numpy as np

from songbox.acoustics import pitch, spectral
from songbox.acoustics.measures import Measures
from songbox.acoustics.sounds import SoundFinder
from songbox.recordings.masks import SampleSpan
from songbox.song import SAMPLE_RATE, Audio

if TYPE_CHECKING:
    from songbox.model.series import HarmonicSeries

MARGIN = max(pitch.MARGIN_SAMPLES, spectral.MARGIN_SAMPLES)
MAX_SYLLABLE_SAMPLES = 5 * SAMPLE_RATE  # A longer sound has only its duration and its gap.
MAX_HELD_SAMPLES = 2 * MAX_SYLLABLE_SAMPLES
SAMPLES_PER_MS = SAMPLE_RATE / 1000


class AudioHistory:
    """The latest part of an unbroken stream. It keeps the arrays that it is given, and copies nothing."""

    def __init__(self, start: int = 0) -> None:
        self.end = self._start = self._first_held = start
        self._pieces: deque[Audio] = deque()

    def add(self, audio: Audio) -> None:
        self._pieces.append(audio)
        self.end += len(audio)

    def forget_before(self, onset: int) -> None:
        """Keeps what a syllable that starts here needs."""
        while self._pieces and self._first_held + len(self._pieces[0]) <= onset - MARGIN:
            self._first_held += len(self._pieces.popleft())

    def read(self, start: int, stop: int) -> Audio:
        """What is not held is silence."""
        audio, end = np.zeros(stop - start, np.float32), self.end
        for piece in reversed(self._pieces):
            if end <= start:
                break
            if (first := end - len(piece)) < stop:
                audio[max(first - start, 0) : end - start] = piece[max(start - first, 0) : stop - first]
            end = first
        return audio

    def with_margins(self, onset: int, offset: int) -> Audio | None:
        """A syllable with MARGIN on both sides, or None if it is too long or is not held."""
        is_held = self._first_held <= max(onset - MARGIN, self._start) and self._start <= onset < self.end
        is_short = offset - onset <= MAX_SYLLABLE_SAMPLES
        return self.read(onset - MARGIN, offset + MARGIN) if is_held and is_short else None


def cut_syllables(blocks: Iterable[Audio], spans: Iterable[SampleSpan]) -> Iterator[Audio | None]:
    """Yields each span's audio `with_margins`, in bounded memory. The spans are in order of their onsets."""
    history, blocks = AudioHistory(), iter(blocks)
    for onset, offset in spans:
        needed = min(offset, onset + MAX_SYLLABLE_SAMPLES) + MARGIN
        while history.end < needed and (block := next(blocks, None)) is not None:
            history.add(block)
            history.forget_before(onset)
        yield history.with_margins(onset, offset)


def measure_syllable(
    audio: Audio | None, span: SampleSpan, last_offset: int | None, series: "HarmonicSeries | None"
) -> Measures:
    """`audio` is the syllable `with_margins`. The digits that are rounded away are noise."""
    onset, offset = span
    duration_ms = (offset - onset) / SAMPLES_PER_MS
    gap_ms = None if last_offset is None else (onset - last_offset) / SAMPLES_PER_MS
    if audio is None or not (features := spectral.spectral_features(audio, MARGIN, len(audio) - MARGIN)):
        return Measures(duration_ms, gap_ms)
    pitch_hz = pitch.syllable_pitch(audio, MARGIN, len(audio) - MARGIN, series)
    amplitude_db, mean_frequency_hz, entropy, goodness, modulation_deg = features
    return Measures(
        duration_ms,
        gap_ms,
        round(amplitude_db * 100) / 100,
        pitch_hz and round(pitch_hz * 100) / 100,
        round(mean_frequency_hz * 10) / 10,
        round(entropy * 10_000) / 10_000,
        round(goodness * 10_000) / 10_000,
        round(modulation_deg * 100) / 100,
    )


def warm_up() -> None:
    """Compiles or loads all the code, which takes longer than the live loop may wait."""
    pitch.warm_up()
    spectral.spectral_features(np.zeros(3 * MARGIN, np.float32), MARGIN, 2 * MARGIN)
    SoundFinder().add(np.zeros(MARGIN, np.float32), is_last=True)
