"""Trains a model on unlabelled recordings."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import soundfile
import soxr
from threadpoolctl import threadpool_limits

from songbox.model import Model
from songbox.recordings.audio import read_header
from songbox.recordings.labelled import LabelledRecording
from songbox.recordings.segments import write_segments
from songbox.song import SAMPLE_RATE, UNKNOWN, Syllable
from songbox.support.providers import Provider
from songbox_training.discovery.draft import CALL, draft_labels
from songbox_training.discovery.sample import draw_sample
from songbox_training.train import train


def discover(
    recordings: Sequence[Path],
    steps: int,
    seed: int = 0,
    channel: int | None = None,
    provider: Provider = "auto",
    progress: Callable[[str, float], None] = lambda device, done: None,
) -> Model:
    """Draft labels for a sample, and train on them. The network then errs less than the draft did."""
    # The number of threads would change the rounding.
    with threadpool_limits(1):
        drafted = draft_labels(draw_sample(recordings, channel, np.random.default_rng(seed)))
    # The pieces keep the recordings' own rate, because training takes its highest frequency from it.
    rate = min(SAMPLE_RATE, *(read_header(path).rate for path in recordings))
    with TemporaryDirectory(prefix="songbox-") as folder:
        labelled = []
        for number, (piece, segments) in enumerate(drafted):
            labelled.append(LabelledRecording(Path(folder, f"{number}.wav"), Path(folder, f"{number}.csv")))
            soundfile.write(labelled[-1].audio, soxr.resample(piece.audio, SAMPLE_RATE, rate), rate, "FLOAT")
            write_segments(labelled[-1], segments)
        return train(labelled, steps, seed, provider, progress=progress).model


def without_calls(syllables: Iterable[Syllable]) -> Iterator[Syllable]:
    """Label each call `?`."""
    return (s._replace(label=UNKNOWN) if s.label == CALL else s for s in syllables)
