"""Convert an array of samples as a file of the same sound would be converted."""

from collections.abc import Iterator

import numpy as np
import soxr
from numpy.typing import ArrayLike

from songbox.errors import SongboxError
from songbox.recordings.audio import BLOCK_SAMPLES
from songbox.song import SAMPLE_RATE, Audio

NAME = "the array"
MIN_RATE_HZ, MAX_RATE_HZ = 4_000, 1_000_000
MAX_FLOAT = 100  # Larger floats are integer samples that nobody scaled, and would lose syllables.


def array_blocks(audio: ArrayLike, rate: float | None, channel: int | None) -> Iterator[Audio]:
    """Yield one channel at SAMPLE_RATE in blocks, so that a long array is never copied whole."""
    if rate is None or not MIN_RATE_HZ <= rate <= MAX_RATE_HZ:
        raise SongboxError(f"{NAME}: give its `sample_rate`, from {MIN_RATE_HZ} to {MAX_RATE_HZ} Hz")
    samples = _one_channel(np.asarray(audio), channel)
    full_scale = _full_scale(samples)
    resampler = soxr.ResampleStream(rate, SAMPLE_RATE, 1) if rate != SAMPLE_RATE else None
    for start in range(0, len(samples), BLOCK_SAMPLES):
        end = start + BLOCK_SAMPLES
        block = samples[start:end].astype(np.float32) / full_scale - (samples.dtype.kind == "u")
        yield resampler.resample_chunk(block, last=end >= len(samples)) if resampler else block


def _one_channel(array: np.ndarray, channel: int | None) -> np.ndarray:
    if array.ndim not in (1, 2) or array.dtype.kind not in "fiu":
        raise SongboxError(
            f"{NAME}: holds {array.dtype} in the shape {array.shape}; give numbers in one or two dimensions"
        )
    # soundfile and SciPy put each channel in a column, but librosa and torchaudio put it in a row.
    channels = array.T if array.ndim == 2 and not 0 < len(array) < array.shape[1] else np.atleast_2d(array)
    if channel is None and len(channels) == 1:
        channel = 1
    if channel is None or not 1 <= channel <= len(channels):
        raise SongboxError(f"{NAME}: has {len(channels)} channel(s); give the song's `channel`, from 1")
    return np.asarray(channels[channel - 1])


def _full_scale(samples: np.ndarray) -> float:
    peak = max(-float(samples.min(initial=0)), float(samples.max(initial=0)))
    if samples.dtype.kind == "f":
        if not peak <= MAX_FLOAT:  # This is also true of NaN.
            raise SongboxError(
                f"{NAME}: a sample reaches {peak:g}; floats must be scaled to run from -1 to 1"
            )
        return 1.0
    if samples.dtype.kind == "u" or samples.itemsize < 8:
        return 2.0 ** (8 * samples.itemsize - 1)
    # No recorder writes 64-bit integers, so these were widened from a smaller type.
    return next(scale for scale in (2.0**15, 2.0**23, 2.0**31, 2.0**63) if peak <= scale)
