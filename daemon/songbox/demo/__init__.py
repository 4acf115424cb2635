"""Makes synthetic finches for the demo and the tests."""

from pathlib import Path

MODEL_PATH = Path(__file__).with_name("finch.songbox")
"""The model of synthetic bird 0. `make demo-model` rebuilds it."""
