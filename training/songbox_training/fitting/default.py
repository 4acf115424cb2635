"""The default arrangement: the streaming CDNN on augmented song, with the HMM."""

import itertools
from collections.abc import Callable

import numpy as np

from songbox.model import Manifest, Model
from songbox.model.manifest import Decoding
from songbox_training.data.clips import Clip, Corpus, hold_out
from songbox_training.data.scenes import Composer
from songbox_training.data.tape import Tape
from songbox_training.fitting.decoding import Choice, alter, choose, with_decoding
from songbox_training.fitting.grammar import fit_hmm
from songbox_training.fitting.weights import Learner
from songbox_training.network import cdnn

# Two minutes are too little to leave any unlearnt, so the validation clips join in for the rest of the steps.
VALIDATE_AFTER = 0.6
BEAM_OVER_COST = 16.0
CANDIDATES = [
    Decoding(grammar_weight=weight, syllable_cost=cost, beam=cost + BEAM_OVER_COST)
    for weight, cost in itertools.product((0.5, 0.0, 1.5), (6.0, 3.0, 10.0))
]


def fit_default(
    corpus: Corpus, steps: int, device: str, rng: np.random.Generator, progress: Callable[[float], None]
) -> tuple[Model, Choice | None]:
    manifest = Manifest(
        labels=corpus.labels,
        features=cdnn.FEATURES,
        delay_frames=cdnn.DELAY_FRAMES,
        early_delay_frames=cdnn.EARLY_DELAY_FRAMES,
        decoding=CANDIDATES[0],
    )

    def composer(song: list[Clip]) -> Composer:
        return Composer(Tape(song, corpus.quiet, corpus.labels), rng)

    def model(sequences: list[list[str]]) -> Model:
        return Model(manifest, fit_hmm(sequences, manifest.classes), learner.network.to_onnx())

    held_out = hold_out(corpus.song, rng)
    song = [clip for clip in corpus.song if clip not in held_out]
    scenes = composer(song)
    learner = Learner(len(manifest.classes), scenes, steps, device, rng)
    first_steps = round(VALIDATE_AFTER * steps)
    for step in learner.learn(scenes, first_steps):
        progress(step / steps)

    choice = None
    if held_out:
        so_far = model([clip.sequence for clip in song])
        candidates = [with_decoding(so_far, decoding) for decoding in CANDIDATES]
        choice = choose(candidates, held_out, alter(held_out, corpus.labels, rng))
        scenes = composer(corpus.song)
    for step in learner.learn(scenes, steps - first_steps):
        progress(step / steps)
    return model(corpus.sequences), choice
