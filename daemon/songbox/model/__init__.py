"""A bird's model: what it holds, and its file."""

from songbox.model.file import Model, load_model, save_model
from songbox.model.manifest import Manifest

__all__ = ["Manifest", "Model", "load_model", "save_model"]
