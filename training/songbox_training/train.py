"""Labelled recordings in, a model out."""

import os
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch

from songbox.errors import SongboxError
from songbox.model import Manifest, Model
from songbox.model.manifest import Decoding, Validation
from songbox.offline.score import Score
from songbox.providers import Provider
from songbox.recordings.folders import Labelled
from songbox_training.data.clips import Clip, hold_out, load_corpus
from songbox_training.data.scenes import Composer
from songbox_training.data.tape import Tape
from songbox_training.fitting.decoding import choose_decoding
from songbox_training.fitting.grammar import fit_hmm
from songbox_training.fitting.weights import Learner
from songbox_training.network import cdnn
from songbox_training.network.export import export

# Two minutes are too little to leave any unlearnt, so the validation clips join in for the rest of the steps.
VALIDATE_AFTER = 0.6


class Trained(NamedTuple):
    model: Model
    examples: Counter[str]
    validation: Score | None
    """None where there was too little song to hold any out."""


def train(
    recordings: Sequence[Labelled],
    steps: int,
    seed: int = 0,
    provider: Provider = "auto",
    progress: Callable[[str, float], None] = lambda device, done: None,
) -> Trained:
    """The same recordings, steps and seed give the same model on the same computer."""
    device = _prepare_torch(provider, seed)
    rng = np.random.default_rng(seed)
    corpus = load_corpus(recordings)
    held_out = hold_out(corpus.song, rng)

    def composer(song: list[Clip]) -> Composer:
        return Composer(Tape(song, corpus.quiet, corpus.labels), rng)

    def model(sequences: list[list[str]], decoding: Decoding, validation: Validation | None) -> Model:
        manifest = Manifest(
            labels=corpus.labels,
            features=cdnn.FEATURES,
            delay_frames=cdnn.DELAY_FRAMES,
            early_delay_frames=cdnn.EARLY_DELAY_FRAMES,
            decoding=decoding,
            validation=validation,
            seed=seed,
        )
        return Model(manifest, fit_hmm(sequences, manifest.classes), export(learner.network))

    song = [clip for clip in corpus.song if clip not in held_out]
    scenes = composer(song)
    learner = Learner(len(corpus.labels) + 1, scenes, steps, device, rng)
    first_steps = round(VALIDATE_AFTER * steps)
    for step in learner.learn(scenes, first_steps):
        progress(device, step / steps)

    decoding, validation, score = Decoding(), None, None
    if held_out:
        sequences = [[segment.label for segment in clip.segments] for clip in song]
        decoding, validation, score = choose_decoding(model(sequences, decoding, None), held_out, rng)
        scenes = composer(corpus.song)
    for step in learner.learn(scenes, steps - first_steps):
        progress(device, step / steps)

    examples = Counter(label for sequence in corpus.sequences for label in sequence)
    return Trained(model(corpus.sequences, decoding, validation), examples, score)


def _prepare_torch(provider: Provider, seed: int) -> str:
    on_gpu = provider != "cpu" and torch.cuda.is_available()
    if provider == "cuda" and not on_gpu:
        raise SongboxError(
            f'The provider is "cuda", but torch {torch.__version__} finds no GPU. Install a CUDA build of '
            'torch and an NVIDIA driver, or set the provider to "auto".'
        )
    # The network is too small to gain from more threads, and their number would change the rounding.
    torch.set_num_threads(1)
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    torch.manual_seed(seed)
    return "cuda" if on_gpu else "cpu"
