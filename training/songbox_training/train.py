"""Trains a model on labelled recordings."""

import os
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from songbox.errors import SongboxError
from songbox.model import Model
from songbox.offline.corrections import Comparison
from songbox.offline.score import Score
from songbox.recordings.labelled import LabelledRecording
from songbox.song import Arrangement
from songbox.support.providers import Provider, gpu_runs
from songbox_training.data.clips import load_clips
from songbox_training.fitting.default import fit_default
from songbox_training.fitting.learner import LocalLearner, NewLearner
from songbox_training.series import learn_series
from songbox_training.thesis.fit import fit_thesis


class Trained(NamedTuple):
    model: Model
    examples: Counter[str]
    validation: Score | None
    """This is None if there was too little song to hold any out."""
    model_labelled: Counter[str]
    """The further examples that the unlabelled song gave."""
    comparison: Comparison | None = None
    """For a retrained model."""


def train(
    recordings: Sequence[LabelledRecording],
    steps: int,
    seed: int = 0,
    provider: Provider = "auto",
    arrangement: Arrangement = "default",
    progress: Callable[[str, float], None] = lambda device, done: None,
    unlabelled: Sequence[Path] = (),
    new_learner: NewLearner = LocalLearner,
) -> Trained:
    """The same recordings, steps and seed give the same model on the same computer."""
    device = prepare_torch(provider, seed)
    clips = load_clips(recordings)
    if unlabelled:
        from songbox_training.unlabelled.infer import add_unlabelled  # This takes a second to import.

        clips = add_unlabelled(clips, unlabelled, recordings[0].channel, seed)
    is_default = arrangement == "default"
    fit = partial(fit_default, new_learner=new_learner) if is_default else partial(fit_thesis, arrangement)
    model, score = fit(clips, steps, device, np.random.default_rng(seed), partial(progress, device))
    model = model.with_manifest(arrangement=arrangement, seed=seed, harmonic_series=learn_series(clips.song))
    return Trained(model, clips.examples, score, clips.model_labelled)


def prepare_torch(provider: Provider, seed: int) -> str:
    on_gpu = provider != "cpu" and torch.cuda.is_available()
    if provider == "cuda" and not on_gpu:
        raise SongboxError(
            f'The provider is "cuda", but torch {torch.__version__} finds no GPU. Install a CUDA build of '
            'torch and an NVIDIA driver, or set the provider to "auto".'
        )
    if on_gpu:
        on_gpu = gpu_runs(lambda: torch.ones(1, device="cuda").item(), f"torch {torch.__version__}", provider)
    # The network is too small to gain from more threads, and their number would change the rounding.
    torch.set_num_threads(1)
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    torch.backends.cudnn.deterministic = True
    torch.manual_seed(seed)
    return "cuda" if on_gpu else "cpu"
