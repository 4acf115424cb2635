"""`songbox.label`: the syllables of one recording or array."""

import os
from collections.abc import Iterator
from pathlib import Path

from numpy.typing import ArrayLike

from songbox.errors import SongboxError
from songbox.model import Model, load_model
from songbox.offline.arrays import NAME, array_blocks
from songbox.offline.bad_inputs import BadInputs
from songbox.offline.batch import run_batch
from songbox.offline.doubts import Doubts
from songbox.offline.label import label_blocks
from songbox.offline.tables import LABEL_COLUMNS, Table, to_table
from songbox.recogniser import OFFLINE_STEP_MS, Recogniser
from songbox.recordings.labels import to_segment
from songbox.song import Syllable
from songbox.support.providers import Provider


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
    doubts = Doubts(model, channel)

    def collect(name: Path | str, syllables: Iterator[Syllable]) -> Table:
        rows = ((*to_segment(each), round(each.confidence, 4)) for each in doubts.counting(name, syllables))
        return to_table(rows, LABEL_COLUMNS | {"confidence": float})

    if not isinstance(audio, str | os.PathLike):
        blocks = array_blocks(audio, sample_rate, channel)
        table = collect(
            NAME, label_blocks(Recogniser([model], provider, OFFLINE_STEP_MS, early=False), blocks)
        )
    elif sample_rate is None:
        [table] = BadInputs().skip(run_batch(model, provider, [Path(audio)], collect, channel), 1)
    else:
        raise SongboxError(f"{audio}: a file has its own sample rate; `sample_rate` is only for an array")
    doubts.warn()
    return table
