"""Runs the spectrogram and the networks on a GPU, so that only audio goes up and only scores come down."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from songbox.model import Model
from songbox.recogniser.features import Floats
from songbox.recogniser.gpu_graph import AUDIO, CLEARED, extend_graph
from songbox.recogniser.network import Caches, Counts
from songbox.recogniser.onnx_network import OnnxNetwork
from songbox.support.providers import Provider

CHECKED_FRAMES = 8
TOLERANCE = 1e-3  # This is a share of an output's largest value.


class GpuNetwork(OnnxNetwork):
    """Raises an error if its outputs are not those of the CPU. The tests run it on the provider "cpu"."""

    def __init__(self, models: Sequence[Model], frames: int, provider: Provider, early: bool = True) -> None:
        self._cleared = np.zeros(len(models), bool)
        """This marks the slots whose caches count as empty, until the next run really empties them."""
        super().__init__(models, frames, provider, early)
        self._compare_with_cpu(models[-1], early)

    def load(self, audio: Floats, valid_frames: Counts) -> None:
        self._inputs[AUDIO].update_inplace(audio)

    def get_caches(self) -> list[Caches]:
        by_slot = super().get_caches()
        for slot in np.flatnonzero(self._cleared):
            for cache in by_slot[slot].values():
                cache[:] = 0
        return by_slot

    def set_caches(self, by_slot: Mapping[int, Caches]) -> None:
        super().set_caches(by_slot)
        self._cleared[list(by_slot)] = False

    def reset(self, slots: Sequence[int]) -> None:
        self._cleared[list(slots)] = True

    def _graph(self, model: Model) -> tuple[bytes, dict[str, NDArray[np.generic]]]:
        inputs = {AUDIO: np.zeros(self.audio_shape, np.float32), CLEARED: self._cleared.copy()}
        return extend_graph(model, self.features.shape[1], self.audio_shape[1]), dict(inputs)

    def _upload(self) -> None:
        self._inputs[CLEARED].update_inplace(self._cleared)
        self._cleared[:] = False

    def _compare_with_cpu(self, last_model: Model, early: bool) -> None:
        """Give the last box noise, so that a fault in a driver or a kernel cannot become wrong labels."""
        boxes, frames = len(self.features), min(self.features.shape[1], CHECKED_FRAMES)
        reference, rng = OnnxNetwork([last_model], frames, "cpu", early), np.random.default_rng(0)
        audio, samples = np.zeros(self.audio_shape, np.float32), reference.audio_shape[1]
        for level in (0.1, 0.01):
            audio[-1, :samples] = rng.normal(0, level, samples)
            for network, own_audio in ((self, audio), (reference, audio[-1:, :samples].copy())):
                network.load(own_audio, valid_frames := np.full(len(own_audio), frames, np.int64))
                network.run(valid_frames)
            for head, wanted in zip(self.heads, reference.heads, strict=True):
                if head is not None and wanted is not None:
                    error = np.abs(head[-1, :frames, : wanted.shape[2]] - wanted[0]).max()
                    if not error <= TOLERANCE * max(np.abs(wanted).max(), 1):
                        raise ValueError("its results differ from the CPU's")
        self.reset(range(boxes))
