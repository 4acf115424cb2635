"""Gradient descent on the CDNN."""

import copy
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from songbox_training.data.batches import IGNORED, Batch, make_batch
from songbox_training.data.scenes import Composer
from songbox_training.network import cdnn

SCENES = 8
FRAMES = 256
RATE = 3e-3
MUON_RATE = 0.01
DECAY = 0.05
EARLY_WEIGHT = 0.5
SHIFT_WEIGHT = 0.5
SMOOTHING = 0.0
AVERAGING = 0.02


class Learner:
    """Takes `steps` steps in all. `network` is a running average of the weights, which errs less."""

    def __init__(
        self, classes: int, composer: Composer, steps: int, device: str, rng: np.random.Generator
    ) -> None:
        self._rng, self._device = rng, device
        examples = make_batch(composer, cdnn.FEATURES, 64, FRAMES, rng).features
        self._learning = cdnn.Cdnn(classes, torch.from_numpy(examples)).to(device)
        self.network = copy.deepcopy(self._learning).requires_grad_(False)
        hidden = [p for n, p in self._learning.named_parameters() if p.ndim == 2 and n.startswith(("blocks", "stem")) and MUON_RATE]
        others = [p for p in self._learning.parameters() if not any(p is h for h in hidden)]
        self._optimisers = [torch.optim.AdamW(others, RATE, weight_decay=DECAY, fused=True)]
        if hidden:
            self._optimisers.append(torch.optim.Muon(hidden, MUON_RATE, weight_decay=DECAY))
        self._schedules = [
            torch.optim.lr_scheduler.LambdaLR(o, lambda step: min((step + 1) / 30, 1, 1.5 * (1 - step / steps)))
            for o in self._optimisers
        ]

    def learn(self, composer: Composer, steps: int) -> Iterator[int]:
        """After each step, yields how many have been taken in all."""
        with ThreadPoolExecutor(1) as worker:
            job = make_batch, composer, cdnn.FEATURES, SCENES, FRAMES, self._rng
            coming = worker.submit(*job)
            for _ in range(steps):
                batch, coming = coming.result(), worker.submit(*job)
                self._step(batch)
                yield self._schedules[0].last_epoch

    def _step(self, batch: Batch) -> None:
        features, states, shifts = (torch.from_numpy(array).to(self._device) for array in batch)
        logits, early_logits, guessed_shifts = self._learning(features)
        loss = (
            _cross_entropy(logits, states, cdnn.DELAY_FRAMES)
            + EARLY_WEIGHT * _cross_entropy(early_logits, states, cdnn.EARLY_DELAY_FRAMES)
            + SHIFT_WEIGHT * _shift_error(guessed_shifts, shifts, cdnn.DELAY_FRAMES)
        )
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self._learning.parameters(), 1.0, foreach=True)
        for optimiser, schedule in zip(self._optimisers, self._schedules, strict=True):
            optimiser.step()
            optimiser.zero_grad()
            schedule.step()
        with torch.no_grad():
            for average, weight in zip(self.network.parameters(), self._learning.parameters(), strict=True):
                average.lerp_(weight, AVERAGING)


def _cross_entropy(logits: Tensor, states: Tensor, delay: int) -> Tensor:
    targets = functional.pad(states[:, :-delay], (delay, 0), value=IGNORED).flatten()
    losses = functional.cross_entropy(logits.flatten(0, 1), targets, ignore_index=IGNORED, reduction="none", label_smoothing=SMOOTHING)
    return losses.mean()


def _shift_error(guessed: Tensor, shifts: Tensor, delay: int) -> Tensor:
    near = ~shifts[:, :-delay].isnan()
    errors = (guessed[:, delay:] - shifts[:, :-delay].nan_to_num()).abs()
    return (errors * near).sum() / near.sum().clamp(min=1)
