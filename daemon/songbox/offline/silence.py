"""Spares the network the hours of a recording in which only the room is heard.

Audio is skipped while its spectrum stays steady, and only once the recogniser has heard the start of that
same steady stretch and found nothing in it. Before the next sound, the network is given all that it would
have remembered, so the labels are those of the whole recording.
"""

from collections.abc import Callable, Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from songbox.feedback.pending import FinalSyllable
from songbox.live.pipeline import Result
from songbox.model.manifest import Features
from songbox.recogniser import Recogniser
from songbox.recogniser.features import Bands, Floats
from songbox.recordings.audio import BLOCK_SAMPLES
from songbox.song import SAMPLE_RATE, Audio
from songbox.support.jit import jit

# Lengths are in samples.
FRAME = 256
CHUNK = 20 * FRAME
TAPER = np.kaiser(FRAME, 4)  # The frames do not overlap, so the taper is wide.
BAND_HZ = 500
MEAN_FRAMES = 4  # 32 ms
WIDE_BANDS = 6
# These are powers relative to the background's. Steady noise passes them once in some minutes.
BAND_LIMITS = 0.1, 3.5
WIDE_LIMITS = 0.45, 1.9  # for the mean of any WIDE_BANDS in a row

MARGIN = 2 * CHUNK  # This much is heard on each side of a change.
MIN_SKIP = SAMPLE_RATE
WAIT_AFTER_SYLLABLE = SAMPLE_RATE
WAIT_AFTER_STEADY_SYLLABLE = 60 * SAMPLE_RATE  # The model has found what the spectrum does not show.


class SteadinessDetector:
    """Compares each frequency band with its background, which is its lower quartile over the block."""

    def __init__(self, model: Features) -> None:
        # A band that the model's range only touches is watched too.
        high_hz = min(model.high_hz + BAND_HZ - 1, SAMPLE_RATE // 2)
        low_hz = min(model.low_hz, high_hz - BAND_HZ)
        self._bands = Bands(
            Features(FRAME, FRAME // 2, low_hz, high_hz, BAND_HZ * FRAME // SAMPLE_RATE), TAPER
        )
        self._before: Floats = np.zeros((MEAN_FRAMES - 1, self._bands.count), np.float32)

    def steady_spans(self, block: Audio) -> list[tuple[int, int]]:
        """Take the next block, and return the spans in which nothing but its background is heard."""
        if not (chunks := len(block) // CHUNK):
            return []
        power = self._bands.power(block, np.arange(0, chunks * CHUNK, FRAME))
        # With the end of the block before, a change just between the two is seen too.
        power = np.concatenate([self._before, power])
        self._before = power[1 - MEAN_FRAMES :]
        by_chunk = power[MEAN_FRAMES - 1 :].reshape(chunks, CHUNK // FRAME, -1)
        means = np.full(CHUNK // FRAME, FRAME / CHUNK, np.float32) @ by_chunk
        background = np.sort(means, axis=0)[chunks // 4]
        is_steady = _is_steady(power, 1 / (MEAN_FRAMES * background)).reshape(chunks, -1).all(axis=1)
        edges = (CHUNK * np.flatnonzero(np.diff(is_steady, prepend=False, append=False))).tolist()
        return list(zip(edges[::2], edges[1::2], strict=True))


@jit
def _is_steady(power: Floats, scales: Floats) -> NDArray[np.bool_]:
    """Say for each run of MEAN_FRAMES frames whether it is within the limits."""
    is_steady, levels = np.empty(len(power) - MEAN_FRAMES + 1, np.bool_), np.empty(len(scales), np.float32)
    for first in range(len(is_steady)):
        is_inside = True
        for band in range(len(levels)):
            level = np.float32(0)
            for frame in range(MEAN_FRAMES):
                level += power[np.uint64(first + frame), band]
            levels[band] = level = level * scales[band]
            is_inside &= bool((level > BAND_LIMITS[0]) & (level < BAND_LIMITS[1]))
        for lowest in range(len(levels) - WIDE_BANDS + 1):
            level = np.float32(0)
            for band in range(WIDE_BANDS):
                level += levels[np.uint64(lowest + band)]
            is_inside &= bool((level > WIDE_BANDS * WIDE_LIMITS[0]) & (level < WIDE_BANDS * WIDE_LIMITS[1]))
        is_steady[first] = is_inside
    return is_steady


class SilenceSkipper:
    """Gives a recording to `hear`, which feeds the recogniser's only box, and skips what it can."""

    def __init__(self, recogniser: Recogniser, hear: Callable[[Audio], list[Result]]) -> None:
        self._recogniser, self._hear = recogniser, hear
        self._detector = SteadinessDetector(recogniser.features[0])
        self._position = self._wait_until = 0
        self._last_skipped: Audio = np.zeros(0, np.float32)
        self._skipped = 0

    def process(self, blocks: Iterable[Audio]) -> Iterator[Result]:
        for block in _even_blocks(blocks):
            done = 0
            for start, stop in self._detector.steady_spans(block):
                if stop - start >= MIN_SKIP or (start == 0 and self._skipped):
                    if start:
                        yield from self._listen(block[done:start])
                    yield from self._process_steady(block[start:stop])
                    done = stop
            if done < len(block):
                yield from self._listen(block[done:])
        yield from self._listen(np.zeros(0, np.float32))

    def _process_steady(self, audio: Audio) -> Iterator[Result]:
        start, stop = self._position, self._position + len(audio)
        while self._position < stop and not self._skipped:
            is_due = self._position >= max(start + MARGIN, self._wait_until)
            if is_due and self._recogniser.is_in_silence(0):
                break
            length = max(MARGIN, self._wait_until - self._position)
            yield from self._listen(audio[self._position - start :][:length], steady_from=start)
        rest, kept = audio[self._position - start :], self._recogniser.memory_samples + MARGIN
        self._last_skipped = np.concatenate([self._last_skipped, rest[-kept:]])[-kept:]
        self._skipped += len(rest)
        self._position = stop

    def _listen(self, audio: Audio, steady_from: int | None = None) -> list[Result]:
        self._position += len(audio)
        if self._skipped:
            last = self._last_skipped
            if self._skipped > len(last):
                self._recogniser.skip(0, self._skipped - MARGIN, last[:-MARGIN])
                last = last[-MARGIN:]
            audio, self._last_skipped, self._skipped = np.concatenate([last, audio]), last[:0], 0
        results = self._hear(audio)
        if last_one := next((each for each in reversed(results) if isinstance(each, FinalSyllable)), None):
            onset, offset, _, _ = last_one.syllable
            is_steady = steady_from is not None and onset >= steady_from
            wait = WAIT_AFTER_STEADY_SYLLABLE if is_steady else WAIT_AFTER_SYLLABLE
            self._wait_until = max(self._wait_until, offset + wait)
        return results


def _even_blocks(blocks: Iterable[Audio]) -> Iterator[Audio]:
    """Cut the audio into blocks of one length, so that what is skipped does not depend on how it was read."""
    rest: Audio = np.zeros(0, np.float32)
    for block in blocks:
        rest = np.concatenate([rest, block]) if len(rest) else block
        while len(rest) >= BLOCK_SAMPLES:
            yield rest[:BLOCK_SAMPLES]
            rest = rest[BLOCK_SAMPLES:]
    yield rest
