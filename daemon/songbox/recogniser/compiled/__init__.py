"""Runs a network on the CPU as one compiled loop: `plan` turns its graph into steps, and `kernel` runs them.

A live step has only four frames for each box's weights, so its cost is the time to read them. onnxruntime
copies the weights of every stacked product before it uses them, which takes three times as long.
"""

from songbox.recogniser.compiled.network import CompiledNetwork
from songbox.recogniser.compiled.plan import UnsupportedGraph

__all__ = ["CompiledNetwork", "UnsupportedGraph"]
