"""The default CDNN: causal, dilated, residual convolutions over time, with a late and an early head."""

import torch
from torch import Tensor, nn

from songbox.model.manifest import PARTS, Features

FEATURES = Features()
DELAY_FRAMES = 8
EARLY_DELAY_FRAMES = 2
CHANNELS = 64
DILATIONS = (1, 2, 4, 8, 16, 1, 2)
TAPS = 3
DROPOUT = 0.0


class Cdnn(nn.Module):
    """Maps features [scene, frame, feature] to logits, early logits and boundary shifts.

    Looking ahead is only a delay in the targets, so streaming with cached activations is exact.
    """

    floor: Tensor
    mean: Tensor
    scale: Tensor

    def __init__(self, classes: int, examples: Tensor) -> None:
        super().__init__()
        heard = examples.flatten(0, 1)
        heard = heard[heard.max(1).values > heard.min()]
        # Digital silence lies far below any room; left there it would swamp everything near it.
        self.register_buffer("floor", heard.quantile(0.005, dim=0) - 1)
        self.register_buffer("mean", heard.mean(0))
        self.register_buffer("scale", 1 / heard.maximum(self.floor).std())
        self.stem = nn.Linear(FEATURES.size, CHANNELS)
        self.blocks = nn.ModuleList(nn.Linear(TAPS * CHANNELS, CHANNELS) for _ in DILATIONS)
        self.late = nn.Linear(CHANNELS, 1 + PARTS * classes)
        self.early = nn.Linear(CHANNELS, 1 + PARTS * classes)
        self.shifts = nn.Linear(CHANNELS, 2)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        x = self.stem((features.maximum(self.floor) - self.mean) * self.scale).relu()
        frames = x.shape[1]
        for block, dilation in zip(self.blocks, DILATIONS, strict=True):
            history = nn.functional.pad(x, (0, 0, (TAPS - 1) * dilation, 0))
            taps = [history[:, tap * dilation : tap * dilation + frames] for tap in range(TAPS - 1)]
            x = x + block(torch.cat([*taps, x], dim=2)).relu()
        return self.late(x), self.early(x), self.shifts(x)
