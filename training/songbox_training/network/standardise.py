"""The first layer of every network."""

from torch import Tensor, nn

from songbox.model import graph
from songbox_training.network.writer import GraphWriter


class Standardise(nn.Module):
    """Centres and scales features by those of some examples."""

    floor: Tensor
    mean: Tensor
    scale: Tensor

    def __init__(self, examples: Tensor) -> None:
        super().__init__()
        frames = examples.flatten(0, 1)
        heard = frames[frames.amax(1) >= frames.amin() + 1]
        # Digital silence lies far below any room; left there it would swamp everything near it.
        self.register_buffer("floor", heard.quantile(0.005, dim=0) - 1)
        self.register_buffer("mean", heard.mean(0))
        self.register_buffer("scale", 1 / heard.maximum(self.floor).std())

    def forward(self, features: Tensor) -> Tensor:
        return (features.maximum(self.floor) - self.mean) * self.scale

    def write(self, writer: GraphWriter, weight: Tensor, bias: Tensor) -> str:
        """Standardising is linear, so it folds into the linear layer that follows."""
        floored = writer.node("Max", graph.FEATURES, writer.weight(self.floor))
        return writer.linear(floored, weight * self.scale, bias - weight * self.scale @ self.mean)
