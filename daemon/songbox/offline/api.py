"""`songbox.label` and `songbox.measure`: the syllables of one recording or array."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from songbox.errors import SongboxError
from songbox.model import Model, load_model
from songbox.offline.bad_inputs import BadInputHandler
from songbox.offline.batch import label_files
from songbox.offline.label import label_blocks
from songbox.offline.label_checks import LabelChecks
from songbox.offline.masked import to_syllable
from songbox.offline.tables import LABEL_COLUMNS, Table, to_table
from songbox.recogniser import OFFLINE_STEP_MS, Recogniser
from songbox.recordings.audio import BLOCK_SAMPLES, MAX_RATE_HZ, MIN_RATE_HZ, duration_s, resample
from songbox.recordings.labels import to_segment
from songbox.song import Audio, Segment, Syllable
from songbox.support.providers import Provider

MAX_OVERRUN_S = 0.02  # A syllable may end this far after its audio, as in a label file.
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
        path = _file(audio, sample_rate)
        [table] = label_files(model, [path], _to_table, channel, provider, BadInputHandler())
        return table
    sample_rate = _array_rate(sample_rate)
    blocks = resample(_blocks(_one_channel(np.asarray(audio), channel)), sample_rate)
    checks = LabelChecks(model, channel)
    syllables = label_blocks(Recogniser([model], provider, OFFLINE_STEP_MS, early=False), blocks)
    table = _to_table(None, checks.count("the array", sample_rate, syllables))
    checks.warn()
    return table


def measure(
    audio: Path | str | ArrayLike,
    syllables: Any = None,
    sample_rate: float | None = None,
    *,
    model: Model | Path | str | None = None,
    channel: int | None = None,
    provider: Provider = "auto",
) -> Table:
    """Measure the syllables of a recording, or of an array of samples at `sample_rate` Hz.

    `syllables` is a table with `onset_s`, `offset_s` and `label`, or a list of those three. Without it they
    come from the recording's label file, or else from `model`, or else each sound is measured. The rows are
    those of `songbox measure`, in the order of `syllables`. A measure that is not known is NaN.
    """
    from songbox.offline import measure as measuring  # `label` need not wait for this import.

    if isinstance(audio, Model):  # as `label` takes it
        raise SongboxError("give the audio first, and the model by name: `measure(audio, model=model)`")
    model = model if model is None or isinstance(model, Model) else load_model(model)
    if isinstance(audio, str | os.PathLike):
        path = _file(audio, sample_rate)
        if syllables is None:
            recordings = measuring.measure_recordings([path], model, channel, provider)
            return to_table((row for each in recordings for row in each.rows()), measuring.COLUMNS)
        segments, order = _sorted_segments(syllables, path, duration_s(path))
        [recording] = measuring.measure_segments({path: segments}, model, channel, BadInputHandler())
        rows = list(recording.rows())
    else:
        rate, samples = _array_rate(sample_rate), _one_channel(np.asarray(audio), channel)
        measuring.warn_of_low_rate(rate)

        def read() -> Iterator[Audio]:
            return resample(_blocks(samples), rate)

        if syllables is None and model:
            syllables = label(model, audio, rate, channel=channel, provider=provider)
        elif syllables is None:
            syllables = list(map(to_segment, measuring.find_sounds(read())))
        segments, order = _sorted_segments(syllables, "the array", len(samples) / rate)
        song = measuring.LabelledAudio(read, list(map(to_syllable, segments)))
        source = measuring.SeriesSource(model)
        source.learn_from(song)
        measured = zip(segments, measuring.measure_song(song, source.series()), strict=True)
        rows = [(None, *segment, None, *measures) for segment, measures in measured]
    return to_table((rows[place] for place in np.argsort(order)), measuring.COLUMNS)


def _file(audio: str | os.PathLike[str], sample_rate: float | None) -> Path:
    if sample_rate is not None:
        raise SongboxError(f"{audio}: a file has its own sample rate; `sample_rate` is only for an array")
    return Path(audio)


def _array_rate(sample_rate: float | None) -> float:
    if sample_rate is None or not MIN_RATE_HZ <= sample_rate <= MAX_RATE_HZ:
        raise SongboxError(f"the array: give its `sample_rate`, from {MIN_RATE_HZ} to {MAX_RATE_HZ} Hz")
    return sample_rate


def _sorted_segments(syllables: Any, name: Path | str, seconds: float) -> tuple[list[Segment], list[int]]:
    """The syllables in time order, and the place that each had."""
    try:
        if hasattr(syllables, "keys") or getattr(getattr(syllables, "dtype", None), "names", None):
            syllables = zip(*(syllables[column] for column in LABEL_COLUMNS), strict=True)
        segments = [
            Segment(float(onset), float(offset), str(label)) for onset, offset, label, *_ in syllables
        ]
    except (KeyError, TypeError, ValueError) as error:
        raise SongboxError(
            "`syllables`: give a table with `onset_s`, `offset_s` and `label`, or a list of those three"
        ) from error
    for place, (onset_s, offset_s, _) in enumerate(segments):
        if not (0 <= onset_s < min(offset_s, seconds) and offset_s <= seconds + MAX_OVERRUN_S):
            raise SongboxError(
                f"`syllables[{place}]`: runs from {onset_s:g} to {offset_s:g} s, and {name} lasts "
                f"{seconds:g} s; give an onset and a later offset within it, in seconds"
            )
    order = sorted(range(len(segments)), key=segments.__getitem__)
    return [segments[place] for place in order], order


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
