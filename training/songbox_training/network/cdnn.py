"""The default CDNN: causal, dilated, residual convolutions over time, with a late and an early head."""

from torch import Tensor, nn

from songbox.model import graph
from songbox.model.manifest import PARTS
from songbox_training.network.standardise import Standardise
from songbox_training.network.writer import GraphWriter

DELAY_FRAMES = 8
EARLY_DELAY_FRAMES = 2
CHANNELS = 64
DILATIONS = (1, 2, 4, 8, 16, 1, 2)
TAPS = 3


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
        # As an image one row high with its channels last, which torch convolves twice as fast on a CPU.
        x = self.stem(self.standardise(features)).relu().mT[:, :, None]
        for block, dilation in zip(self.blocks, DILATIONS, strict=True):
            kernel = block.get_parameter("weight").view(CHANNELS, 1, TAPS, CHANNELS).permute(0, 3, 1, 2)
            history = nn.functional.pad(x, ((TAPS - 1) * dilation, 0))
            x = (
                x
                + nn.functional.conv2d(
                    history, kernel, block.get_parameter("bias"), dilation=(1, dilation)
                ).relu_()
            )
        x = x[:, :, 0].mT
        return self.late(x), self.early(x), self.shifts(x)

    def to_onnx(self) -> bytes:
        writer = GraphWriter(self.stem.in_features)
        x = writer.node("Relu", self.standardise.write(writer, self.stem.weight, self.stem.bias))
        for block, dilation in zip(self.blocks, DILATIONS, strict=True):
            taps = writer.node("Concat", *writer.taps(x, (CHANNELS,), TAPS, dilation), axis=2)
            x = writer.node("Add", x, writer.rectified(taps, *block.parameters()))
        writer.head(graph.LOGITS, x, self.late.weight, self.late.bias)
        writer.head(graph.EARLY_LOGITS, x, self.early.weight, self.early.bias)
        writer.head(graph.SHIFTS, x, self.shifts.weight, self.shifts.bias)
        return writer.finish()
