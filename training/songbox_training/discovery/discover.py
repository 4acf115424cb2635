"""Trains a model on unlabelled recordings."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import soundfile
from threadpoolctl import threadpool_limits

from songbox.model import Model
from songbox.recordings.labelled import LabelledRecording
from songbox.recordings.segments import write_segments
from songbox.song import SAMPLE_RATE, UNKNOWN, Segment, Syllable
from songbox.support.providers import Provider
from songbox_training.data.clips import ClipSet, load_clips
from songbox_training.discovery.draft import CALL, draft_labels
from songbox_training.discovery.sample import draw_sample
from songbox_training.discovery.segments import Piece
from songbox_training.fitting.default import fit_default
from songbox_training.series import learn_series
from songbox_training.train import prepare_torch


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
    clips = _clips(drafted)
    # A score on drafted labels would prove nothing, so no song is held out.
    clips = replace(clips, song=[replace(clip, model_labelled=True) for clip in clips.song])
    device = prepare_torch(provider, seed)
    model, _ = fit_default(clips, steps, device, np.random.default_rng(seed), partial(progress, device))
    return model.with_manifest(harmonic_series=learn_series(clips.song))


def _clips(drafted: Sequence[tuple[Piece, list[Segment]]]) -> ClipSet:
    with TemporaryDirectory(prefix="songbox-") as folder:
        labelled = []
        for number, (piece, segments) in enumerate(drafted):
            labelled.append(LabelledRecording(Path(folder, f"{number}.wav"), Path(folder, f"{number}.csv")))
            soundfile.write(labelled[-1].audio, piece.audio, SAMPLE_RATE, "FLOAT")
            write_segments(labelled[-1], segments)
        return replace(load_clips(labelled), highest_hz=drafted[0][0].highest_hz)


def without_calls(syllables: Iterable[Syllable]) -> Iterator[Syllable]:
    """Label each call `?`."""
    return (s._replace(label=UNKNOWN) if s.label == CALL else s for s in syllables)
