"""The thesis's CDNN: three blocks of convolution and pooling, then one full layer, or two."""

import torch
from torch import Tensor, nn

from songbox.model.manifest import Features
from songbox_training.network.cdnn import Standardise
from songbox_training.network.writer import GraphWriter

FEATURES = Features(hop_samples=32, low_hz=1000, high_hz=8000, bins_per_band=1)
KERNELS = (5, 5, 4)
CHANNELS = 16
UNITS = 240
STRIDE: int = 2 ** len(KERNELS)
FULL_POSITIONS, FULL_BANDS, WIDE_POSITIONS = 9, 11, 25
# A frame's window is centred this many frames before the hop that it ends with.
WINDOW_DELAY_FRAMES = FEATURES.window_samples // 2 // FEATURES.hop_samples


class ThesisCdnn(nn.Module):
    """Pooling leaves one frame in eight for training. The ONNX form dilates, and gives every frame."""

    def __init__(self, outputs: int, examples: Tensor) -> None:
        super().__init__()
        self.standardise = Standardise(examples)
        self.blocks = nn.ModuleList(
            _conv(CHANNELS if block else 1, CHANNELS, kernel) for block, kernel in enumerate(KERNELS)
        )
        self.pointwise = nn.ModuleList(_conv(CHANNELS, CHANNELS, 1) for _ in KERNELS)
        self.full = nn.ModuleList([_conv(CHANNELS, UNITS, (FULL_POSITIONS, FULL_BANDS))])
        self.head = nn.Linear(UNITS, outputs)

    def widen(self) -> None:
        """Add the second full layer, which sees about three syllables."""
        self.full.append(_conv(UNITS, UNITS, (WIDE_POSITIONS, 1)))
        self.head = nn.Linear(UNITS, self.head.out_features)

    @property
    def delay_frames(self) -> int:
        """The network labels the middle frame of those that it sees."""
        seen = 96 + (WIDE_POSITIONS - 1) * STRIDE * (len(self.full) - 1)
        return seen // 2 + WINDOW_DELAY_FRAMES

    def forward(self, features: Tensor) -> Tensor:
        x = self.standardise(features)[:, None]
        for conv, pointwise in zip(self.blocks, self.pointwise, strict=True):
            x = nn.functional.max_pool2d(_causal(pointwise, _causal(conv, x)), 2)
        for full in self.full:
            x = _causal(full, x)
        logits: Tensor = self.head(x[..., 0].mT)
        return logits

    def write(self, writer: GraphWriter) -> str:
        """Write every layer before the head."""
        bands = FEATURES.bands
        identity = torch.eye(bands, device=self.head.weight.device)
        x = writer.reshape(self.standardise.write(writer, identity, 0 * identity[0]), bands, 1)
        for block, layers in enumerate(zip(self.blocks, self.pointwise, strict=True)):
            for layer in layers:
                x, bands = _write_convolution(writer, x, bands, 2**block, *layer.parameters())
            x = writer.node("Max", *(writer.slice(x, 2, first, bands, 2) for first in (0, 1)))
            bands //= 2
            x = writer.node("Max", *writer.taps(x, (bands, CHANNELS), 2, 2**block))
        for layer in self.full:
            x, bands = _write_convolution(writer, x, bands, STRIDE, *layer.parameters())
        return writer.reshape(x, UNITS)


def _conv(inputs: int, outputs: int, kernel: int | tuple[int, int]) -> nn.Conv2d:
    layer = nn.Conv2d(inputs, outputs, kernel)
    nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
    return layer


def _causal(layer: nn.Module, x: Tensor) -> Tensor:
    padded = nn.functional.pad(x, (0, 0, layer.get_parameter("weight").shape[2] - 1, 0))
    return torch.relu(layer(padded.contiguous(memory_format=torch.channels_last)))


def _write_convolution(
    writer: GraphWriter, x: str, bands: int, dilation: int, weight: Tensor, bias: Tensor
) -> tuple[str, int]:
    """Convolve [box, frame, band, channel] by a matrix product, which stacks. Also return the bands left."""
    outputs, channels, frames, height = weight.shape
    left = bands - height + 1
    if frames > 1:
        x = writer.node("Concat", *writer.taps(x, (bands, channels), frames, dilation), axis=3)
    if height > 1:
        x = writer.node("Concat", *(writer.slice(x, 2, low, low + left) for low in range(height)), axis=3)
    matrix = weight.permute(0, 3, 2, 1).flatten(1)
    x = writer.linear_relu(writer.reshape(x, matrix.shape[1]), matrix, bias)
    return writer.reshape(x, left, outputs), left
