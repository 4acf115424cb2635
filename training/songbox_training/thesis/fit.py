"""Trains the thesis's arrangements: three networks from three folds, without augmentation."""

import copy
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import torch
from msgspec.structs import replace
from torch import Tensor

from songbox.errors import SongboxError
from songbox.model import Manifest, Model, graph
from songbox.model.manifest import PARTS, Decoding
from songbox.offline.score import Score
from songbox.song import Arrangement
from songbox_training.data.batches import IGNORED, Batch, make_batch
from songbox_training.data.clips import Clip, ClipSet
from songbox_training.data.scenes import SceneMaker
from songbox_training.fitting.decoding import choose_decoding
from songbox_training.fitting.descent import cross_entropy, gradients
from songbox_training.fitting.grammar import fit_hmm
from songbox_training.network.writer import GraphWriter
from songbox_training.thesis.network import FEATURES, UNITS, ThesisCdnn
from songbox_training.thesis.thresholds import Thresholds, fit_thresholds

FOLDS = 3
SCENES, FRAMES = 2, 768
RATE = 1e-3
CHECK_EVERY_STEPS = 100
CHECK_SCENES = 12
HALVINGS = 4

# This is nearly a full Viterbi search, and it never gives `?`.
BY_FRAMES = Decoding(grammar_weight=1.0, syllable_cost=0.0, unknown_bias=-1e3, beam=1e2, max_wait_frames=200)
# Under thresholds a segment of 80 frames weighs as 4 and so does the grammar, which makes its frames an
# average. The cost forbids splitting a segment, and the gate forbids every other change to it.
FRAME_WEIGHT, GATE = 1 / 20, 100.0
BY_SEGMENTS = replace(BY_FRAMES, grammar_weight=4.0, syllable_cost=40.0)


def fit_thesis(
    arrangement: Arrangement,
    clips: ClipSet,
    steps: int,
    device: str,
    rng: np.random.Generator,
    progress: Callable[[float], None],
) -> tuple[Model, Score]:
    """Each network takes at most `steps` steps. The first one's validation fold chooses the decoding."""
    usable = [clip for clip in clips.song if set(clip.sequence) & set(clips.labels)]
    if len(usable) < FOLDS:
        raise SongboxError(f"the {arrangement} arrangement needs at least ten seconds of labelled song")
    order = rng.permutation(len(usable))
    folds = [[usable[index] for index in sorted(order[fold::FOLDS])] for fold in range(FOLDS)]
    thresholds = fit_thresholds(clips.song) if arrangement == "thresholds" else None
    classes, stages = len(clips.labels) + 1, 2 if arrangement == "wide" else 1

    def batches(song: list[Clip], scenes: int) -> Callable[[], Batch]:
        maker = SceneMaker(song, [], clips.labels, rng, augments=False)
        return partial(make_batch, maker, FEATURES, scenes, FRAMES)

    examples = batches(clips.song, 32)()
    networks = []
    for number, fold in enumerate(folds):
        next_batch = batches([clip for clip in clips.song if clip not in fold], SCENES)
        check = batches(fold, CHECK_SCENES)()
        network = ThesisCdnn(classes if thresholds else 1 + PARTS * classes, examples.features)
        for stage in range(stages):
            if stage:
                network.widen()
            for step in _learn(network.to(device), next_batch, check, steps, whole=bool(thresholds)):
                progress((number * stages + stage + step / steps) / (FOLDS * stages))
        networks.append(network.cpu().requires_grad_(False))
    progress(1)

    decoding, delay_frames = BY_SEGMENTS if thresholds else BY_FRAMES, networks[0].delay_frames
    manifest = Manifest(labels=clips.labels, features=FEATURES, delay_frames=delay_frames, decoding=decoding)
    seen = examples.states[examples.states >= 0].bincount(minlength=1 + PARTS * classes)
    priors = [torch.zeros(len(seen))]
    if not thresholds:
        priors.append(torch.where(seen > 0, seen, seen.max()).log())

    hmm = fit_hmm([clip.sequence for clip in clips.song if clip not in folds[0]], manifest.classes)
    candidates = [Model(manifest, hmm, to_onnx(networks[:1], prior, thresholds)) for prior in priors]
    best, manifest, score = choose_decoding(candidates, folds[0], [])
    hmm = fit_hmm(clips.sequences, manifest.classes)
    return Model(manifest, hmm, to_onnx(networks, priors[best], thresholds)), score


def _learn(
    network: ThesisCdnn, next_batch: Callable[[], Batch], check: Batch, steps: int, whole: bool
) -> Iterator[int]:
    """Halve the learning rate whenever the loss on `check` stalls, and end with the best weights.

    With `whole`, the network learns whole syllables and nothing about silence.
    """

    def loss(batch: Batch) -> Tensor:
        features, states = (tensor.to(network.head.weight.device) for tensor in batch[:2])
        if whole:
            states = torch.where(states > 0, (states - 1) // PARTS, IGNORED)
        return cross_entropy(network(features), states, network.delay_frames)

    optimiser = torch.optim.Adam(network.parameters(), RATE, fused=True)
    least, best, halvings = np.inf, network.state_dict(), 0
    for step, _ in enumerate(gradients(loss, network, next_batch, steps), 1):
        optimiser.step()
        yield step
        if step % CHECK_EVERY_STEPS:
            continue
        with torch.no_grad():
            checked = float(loss(check))
        if checked < least:
            least, best = checked, copy.deepcopy(network.state_dict())
        elif (halvings := halvings + 1) == HALVINGS:
            break
        else:
            optimiser.param_groups[0]["lr"] /= 2
    network.load_state_dict(best)


def to_onnx(networks: list[ThesisCdnn], log_prior: Tensor, thresholds: Thresholds | None) -> bytes:
    """Average the networks' logits, as one head over all their last layers."""
    writer = GraphWriter(FEATURES.bands)
    inputs = [network.write(writer) for network in networks]
    weight = torch.cat([network.head.weight for network in networks], dim=1) / len(networks)
    bias = torch.stack([network.head.bias for network in networks]).mean(0)
    if thresholds:
        inputs.append(thresholds.write(writer, networks[0].delay_frames))
        weight = torch.nn.functional.pad(FRAME_WEIGHT * weight.repeat_interleave(PARTS, 0), (0, 1, 1, 0))
        weight[0, -1] = -2 * GATE  # Silence is ruled out within a segment.
        bias = torch.cat([torch.tensor([GATE]), FRAME_WEIGHT * bias.repeat_interleave(PARTS)])
    writer.head(graph.LOGITS, writer.node("Concat", *inputs, axis=2), weight, bias - log_prior)
    writer.head(graph.SHIFTS, inputs[0], torch.zeros(2, UNITS), torch.zeros(2))
    return writer.finish()
