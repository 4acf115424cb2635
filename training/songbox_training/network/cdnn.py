"""The default CDNN: causal, dilated, residual convolutions over time, with a late and an early head."""

import torch
from torch import Tensor, nn

from songbox.model import graph
from songbox.model.manifest import PARTS, Features
from songbox_training.network.standardise import Standardise
from songbox_training.network.writer import GraphWriter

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

    def __init__(self, classes: int, examples: Tensor) -> None:
        super().__init__()
        self.standardise = Standardise(examples)
        self.stem = nn.Linear(FEATURES.bands, CHANNELS)
        self.blocks = nn.ModuleList(nn.Linear(TAPS * CHANNELS, CHANNELS) for _ in DILATIONS)
        self.late = nn.Linear(CHANNELS, 1 + PARTS * classes)
        self.early = nn.Linear(CHANNELS, 1 + PARTS * classes)
        self.shifts = nn.Linear(CHANNELS, 2)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        x = self.stem(self.standardise(features)).relu()
        for block, dilation in zip(self.blocks, DILATIONS, strict=True):
            older = [delayed(x, tap * dilation) for tap in range(TAPS - 1, 0, -1)]
            x = x + nn.functional.dropout(block(torch.cat([*older, x], dim=2)).relu(), DROPOUT, self.training)
        return self.late(x), self.early(x), self.shifts(x)

    def to_onnx(self) -> bytes:
        writer = GraphWriter(FEATURES.bands)
        x = writer.node("Relu", self.standardise.write(writer, self.stem.weight, self.stem.bias))
        for block, dilation in zip(self.blocks, DILATIONS, strict=True):
            taps = writer.node("Concat", *writer.taps(x, (CHANNELS,), TAPS, dilation), axis=2)
            x = writer.node("Add", x, writer.rectified(taps, *block.parameters()))
        writer.head(graph.LOGITS, x, self.late.weight, self.late.bias)
        writer.head(graph.EARLY_LOGITS, x, self.early.weight, self.early.bias)
        writer.head(graph.SHIFTS, x, self.shifts.weight, self.shifts.bias)
        return writer.finish()


def delayed(x: Tensor, frames: int, fill: float = 0) -> Tensor:
    """[scene, frame, ...] as it was this many frames earlier."""
    return nn.functional.pad(x, (0, 0) * (x.ndim - 2) + (frames, -frames), value=fill)
