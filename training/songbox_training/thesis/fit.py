"""Trains the thesis's arrangements: three networks from three folds, without augmentation."""

import copy
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import torch
from torch import Tensor

from songbox.errors import SongboxError
from songbox.model import Manifest, Model, graph
from songbox.model.manifest import PARTS, Decoding
from songbox.song import Arrangement
from songbox_training.data.batches import IGNORED, Batch, make_batch
from songbox_training.data.clip_bank import ClipBank
from songbox_training.data.clips import Clip, ClipSet
from songbox_training.data.scenes import Composer
from songbox_training.fitting.decoding import DecoderChoice, choose
from songbox_training.fitting.descent import cross_entropy, descend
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

# Nearly a full Viterbi, and never `?`.
BY_FRAMES = Decoding(grammar_weight=1, syllable_cost=0, unknown_bias=-1000, beam=100, max_wait_frames=200)
# Under thresholds a segment of 80 frames weighs as 4 and so does the grammar, which makes its frames an
# average. The cost forbids splitting a segment, and the gate forbids every other change to it.
FRAME_WEIGHT, GATE = 1 / 20, 100.0
BY_SEGMENTS = Decoding(grammar_weight=4, syllable_cost=40, unknown_bias=-1000, beam=100, max_wait_frames=200)


def fit_thesis(
    arrangement: Arrangement,
    corpus: ClipSet,
    steps: int,
    device: str,
    rng: np.random.Generator,
    progress: Callable[[float], None],
) -> tuple[Model, DecoderChoice]:
    """Each network takes at most `steps` steps. The first one's validation fold chooses the decoding."""
    named = [clip for clip in corpus.song if set(clip.sequence) & set(corpus.labels)]
    if len(named) < FOLDS:
        raise SongboxError(
            f"the {arrangement} arrangement needs ten seconds of labelled song for its three folds"
        )
    order = rng.permutation(len(named))
    folds = [[named[index] for index in sorted(order[fold::FOLDS])] for fold in range(FOLDS)]
    thresholds = fit_thresholds(corpus.song) if arrangement == "thresholds" else None
    classes, stages = len(corpus.labels) + 1, 2 if arrangement == "wide" else 1

    def batches(song: list[Clip], scenes: int) -> Callable[[], Batch]:
        composer = Composer(ClipBank(song, [], corpus.labels), rng, augments=False)
        return partial(make_batch, composer, FEATURES, scenes, FRAMES, rng)

    examples = batches(corpus.song, 32)()
    networks: list[ThesisCdnn] = []
    for number, fold in enumerate(folds):
        next_batch = batches([clip for clip in corpus.song if clip not in fold], SCENES)
        check = batches(fold, CHECK_SCENES)()
        networks.append(
            ThesisCdnn(classes if thresholds else 1 + PARTS * classes, torch.from_numpy(examples.features))
        )
        for stage in range(stages):
            if stage:
                networks[-1].widen()
            for step in _learn(networks[-1].to(device), next_batch, check, steps, whole=bool(thresholds)):
                progress((number * stages + stage + step / steps) / (FOLDS * stages))
        networks[-1].cpu().requires_grad_(False)
    progress(1)

    decoding, delay_frames = BY_SEGMENTS if thresholds else BY_FRAMES, networks[0].delay_frames
    manifest = Manifest(labels=corpus.labels, features=FEATURES, delay_frames=delay_frames, decoding=decoding)
    seen = torch.from_numpy(np.bincount(examples.states[examples.states >= 0], minlength=1 + PARTS * classes))
    priors = [torch.zeros(len(seen))] + (
        [] if thresholds else [torch.where(seen > 0, seen, seen.max()).log()]
    )

    def model(used: list[ThesisCdnn], sequences: list[list[str]], log_prior: Tensor) -> Model:
        return Model(manifest, fit_hmm(sequences, manifest.classes), to_onnx(used, log_prior, thresholds))

    sequences = [clip.sequence for clip in corpus.song if clip not in folds[0]]
    choice = choose([model(networks[:1], sequences, prior) for prior in priors], folds[0], [])
    return model(networks, corpus.sequences, priors[choice.candidate]), choice


def _learn(
    network: ThesisCdnn, next_batch: Callable[[], Batch], check: Batch, steps: int, whole: bool
) -> Iterator[int]:
    """Halves the rate whenever the loss on `check` stalls, and ends with the best weights.

    With `whole`, it learns whole syllables and nothing about silence.
    """

    def loss(batch: Batch) -> Tensor:
        features, states = (torch.from_numpy(array).to(network.head.weight.device) for array in batch[:2])
        if whole:
            states = torch.where(states > 0, (states - 1) // PARTS, IGNORED)
        return cross_entropy(network(features), states, network.delay_frames)

    optimiser = torch.optim.Adam(network.parameters(), RATE, fused=True)
    least, best, halvings = np.inf, network.state_dict(), 0
    for step, _ in enumerate(descend(loss, [optimiser], next_batch, steps), 1):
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
    """The mean of the networks' logits, which is one head over all their last layers."""
    writer = GraphWriter(FEATURES.bands)
    inputs = [network.write(writer) for network in networks]
    weight = torch.cat([network.head.weight for network in networks], dim=1) / len(networks)
    bias = torch.stack([network.head.bias for network in networks]).mean(0)
    if thresholds:
        inputs.append(thresholds.write(writer, networks[0].delay_frames))
        weight = torch.nn.functional.pad(FRAME_WEIGHT * weight.repeat_interleave(PARTS, 0), (0, 1, 1, 0))
        weight[0, -1] = -2 * GATE  # From the segments to silence.
        bias = torch.cat([torch.tensor([GATE]), FRAME_WEIGHT * bias.repeat_interleave(PARTS)])
    writer.head(graph.LOGITS, writer.node("Concat", *inputs, axis=2), weight, bias - log_prior)
    writer.head(graph.SHIFTS, inputs[0], torch.zeros(2, UNITS), torch.zeros(2))
    return writer.finish()
