"""Trains the default arrangement: the streaming CDNN on augmented song, with the HMM."""

import itertools
from collections.abc import Callable

import numpy as np
from msgspec.structs import replace

from songbox.model.file import Model
from songbox.model.manifest import Decoding, Features, Manifest
from songbox.offline.score import Score
from songbox_training.data.batches import BatchMaker, make_batch
from songbox_training.data.clips import ClipSet, hold_out
from songbox_training.data.scenes import FULL, Augmentation, SceneMaker
from songbox_training.fitting.decoding import augmented_clips, choose_decoding
from songbox_training.fitting.grammar import fit_hmm, fit_tree_hmm
from songbox_training.fitting.learner import LocalLearner, NewLearner
from songbox_training.fitting.prototypes import fit_prototypes
from songbox_training.network import cdnn

SCENES, FRAMES = 8, 256
# Two minutes of song are too little to waste, so the held-out clips join the training after this share.
VALIDATE_AFTER = 0.6
# Echoes and noise blur the boundaries, so training ends with milder scenes.
MILD_AFTER, MILD = 0.8, Augmentation(severity=0.5)
BEAM_OVER_COST = 16.0
UNKNOWN_BIAS = 0.2
ENOUGH_EXAMPLES = 50
BIAS_PER_HALVING = 1.5
# Each is a grammar, its weight and the cost of a syllable. The first is the default.
CANDIDATES = [
    *itertools.product([fit_hmm], (0.5, 0.0, 1.5), (6.0, 3.0, 10.0)),
    *itertools.product([fit_tree_hmm], (0.5, 1.5), (6.0,)),
]


def fit_default(
    clips: ClipSet,
    steps: int,
    device: str,
    rng: np.random.Generator,
    progress: Callable[[float], None],
    new_learner: NewLearner = LocalLearner,
) -> tuple[Model, Score | None]:
    bias = unknown_bias(clips)
    decodings = [Decoding(weight, cost, bias, cost + BEAM_OVER_COST) for _, weight, cost in CANDIDATES]
    manifest = Manifest(
        labels=clips.labels,
        # A band that is empty in the recordings would mislead the network when live audio fills it.
        features=Features(high_hz=min(Features().high_hz, clips.highest_hz)),
        delay_frames=cdnn.DELAY_FRAMES,
        early_delay_frames=cdnn.EARLY_DELAY_FRAMES,
        decoding=decodings[0],
    )
    held_out = hold_out(clips.song, rng)
    song = [clip for clip in clips.song if clip not in held_out]
    scenes = SceneMaker(song, clips.quiet, clips.labels, rng)

    network = cdnn.Cdnn(len(manifest.classes), make_batch(scenes, manifest.features, 64, FRAMES).features)
    learner, done = new_learner(network, steps, device), itertools.count(1)

    def learn(scenes: SceneMaker, start: float, end: float, augmentation: Augmentation = FULL) -> cdnn.Cdnn:
        """Take the steps between these shares of the training."""
        batches = BatchMaker(scenes, manifest.features, SCENES, FRAMES, augmentation=augmentation)
        count = round(end * steps) - round(start * steps)
        return learner.learn(batches.next, count, lambda: progress(next(done) / steps))

    def with_prototypes(average: cdnn.Cdnn, scenes: SceneMaker) -> Manifest:
        examples = [clips.examples[label] for label in clips.labels]
        prototypes = fit_prototypes(
            lambda x: average.embed(x.to(device))[:, cdnn.DELAY_FRAMES :], scenes, manifest.features, examples
        )
        return replace(manifest, prototypes=prototypes)

    average = learn(scenes, 0, VALIDATE_AFTER)
    best, score = 0, None
    if held_out:
        manifest, onnx = with_prototypes(average, scenes), average.to_onnx()
        sequences = [clip.sequence for clip in song]
        hmms = {fit: fit(sequences, manifest.classes) for fit in (fit_hmm, fit_tree_hmm)}
        candidates = [
            Model(replace(manifest, decoding=decoding), hmms[fit], onnx)
            for (fit, *_), decoding in zip(CANDIDATES, decodings, strict=True)
        ]
        augmented = augmented_clips(held_out, clips.labels, rng)
        best, manifest, score = choose_decoding(candidates, held_out, augmented)
        scenes = SceneMaker(clips.song, clips.quiet, clips.labels, rng)
    learn(scenes, VALIDATE_AFTER, MILD_AFTER)
    average = learn(scenes, MILD_AFTER, 1, MILD)
    hmm = CANDIDATES[best][0](clips.sequences, manifest.classes)
    return Model(with_prototypes(average, scenes), hmm, average.to_onnx()), score


def unknown_bias(clips: ClipSet) -> float:
    """The fewer examples a class has, the likelier it is that an unfamiliar sound is a variant of it."""
    examples = clips.examples
    halvings = np.clip(np.log2(ENOUGH_EXAMPLES / np.median([examples[n] for n in clips.labels])), 0, 2)
    return round(float(UNKNOWN_BIAS - BIAS_PER_HALVING * halvings), 2)
