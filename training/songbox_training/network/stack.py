"""Stacks the default networks of birds that differ in their classes and their bands."""

import copy
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from songbox_training.network.cdnn import Cdnn

NEVER = -1e9
"""The logit of a class that a bird lacks. Its probability, and so its gradient, is exactly zero."""


def stack_networks(networks: Sequence[Cdnn]) -> Cdnn:
    """Return a network whose tensors have a first axis for the bird, to be run under `torch.vmap`.

    The bands that a bird lacks get zero weights, which stay zero as long as their features are.
    """
    stack = copy.deepcopy(max(networks, key=lambda network: network.heads.out_features))
    stack.stem.in_features = max(network.stem.in_features for network in networks)
    widest = max(networks, key=lambda network: network.stem.in_features).state_dict()
    stacked = {
        name: torch.full(
            (len(networks), *(values if name.startswith("heads.") else widest[name]).shape),
            NEVER if name == "heads.bias" else 0.0,
        )
        for name, values in stack.state_dict().items()
    }
    for bird, network in enumerate(networks):
        for name, values in network.state_dict().items():
            stacked[name][bird][_own_part(name, network, stack)] = values
    for name, tensor in stack.state_dict(keep_vars=True).items():
        tensor.data = stacked[name]
    return stack


def unstack_network(stack: Cdnn, bird: int, network: Cdnn) -> None:
    """Copy a bird's weights from the stack into its own network."""
    stacked: dict[str, Tensor] = stack.state_dict()
    network.load_state_dict(
        {name: values[bird].cpu()[_own_part(name, network, stack)] for name, values in stacked.items()}
    )


def _own_part(name: str, network: Cdnn, stack: Cdnn) -> Any:
    """Return the index of a network's own values in its row of one of the stack's tensors."""
    if name.startswith("heads."):
        rows = torch.split(torch.arange(stack.heads.out_features), stack.widths)
        return torch.cat([head[:width] for head, width in zip(rows, network.widths, strict=True)])
    if name in ("stem.weight", "standardise.floor", "standardise.mean"):
        return ..., slice(network.stem.in_features)
    return ...
