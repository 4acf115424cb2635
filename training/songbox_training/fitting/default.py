"""Trains the default arrangement: the streaming CDNN on augmented song, with the HMM."""

import copy
import itertools
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from msgspec.structs import replace

from songbox.model.file import Model
from songbox.model.manifest import Decoding, Features, Manifest
from songbox.model.prototypes import Prototypes
from songbox.offline.score import Score
from songbox_training.data.batches import Batch, BatchMaker, make_batch
from songbox_training.data.clips import ClipSet, hold_out
from songbox_training.data.scenes import SceneMaker
from songbox_training.fitting.decoding import augmented_clips, choose_decoding
from songbox_training.fitting.descent import cross_entropy, delayed, gradients
from songbox_training.fitting.grammar import fit_hmm, fit_tree_hmm
from songbox_training.fitting.optimiser import Optimiser
from songbox_training.fitting.prototypes import fit_prototypes
from songbox_training.network import cdnn

SCENES, FRAMES = 8, 256
WARM_UP_STEPS = 30
EARLY_WEIGHT = SHIFT_WEIGHT = 0.5
AVERAGING = 0.02
# Two minutes of song are too little to waste, so the held-out clips join the training after this share.
VALIDATE_AFTER = 0.6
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
    clips: ClipSet, steps: int, device: str, rng: np.random.Generator, progress: Callable[[float], None]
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
    network.to(device)
    # The model gets a running average of the weights, which errs less than the latest ones.
    average = copy.deepcopy(network).requires_grad_(False)
    hidden = [network.stem.weight, network.kernels]
    optimiser = Optimiser(hidden, [network.stem.bias, network.biases, *network.heads.parameters()])

    def learn(scenes: SceneMaker, steps_now: int) -> Prototypes | None:
        batches = BatchMaker(scenes, manifest.features, SCENES, FRAMES)
        for _ in gradients(partial(loss, network, manifest, device), network, batches.next, steps_now):
            done = optimiser.steps
            optimiser.step(min((done + 1) / WARM_UP_STEPS, 1, 1.5 * (1 - done / steps)))
            for mean, weight in zip(average.parameters(), network.parameters(), strict=True):
                mean.lerp_(weight.detach(), AVERAGING)
            progress(optimiser.steps / steps)
        examples = [clips.examples[label] for label in clips.labels]
        return fit_prototypes(
            lambda x: average.embed(x.to(device))[:, cdnn.DELAY_FRAMES :], batches, examples
        )

    manifest = replace(manifest, prototypes=learn(scenes, first_steps := round(VALIDATE_AFTER * steps)))
    best, score = 0, None
    if held_out:
        sequences, onnx = [clip.sequence for clip in song], average.to_onnx()
        hmms = {fit: fit(sequences, manifest.classes) for fit in (fit_hmm, fit_tree_hmm)}
        candidates = [
            Model(replace(manifest, decoding=decoding), hmms[fit], onnx)
            for (fit, *_), decoding in zip(CANDIDATES, decodings, strict=True)
        ]
        augmented = augmented_clips(held_out, clips.labels, rng)
        best, manifest, score = choose_decoding(candidates, held_out, augmented)
        scenes = SceneMaker(clips.song, clips.quiet, clips.labels, rng)
    manifest = replace(manifest, prototypes=learn(scenes, steps - first_steps))
    return Model(manifest, CANDIDATES[best][0](clips.sequences, manifest.classes), average.to_onnx()), score


def loss(network: torch.nn.Module, manifest: Manifest, device: str, batch: Batch) -> torch.Tensor:
    features, states, true_shifts = (tensor.to(device) for tensor in batch)
    logits, early_logits, shifts = network(features)
    true_shifts = delayed(true_shifts, manifest.delay_frames, torch.nan)
    near = ~true_shifts.isnan()
    shift_error: torch.Tensor = ((shifts - true_shifts.nan_to_num()).abs() * near).sum()
    return (
        cross_entropy(logits, states, manifest.delay_frames)
        + EARLY_WEIGHT * cross_entropy(early_logits, states, manifest.early_delay_frames or 0)
        + SHIFT_WEIGHT * (shift_error / near.sum().clamp(min=1))
    )


def unknown_bias(clips: ClipSet) -> float:
    """The fewer examples a class has, the likelier it is that an unfamiliar sound is a variant of it."""
    examples = clips.examples
    halvings = np.clip(np.log2(ENOUGH_EXAMPLES / np.median([examples[n] for n in clips.labels])), 0, 2)
    return round(float(UNKNOWN_BIAS - BIAS_PER_HALVING * halvings), 2)
