"""Updates the default network's weights, with Muon for the hidden matrices and AdamW for the rest.

torch's own Muon works in bfloat16, which most processors can only emulate, and its optimisers take seconds
to import.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

ADAM_RATE, MUON_RATE = 6e-3, 0.02
WEIGHT_DECAY = 0.1
MUON_MOMENTUM = 0.95
ADAM_DECAYS = 0.9, 0.999
# Each step of this polynomial moves a matrix's singular values toward 1 (Jordan et al. 2024).
NEWTON_SCHULZ, NEWTON_SCHULZ_STEPS = (3.4445, -4.775, 2.0315), 5


class Optimiser:
    """The last two axes of each of `hidden` are a matrix."""

    def __init__(self, hidden: Sequence[Tensor], others: Sequence[Tensor]) -> None:
        self._hidden = [(weight, torch.zeros_like(weight)) for weight in hidden]
        self._others = [(weight, torch.zeros_like(weight), torch.zeros_like(weight)) for weight in others]
        self.steps = 0

    @torch.no_grad()
    def step(self, rate: float) -> None:
        """`rate` scales both learning rates."""
        self.steps += 1
        for weight, mean in self._hidden:
            assert weight.grad is not None
            mean.lerp_(weight.grad, 1 - MUON_MOMENTUM)
            _update(weight, _orthogonalised(weight.grad.lerp(mean, MUON_MOMENTUM)), rate * MUON_RATE)
        first, second = ADAM_DECAYS
        for weight, mean, square in self._others:
            assert weight.grad is not None
            mean.lerp_(weight.grad, 1 - first)
            square.lerp_(weight.grad.square(), 1 - second)
            spread = (square / (1 - second**self.steps)).sqrt_().add_(1e-8)
            _update(weight, mean / spread.mul_(1 - first**self.steps), rate * ADAM_RATE)


def _update(weight: Tensor, direction: Tensor, rate: float) -> None:
    weight.mul_(1 - rate * WEIGHT_DECAY).sub_(direction, alpha=rate)


def _orthogonalised(matrices: Tensor) -> Tensor:
    a, b, c = NEWTON_SCHULZ
    x = matrices.flatten(0, -3) if matrices.ndim > 2 else matrices[None]
    x = x / x.square().sum((1, 2), keepdim=True).sqrt().clamp(min=1e-7)
    for _ in range(NEWTON_SCHULZ_STEPS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x.view_as(matrices)
