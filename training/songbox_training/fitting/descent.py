"""Runs gradient descent for any network."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import torch
from torch import Tensor
from torch.nn import functional

from songbox_training.data.batches import IGNORED, Batch


def descend(
    loss: Callable[[Batch], Tensor],
    optimisers: Sequence[torch.optim.Optimizer],
    next_batch: Callable[[], Batch],
    steps: int,
) -> Iterator[None]:
    """Yield after each step. The next batch is made meanwhile, on another core if there is one."""
    weights = [weight for each in optimisers for group in each.param_groups for weight in group["params"]]
    with ThreadPoolExecutor(1) as worker:
        future = worker.submit(next_batch)
        for _ in range(steps):
            batch, future = future.result(), worker.submit(next_batch)
            torch.autograd.backward(loss(batch))
            torch.nn.utils.clip_grad_norm_(weights, 1.0, foreach=True)
            for optimiser in optimisers:
                optimiser.step()
                optimiser.zero_grad()
            yield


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
