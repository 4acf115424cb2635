"""Boxes whose models share an architecture, advanced together: audio, features, network, decoder."""

from collections.abc import Mapping, Sequence

import numpy as np
from numba import njit
from numpy.typing import NDArray

from songbox.model import Model
from songbox.recogniser.decoder import Decoder
from songbox.recogniser.features import Floats, extract
from songbox.recogniser.network import StackedNetwork
from songbox.song import SAMPLE_RATE, Audio, EarlyLabel, Syllable
from songbox.support.providers import Provider

Counts = NDArray[np.int64]

# Room for a late tick's extra audio, which would otherwise cost every box a second step.
SPARE_MS = 8


class ModelBatch:
    """A slot is a box's place in the group."""

    def __init__(self, models: Sequence[Model], step_ms: int, provider: Provider, early: bool) -> None:
        self._settings, self._delay_frames = models[0].manifest.features, models[0].manifest.delay_frames
        self._hop = self._settings.hop_samples
        self._overlap = self._settings.window_samples - self._hop
        self._frames = -(-(step_ms + SPARE_MS) * SAMPLE_RATE // (1000 * self._hop))
        self._audio = np.zeros((len(models), self._overlap + (self._frames + 1) * self._hop), np.float32)
        self._filled = np.full(len(models), self._overlap)
        self._next_sample = [0] * len(models)
        self._none_ending = np.zeros(len(models), bool)
        self.network = StackedNetwork(models, self._frames, provider, early)
        self.decoder = Decoder(models, self._frames)
        self._step()  # Loads the compiled code now, not under the first syllable.

    def hear(self, audio: Mapping[int, Audio]) -> list[tuple[int, Syllable | EarlyLabel]]:
        heard, room = [], self._frames * self._hop
        for start in range(0, max(map(len, audio.values()), default=0), room):
            filled = self._filled.tolist()
            for slot, samples in audio.items():
                piece, at = samples[start : start + room], filled[slot]
                filled[slot] = at + len(piece)
                self._audio[slot, at : filled[slot]] = piece
                self._next_sample[slot] += len(piece)
            self._filled[:] = filled
            if max(filled) >= self._settings.window_samples:
                heard += self._step()
        return heard

    def finish(self, slots: list[int], next_sample: int) -> list[tuple[int, Syllable]]:
        # Silence pushes the last real frames through the network's look-ahead.
        ends = self._next_sample.copy()
        padding = self._delay_frames * self._hop + (self._overlap - self._filled) % self._hop
        heard = self.hear({slot: np.zeros(padding[slot], np.float32) for slot in slots})
        ending = np.isin(np.arange(len(ends)), slots)
        heard += self.decoder.decode(self.network.heads, 0 * self._filled, ending)

        self._audio[slots], self._filled[slots] = 0, self._overlap
        self.network.reset(slots)
        for slot in slots:
            self._next_sample[slot] = next_sample
            self.decoder.reset(slot, next_sample)
        return [
            (slot, syllable._replace(offset_sample=min(syllable.offset_sample, ends[slot])))
            for slot, syllable in heard
            if isinstance(syllable, Syllable) and syllable.onset_sample < ends[slot]
        ]

    def take_over(self, old: "ModelBatch", old_slots: dict[int, int]) -> None:
        self.network.take_over(list(old_slots), old.network, list(old_slots.values()))
        for slot, old_slot in old_slots.items():
            filled = self._filled[slot] = old._filled[old_slot]
            self._audio[slot, :filled] = old._audio[old_slot, :filled]
            self._next_sample[slot] = old._next_sample[old_slot]
            self.decoder.take_over(slot, old.decoder, old_slot)

    def _step(self) -> list[tuple[int, Syllable | EarlyLabel]]:
        valid_frames = (self._filled - self._overlap) // self._hop
        starts, rows = _windows(valid_frames, self._hop, self._audio.shape[1], self._frames)
        features = extract(self._audio.reshape(-1), starts, self._settings)
        self.network.features.reshape(-1, features.shape[1])[rows] = features
        _drop(self._audio, self._filled, valid_frames * self._hop)
        self.network.run(valid_frames)
        return self.decoder.decode(self.network.heads, valid_frames, self._none_ending)


@njit(cache=True, nogil=True)
def _windows(valid_frames: Counts, hop: int, slot_samples: int, slot_frames: int) -> tuple[Counts, Counts]:
    """Where each whole window starts in the slots' audio, and its row in the network's input."""
    starts, rows = np.empty(valid_frames.sum(), np.int64), np.empty(valid_frames.sum(), np.int64)
    window = 0
    for slot, frames in enumerate(valid_frames):
        for frame in range(frames):
            starts[window], rows[window] = slot * slot_samples + frame * hop, slot * slot_frames + frame
            window += 1
    return starts, rows


@njit(cache=True, nogil=True)
def _drop(audio: Floats, filled: Counts, used: Counts) -> None:
    for slot in range(len(audio)):
        filled[slot] -= used[slot]
        front, rest = audio[slot], audio[slot, used[slot] :]
        for i in range(filled[slot]):
            front[i] = rest[i]
