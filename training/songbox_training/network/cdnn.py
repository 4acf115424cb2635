"""The default CDNN: causal, dilated, residual convolutions over time, with a late and an early head."""

from torch import Tensor, nn

from songbox.model import graph
from songbox.model.manifest import PARTS
from songbox_training.network.writer import GraphWriter

DELAY_FRAMES = 8
EARLY_DELAY_FRAMES = 2
CHANNELS = 64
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
        return (features.maximum(self.floor) - self.mean) * self.scale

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
        self.blocks = nn.ModuleList(nn.Linear(TAPS * CHANNELS, CHANNELS) for _ in DILATIONS)
        self.late = nn.Linear(CHANNELS, 1 + PARTS * classes)
        self.early = nn.Linear(CHANNELS, 1 + PARTS * classes)
        self.shifts = nn.Linear(CHANNELS, 2)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        # On a CPU, torch convolves an image of one row with its channels last twice as fast as a sequence.
        x = self.stem(self.standardise(features)).relu().mT[:, :, None]
        for block, dilation in zip(self.blocks, DILATIONS, strict=True):
            weight, bias = block.parameters()
            kernel = weight.view(CHANNELS, 1, TAPS, CHANNELS).permute(0, 3, 1, 2)
            history = nn.functional.pad(x, ((TAPS - 1) * dilation, 0))
            x = x + nn.functional.conv2d(history, kernel, bias, dilation=(1, dilation)).relu_()
        x = x[:, :, 0].mT
        return self.late(x), self.early(x), self.shifts(x)

    def to_onnx(self) -> bytes:
        writer = GraphWriter(self.stem.in_features)
        x = writer.node("Relu", self.standardise.write(writer, *self.stem.parameters()))
        for block, dilation in zip(self.blocks, DILATIONS, strict=True):
            taps = writer.node("Concat", *writer.taps(x, (CHANNELS,), TAPS, dilation), axis=2)
            x = writer.node("Add", x, writer.linear_relu(taps, *block.parameters()))
        writer.head(graph.LOGITS, x, *self.late.parameters())
        writer.head(graph.EARLY_LOGITS, x, *self.early.parameters())
        writer.head(graph.SHIFTS, x, *self.shifts.parameters())
        return writer.finish()
