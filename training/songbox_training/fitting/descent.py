"""Computes losses and their gradients, for any network."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import torch
from torch import Tensor, nn
from torch.nn import functional

from songbox_training.data.batches import IGNORED, Batch

MAX_GRADIENT_NORM = 1.0


def clip_gradients(weights: list[Tensor]) -> None:
    nn.utils.clip_grad_norm_(weights, MAX_GRADIENT_NORM, foreach=True)


def gradients(
    loss: Callable[[Batch], Tensor],
    network: nn.Module,
    next_batch: Callable[[], Batch],
    steps: int,
    clip: Callable[[list[Tensor]], None] = clip_gradients,
) -> Iterator[None]:
    """Yield whenever the network has a new gradient. The next batch is made meanwhile, on another core."""
    weights = list[Tensor](network.parameters())
    with ThreadPoolExecutor(1) as worker:
        future = worker.submit(next_batch)
        for _ in range(steps):
            batch, future = future.result(), worker.submit(next_batch)
            torch.autograd.backward(loss(batch))
            clip(weights)
            yield
            for weight in weights:
                weight.grad = None


def cross_entropy(logits: Tensor, states: Tensor, delay_frames: int) -> Tensor:
    """The logits predict the state `delay_frames` ago, for every frame or for the last of each stride."""
    stride = states.shape[1] // logits.shape[1]
    targets = delayed(states, delay_frames, IGNORED)[:, stride - 1 :: stride].flatten()
    # torch's own mean would be NaN when every target is ignored.
    losses = functional.cross_entropy(logits.flatten(0, 1), targets, ignore_index=IGNORED, reduction="none")
    return losses.mean()


def delayed(targets: Tensor, frames: int, fill: float) -> Tensor:
    """Delay [scene, frame, ...] by this many frames."""
    return functional.pad(targets, (0, 0) * (targets.ndim - 2) + (frames, -frames), value=fill)
