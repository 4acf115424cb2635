"""Takes the default network through its training steps."""

import copy
from collections.abc import Callable, Sequence
from typing import Protocol

import torch
from torch import Tensor

from songbox.model.manifest import PARTS
from songbox_training.data.batches import IGNORED, Batch
from songbox_training.fitting.descent import clip_gradients, cross_entropy, delayed, gradients
from songbox_training.fitting.optimiser import Optimiser
from songbox_training.network.cdnn import DELAY_FRAMES, EARLY_DELAY_FRAMES, Cdnn

WARM_UP_STEPS = 30
EARLY_WEIGHT, ONSET_WEIGHT, SHIFT_WEIGHT = 0.5, 1.5, 2.0
AVERAGING = 0.02


class Learner(Protocol):
    def learn(self, next_batch: Callable[[], Batch], steps: int, on_step: Callable[[], None]) -> Cdnn:
        """Take so many more steps, and return the running average of the weights.

        That average errs less than the latest weights.
        """


NewLearner = Callable[[Cdnn, int, str], Learner]
"""Takes a new network, the number of steps in the whole training, and the device."""


class LocalLearner:
    """Trains a network in this process."""

    def __init__(self, network: Cdnn, total_steps: int, device: str) -> None:
        self._network, self._total_steps, self._device = network.to(device), total_steps, device
        self._average = copy.deepcopy(network).requires_grad_(False)
        hidden = [network.stem.weight, network.kernels]
        self._optimiser = Optimiser(hidden, [network.stem.bias, network.biases, *network.heads.parameters()])

    def learn(self, next_batch: Callable[[], Batch], steps: int, on_step: Callable[[], None]) -> Cdnn:
        for _ in gradients(self._loss, self._network, next_batch, steps, self._clip):
            done = self._optimiser.steps
            self._optimiser.step(min((done + 1) / WARM_UP_STEPS, 1, 1.5 * (1 - done / self._total_steps)))
            for mean, weight in zip(self._average.parameters(), self._network.parameters(), strict=True):
                mean.lerp_(weight.detach(), AVERAGING)
            on_step()
        return self._average

    def _loss(self, batch: Batch) -> Tensor:
        return loss(self._network, self._device, batch)

    def _clip(self, weights: list[Tensor]) -> None:
        clip_gradients(weights)


def loss(
    network: Callable[[Tensor], Sequence[Tensor]],
    device: str,
    batch: Batch,
    delay_frames: int = DELAY_FRAMES,
    early_delay_frames: int = EARLY_DELAY_FRAMES,
) -> Tensor:
    features, states, true_shifts = (tensor.to(device) for tensor in batch)
    logits, early_logits, shifts = network(features)
    true_shifts = delayed(true_shifts, delay_frames, torch.nan)
    near = ~true_shifts.isnan()
    shift_error: Tensor = ((shifts - true_shifts.nan_to_num()).abs() * near).sum()
    # An early label depends on the first part alone.
    first_parts = states.where(states % PARTS == 1, IGNORED)
    return (
        cross_entropy(logits, states, delay_frames)
        + EARLY_WEIGHT * cross_entropy(early_logits, states, early_delay_frames)
        + ONSET_WEIGHT * cross_entropy(early_logits, first_parts, early_delay_frames)
        + SHIFT_WEIGHT * (shift_error / near.sum().clamp(min=1))
    )
