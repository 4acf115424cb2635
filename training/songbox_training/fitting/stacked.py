"""Trains several birds' networks as one stack, so that a GPU does a step for all of them at once.

Each bird has a process of its own, which makes its batches and does all the rest of its training. In place
of a `LocalLearner` it has a `RemoteLearner`, which is connected to `serve` in the process that has the GPU.
"""

import itertools
import pickle
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from songbox.errors import SongboxError
from songbox_training.data.batches import Batch
from songbox_training.fitting.descent import MAX_GRADIENT_NORM
from songbox_training.fitting.learner import LocalLearner, loss
from songbox_training.network.cdnn import Cdnn
from songbox_training.network.stack import stack_networks, unstack_network


class StackError(SongboxError):
    """The stack failed, through no fault of this bird's."""


class StackedLearner(LocalLearner):
    """Takes a stack of networks and stacks of batches. No bird's numbers reach another's."""

    def _loss(self, batch: Batch) -> Tensor:
        def own_loss(tensors: dict[str, Tensor], own: Batch) -> Tensor:
            return loss(partial(torch.func.functional_call, self._network, tensors), self._device, own)

        on_device = Batch(*(field.to(self._device) for field in batch))
        losses: Tensor = torch.vmap(own_loss)(dict(self._network.state_dict(keep_vars=True)), on_device)
        return losses.sum()

    def _clip(self, weights: list[Tensor]) -> None:
        grads = [weight.grad for weight in weights if weight.grad is not None]
        norms = torch.cat([grad.flatten(1) for grad in grads], 1).norm(dim=1)
        scales = (MAX_GRADIENT_NORM / (norms + 1e-6)).clamp(max=1)
        for grad in grads:
            grad.mul_(scales.view(-1, *[1] * (grad.ndim - 1)))


class RemoteLearner:
    """A bird's end of the connection. All the birds of a stack must ask for the same numbers of steps."""

    def __init__(self, connection: Connection, network: Cdnn, total_steps: int, device: str) -> None:
        self._connection = connection
        _send(connection, (network, total_steps))

    def learn(self, next_batch: Callable[[], Batch], steps: int, on_step: Callable[[], None]) -> Cdnn:
        _send(self._connection, steps)
        for _ in range(steps + 1):  # `gradients` fetches one batch ahead.
            _send(self._connection, [field.numpy() for field in next_batch()])
        average: Cdnn | str | None = _receive(self._connection)
        if not isinstance(average, Cdnn):
            raise StackError(f"the training on the GPU failed: {average or 'it was stopped'}")
        return average


def leave(connection: Connection) -> None:
    """Every bird's process must end with this, or the stack would wait for it."""
    _send(connection, None)
    connection.close()


def serve(connections: Sequence[Connection], device: str) -> None:
    """Train the birds' networks, until all have left."""
    birds = _Birds(connections)
    try:
        _train(birds, device)
    except Exception as error:  # torch's errors share no narrower base.
        for bird in birds.present:
            _send(connections[bird], str(error).strip().partition("\n")[0].rstrip(".") or repr(error))
    finally:
        for connection in connections:
            connection.close()


class _Birds:
    def __init__(self, connections: Sequence[Connection]) -> None:
        self.present = dict(enumerate(connections))

    def receive(self) -> dict[int, Any]:
        """Return the next message of each bird that has not left."""
        messages = {bird: _receive(connection) for bird, connection in self.present.items()}
        self.present = {bird: end for bird, end in self.present.items() if messages[bird] is not None}
        if not self.present:
            raise EOFError("every bird has left")
        return {bird: messages[bird] for bird in self.present}


def _train(birds: _Birds, device: str) -> None:
    joined = birds.receive()
    rows = {bird: row for row, bird in enumerate(joined)}
    networks = [network for network, _ in joined.values()]
    (total_steps,) = {steps for _, steps in joined.values()}
    learner = StackedLearner(stack := stack_networks(networks), total_steps, device)
    # New arrays would cost as much as receiving the batches does. One set is filled while the other is used.
    buffers = itertools.cycle([list[NDArray[Any]]() for _ in range(2)])

    def next_batch() -> Batch:
        """A bird that has left keeps an old batch."""
        batches, fields = birds.receive(), next(buffers)
        if not fields:
            features, states, shifts = next(iter(batches.values()))
            widest = np.zeros((*features.shape[:2], stack.stem.in_features), features.dtype)
            fields += [np.zeros((len(rows), *each.shape), each.dtype) for each in (widest, states, shifts)]
        for bird, batch in batches.items():
            for field, own in zip(fields, batch, strict=True):
                field[rows[bird], ..., : own.shape[-1]] = own
        return Batch(*map(torch.from_numpy, fields))

    while True:
        (steps,) = set(birds.receive().values())
        average = learner.learn(next_batch, steps, lambda: None)
        for bird, connection in birds.present.items():
            unstack_network(average, rows[bird], networks[rows[bird]])
            _send(connection, networks[rows[bird]].requires_grad_(False))


def _send(connection: Connection, message: object) -> None:
    # The connection's own `send` would put tensors in shared memory, of which a container has little.
    with suppress(OSError):  # The other end has closed, which the next `_receive` shows.
        connection.send_bytes(pickle.dumps(message))


def _receive(connection: Connection) -> Any:
    try:
        return connection.recv()
    except (EOFError, OSError):
        return None
