"""How the default CDNN learns."""

import copy
from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from torch import Tensor

from songbox.model import Manifest
from songbox_training.data.batches import Batch, make_batch
from songbox_training.data.scenes import Composer
from songbox_training.fitting.descent import cross_entropy, delayed, descend
from songbox_training.network import cdnn

SCENES = 8
FRAMES = 256
ADAM_RATE = 3e-3
MUON_RATE = 0.01
DECAY = 0.2
WARM_UP_STEPS = 30
EARLY_WEIGHT = 0.5
SHIFT_WEIGHT = 0.5
AVERAGING = 0.02


class Learner:
    """Takes `steps` steps in all. `network` is a running average of the weights, which errs less."""

    def __init__(
        self, manifest: Manifest, composer: Composer, steps: int, device: str, rng: np.random.Generator
    ) -> None:
        self._features, self._rng, self._device = manifest.features, rng, device
        examples = make_batch(composer, self._features, 64, FRAMES, rng, muffled_share=0).features
        self._learning = learning = cdnn.Cdnn(len(manifest.classes), torch.from_numpy(examples)).to(device)
        self.network = copy.deepcopy(learning).requires_grad_(False)

        # Muon suits the hidden matrices only.
        hidden = [layer.weight for layer in (learning.stem, *learning.blocks)]
        others = [weight for weight in learning.parameters() if not any(weight is own for own in hidden)]
        self._optimisers = [
            torch.optim.Muon(hidden, MUON_RATE, weight_decay=DECAY),
            torch.optim.AdamW(others, ADAM_RATE, weight_decay=DECAY, fused=True),
        ]
        self._schedules = [
            torch.optim.lr_scheduler.LambdaLR(
                optimiser, lambda step: min((step + 1) / WARM_UP_STEPS, 1, 1.5 * (1 - step / steps))
            )
            for optimiser in self._optimisers
        ]

    def learn(self, composer: Composer, steps: int) -> Iterator[int]:
        """After each step, yields how many have been taken in all."""
        next_batch = partial(make_batch, composer, self._features, SCENES, FRAMES, self._rng)
        for _ in descend(self._loss, self._optimisers, next_batch, steps):
            for schedule in self._schedules:
                schedule.step()
            for average, weight in zip(self.network.parameters(), self._learning.parameters(), strict=True):
                average.lerp_(weight.detach(), AVERAGING)
            yield self._schedules[0].last_epoch

    def _loss(self, batch: Batch) -> Tensor:
        features, states, shifts = (torch.from_numpy(array).to(self._device) for array in batch)
        logits, early_logits, guessed = self._learning(features)
        shifts = delayed(shifts, cdnn.DELAY_FRAMES, torch.nan)
        near = ~shifts.isnan()
        shift_error: Tensor = ((guessed - shifts.nan_to_num()).abs() * near).sum() / near.sum().clamp(min=1)
        return (
            cross_entropy(logits, states, cdnn.DELAY_FRAMES)
            + EARLY_WEIGHT * cross_entropy(early_logits, states, cdnn.EARLY_DELAY_FRAMES)
            + SHIFT_WEIGHT * shift_error
        )
