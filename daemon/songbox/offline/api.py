"""`songbox.label`: the syllables of one recording or array."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from songbox.errors import SongboxError
from songbox.model import Model, load_model
from songbox.offline.bad_inputs import BadInputHandler
from songbox.offline.batch import label_files
from songbox.offline.label import label_blocks
from songbox.offline.label_checks import LabelChecks
from songbox.offline.tables import LABEL_COLUMNS, Table, to_table
from songbox.recogniser import OFFLINE_STEP_MS, Recogniser
from songbox.recordings.audio import BLOCK_SAMPLES, MAX_RATE_HZ, MIN_RATE_HZ, resample
from songbox.recordings.labels import to_segment
from songbox.song import Audio, Syllable
from songbox.support.providers import Provider

MAX_FLOAT = 100  # Larger floats are integer samples that nobody scaled, and syllables would be lost.


def label(
    model: Model | Path | str,
    audio: Path | str | ArrayLike,
    sample_rate: float | None = None,
    *,
    channel: int | None = None,
    provider: Provider = "auto",
) -> Table:
    """Label a WAV, FLAC or .cbin file, or an array of samples at `sample_rate` Hz.

    Each row has `onset_s`, `offset_s`, `label` and `confidence`, as `songbox label` writes them. `channel`
    counts from 1. A file's first channel is the default, but an array of several channels has none.
    """
    model = model if isinstance(model, Model) else load_model(model)
    if isinstance(audio, str | os.PathLike):
        if sample_rate is not None:
            raise SongboxError(f"{audio}: a file has its own sample rate; `sample_rate` is only for an array")
        [table] = label_files(model, [Path(audio)], _to_table, channel, provider, BadInputHandler())
        return table
    if sample_rate is None or not MIN_RATE_HZ <= sample_rate <= MAX_RATE_HZ:
        raise SongboxError(f"the array: give its `sample_rate`, from {MIN_RATE_HZ} to {MAX_RATE_HZ} Hz")
    blocks = resample(_blocks(_one_channel(np.asarray(audio), channel)), sample_rate)
    checks = LabelChecks(model, channel)
    syllables = label_blocks(Recogniser([model], provider, OFFLINE_STEP_MS, early=False), blocks)
    table = _to_table(None, checks.count("the array", sample_rate, syllables))
    checks.warn()
    return table


def _to_table(_: object, syllables: Iterable[Syllable]) -> Table:
    rows = ((*to_segment(each), round(each.confidence, 4)) for each in syllables)
    return to_table(rows, LABEL_COLUMNS | {"confidence": float})


def _blocks(samples: np.ndarray) -> Iterator[Audio]:
    """Convert the samples as those of a file are. Blocks keep a long array from being copied whole."""
    full_scale = _full_scale(samples)
    for start in range(0, len(samples), BLOCK_SAMPLES):
        block = samples[start : start + BLOCK_SAMPLES]
        yield block.astype(np.float32) / full_scale - (samples.dtype.kind == "u")


def _one_channel(array: np.ndarray, channel: int | None) -> np.ndarray:
    if array.ndim not in (1, 2) or array.dtype.kind not in "fiu":
        raise SongboxError(
            f"the array: is {array.dtype} of shape {array.shape}; give real numbers in 1-D or 2-D"
        )
    # soundfile and SciPy put each channel in a column, but librosa and torchaudio put it in a row.
    channels = array.T if array.ndim == 2 and not 0 < len(array) < array.shape[1] else np.atleast_2d(array)
    if channel is None and len(channels) == 1:
        channel = 1
    if channel is None or not 1 <= channel <= len(channels):
        raise SongboxError(f"the array: has {len(channels)} channel(s); give the song's `channel`, from 1")
    return np.asarray(channels[channel - 1])


def _full_scale(samples: np.ndarray) -> float:
    peak = max(-float(samples.min(initial=0)), float(samples.max(initial=0)))
    if samples.dtype.kind == "f":
        if not peak <= MAX_FLOAT:  # NaN is refused too.
            raise SongboxError(f"the array: a sample reaches {peak:g}; floats must be scaled to -1 to 1")
        return 1.0
    if samples.dtype.kind == "u" or samples.itemsize < 8:
        return 2.0 ** (8 * samples.itemsize - 1)
    # No recorder writes 64-bit integers, so these were widened from a smaller type.
    return next(scale for scale in (2.0**15, 2.0**23, 2.0**31, 2.0**63) if peak <= scale)
