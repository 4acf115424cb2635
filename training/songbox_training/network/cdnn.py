"""The default CDNN: causal, dilated, residual convolutions over time, with a late and an early head."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from songbox.model import graph
from songbox.model.manifest import PARTS
from songbox_training.network.writer import GraphWriter

DELAY_FRAMES = 8
EARLY_DELAY_FRAMES = 2
CHANNELS = 48
DILATIONS = (1, 2, 4, 8, 16, 1, 2)
TAPS = 3


class Standardise(nn.Module):
    """The first layer of every network. It centres and scales features by the statistics of examples."""

    def __init__(self, examples: Tensor) -> None:
        super().__init__()
        frames = examples.flatten(0, 1)
        audible = frames[frames.amax(1) >= frames.amin() + 1]
        # Digital silence lies far below any room, and without a floor it would swamp the frames near it.
        self.floor = nn.Buffer(audible.quantile(0.005, dim=0) - 1)
        self.mean = nn.Buffer(audible.mean(0))
        self.scale = nn.Buffer(1 / audible.maximum(self.floor).std())

    def forward(self, features: Tensor) -> Tensor:
        return features.maximum(self.floor).sub_(self.mean).mul_(self.scale)

    def write(self, writer: GraphWriter, weight: Tensor, bias: Tensor) -> str:
        """Standardising is linear, so it folds into the linear layer that follows."""
        floored = writer.node("Max", graph.FEATURES, writer.weight(self.floor))
        return writer.linear(floored, weight * self.scale, bias - weight * self.scale @ self.mean)


class Cdnn(nn.Module):
    """Maps features [scene, frame, feature] to logits, early logits and boundary shifts.

    Looking ahead is only a delay in the targets, so streaming with cached activations is exact.
    """

    def __init__(self, classes: int, examples: Tensor) -> None:
        super().__init__()
        self.standardise = Standardise(examples)
        self.stem = nn.Linear(examples.shape[-1], CHANNELS)
        # The blocks' weights are one tensor and so are the heads', because each tensor costs time in a step.
        blocks = [nn.Linear(TAPS * CHANNELS, CHANNELS) for _ in DILATIONS]
        self.kernels = nn.Parameter(torch.stack([block.weight for block in blocks]))
        self.biases = nn.Parameter(torch.stack([block.bias for block in blocks]))
        states = 1 + PARTS * classes
        self.widths = [states, states, 2]
        self.heads = nn.Linear(CHANNELS, sum(self.widths))

    def forward(self, features: Tensor) -> Sequence[Tensor]:
        return torch.split(self.heads(self.embed(features)), self.widths, -1)

    def embed(self, features: Tensor) -> Tensor:
        # On a CPU, torch convolves an image of one row with its channels last twice as fast as a sequence.
        # Both permutations have four axes, so that the gradients have their channels last too.
        x: Tensor = self.stem(self.standardise(features)).relu_()[:, None].permute(0, 3, 1, 2)
        for weight, bias, dilation in zip(self.kernels, self.biases, DILATIONS, strict=True):
            kernel = weight.view(CHANNELS, 1, TAPS, CHANNELS).permute(0, 3, 1, 2)
            history = nn.functional.pad(x, ((TAPS - 1) * dilation, 0))
            x = x + nn.functional.conv2d(history, kernel, bias, dilation=(1, dilation)).relu_()
        return x.permute(0, 2, 3, 1)[:, 0]

    def to_onnx(self) -> bytes:
        writer = GraphWriter(self.stem.in_features)
        x = writer.node("Relu", self.standardise.write(writer, *self.stem.parameters()))
        for block, dilation in enumerate(DILATIONS):
            taps = writer.node("Concat", *writer.taps(x, (CHANNELS,), TAPS, dilation), axis=2)
            name = graph.EMBEDDINGS if block == len(DILATIONS) - 1 else ""
            x = writer.node(
                "Add", x, writer.linear_relu(taps, self.kernels[block], self.biases[block]), name=name
            )
        writer.output(x, CHANNELS)
        names = graph.LOGITS, graph.EARLY_LOGITS, graph.SHIFTS
        weights, biases = (torch.split(values, self.widths) for values in self.heads.parameters())
        for name, weight, bias in zip(names, weights, biases, strict=True):
            writer.head(name, x, weight, bias)
        return writer.finish()
