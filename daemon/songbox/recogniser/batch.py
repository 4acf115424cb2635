"""Takes the boxes whose models share an architecture through features, network and decoder together."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from songbox.model import Model
from songbox.recogniser.compiled import CompiledNetwork, UnsupportedGraph
from songbox.recogniser.decoder import Decoder, DecoderState
from songbox.recogniser.features import Floats
from songbox.recogniser.network import Caches, Counts, StackedNetwork
from songbox.song import SAMPLE_RATE, Audio, EarlyLabel, Syllable
from songbox.support.jit import copy, jit
from songbox.support.providers import Provider, gpu_runs, has_cuda_driver, runs_gpu_code_on_cpu

# This leaves room for a late tick's extra audio, which would otherwise cost every box a second step.
SPARE_MS = 8
MIN_COMPILED_FRAMES = 16  # A compiled network computes only the frames that have come, so room is free.


class StreamState(NamedTuple):
    """All that a recogniser remembers of one box's stream."""

    audio: Audio
    next_sample: int
    caches: Caches
    decoder: DecoderState


class ModelBatch:
    """A slot is a box's place in the batch."""

    def __init__(self, models: Sequence[Model], step_ms: int, provider: Provider, early: bool) -> None:
        self._settings, self._delay_frames = models[0].manifest.features, models[0].manifest.delay_frames
        self._hop = self._settings.hop_samples
        self._overlap = self._settings.window_samples - self._hop
        frames = -(-(step_ms + SPARE_MS) * SAMPLE_RATE // (1000 * self._hop))
        self.network = _open_network(models, frames, provider, early)
        self._frames = self.network.features.shape[1]
        self._audio = np.zeros(self.network.audio_shape, np.float32)
        self._filled = np.full(len(models), self._overlap)
        self._next_sample = np.zeros(len(models), np.int64)
        self._none_ending = np.zeros(len(models), bool)
        self.decoder = Decoder(models, self._frames)
        # This loads the compiled code now, so that the first syllable need not wait.
        none = np.zeros(0, np.int64)
        _append(self._audio, self._filled, none, np.zeros(0, np.float32), none, 0)
        self.decoder.decode(self.network.heads, self._step(), self._none_ending)

    def process(self, audio: Mapping[int, Audio]) -> list[tuple[int, Syllable | EarlyLabel]]:
        results = []
        for valid_frames in self._run_network(audio):
            results += self.decoder.decode(self.network.heads, valid_frames, self._none_ending)
        return results

    def skip(self, slot: int, samples: int, last: Audio) -> None:
        # Whole hops are left out, so that the later frames lie where they would have.
        hops = -((len(last) - samples) // self._hop)
        last = last[len(last) - (samples - hops * self._hop) :]
        self._next_sample[slot] += hops * self._hop
        self.decoder.skip(slot, hops + sum(frames[slot] for frames in self._run_network({slot: last})))

    def finish(self, next_samples: Mapping[int, int]) -> list[tuple[int, Syllable]]:
        # Flushing takes time. Spent on streams that have had no audio, it could itself cause the next gap.
        slots = [slot for slot in next_samples if self._next_sample[slot] > self.decoder.first_samples[slot]]
        last = self._flush(slots) if slots else []
        for slot, sample in next_samples.items():
            self._next_sample[slot] = sample
            self.decoder.reset(slot, sample)
        return last

    def get_states(self) -> list[StreamState]:
        return [
            StreamState(
                self._audio[slot, :filled].copy(),
                int(self._next_sample[slot]),
                caches,
                self.decoder.get_state(slot),
            )
            for slot, (filled, caches) in enumerate(zip(self._filled, self.network.get_caches(), strict=True))
        ]

    def set_states(self, states: Mapping[int, StreamState]) -> None:
        self.network.set_caches({slot: state.caches for slot, state in states.items()})
        for slot, (audio, next_sample, _, decoder) in states.items():
            self._audio[slot, : len(audio)], self._filled[slot] = audio, len(audio)
            self._next_sample[slot] = next_sample
            self.decoder.set_state(slot, decoder)

    def _flush(self, slots: list[int]) -> list[tuple[int, Syllable]]:
        # Silence pushes the last real frames through the network's look-ahead.
        ends = self._next_sample.tolist()
        padding = self._delay_frames * self._hop + (self._overlap - self._filled) % self._hop
        results = self.process({slot: np.zeros(padding[slot], np.float32) for slot in slots})
        ending = np.isin(np.arange(len(ends)), slots)
        results += self.decoder.decode(self.network.heads, 0 * self._filled, ending)
        self._audio[slots], self._filled[slots] = 0, self._overlap
        self.network.reset(slots)
        return [
            (slot, syllable._replace(offset_sample=min(syllable.offset_sample, ends[slot])))
            for slot, syllable in results
            if isinstance(syllable, Syllable) and syllable.onset_sample < ends[slot]
        ]

    def _run_network(self, audio: Mapping[int, Audio]) -> Iterator[Counts]:
        """Take the audio through the network in steps. After each, yield each slot's number of frames."""
        slots = np.fromiter(audio, np.int64, len(audio))
        lengths = np.fromiter(map(len, audio.values()), np.int64, len(audio))
        self._next_sample[slots] += lengths
        capacity, longest, pieces = self._frames * self._hop, lengths.max(initial=0), list(audio.values())
        for start in range(0, longest, capacity):
            if longest > capacity:
                pieces = [samples[start : start + capacity] for samples in audio.values()]
            # Joining the pieces first is quicker than a call for each box.
            joined = np.concatenate(pieces, dtype=np.float32)
            fullest = _append(self._audio, self._filled, slots, joined, lengths - start, capacity)
            if fullest >= self._settings.window_samples:
                yield self._step()

    def _step(self) -> Counts:
        valid_frames: Counts = (self._filled - self._overlap) // self._hop
        self.network.load(self._audio, valid_frames)
        _drop_used(self._audio, self._filled, valid_frames * self._hop)
        self.network.run(valid_frames)
        return valid_frames


def uses_gpu(provider: Provider) -> bool:
    """Whether onnxruntime will be given a GPU. If "cuda" cannot have one, this raises an error."""
    if runs_gpu_code_on_cpu(provider):
        return True
    if provider == "cuda" or (provider == "auto" and has_cuda_driver()):
        from songbox.recogniser.session import gpu_works  # A CPU seldom needs this slow import.

        return gpu_works(provider)
    return False


def _open_network(models: Sequence[Model], frames: int, provider: Provider, early: bool) -> StackedNetwork:
    if uses_gpu(provider):
        from songbox.recogniser.gpu_network import GpuNetwork

        device: Provider = "cpu" if runs_gpu_code_on_cpu(provider) else "cuda"
        opened: list[StackedNetwork] = []
        if gpu_runs(
            lambda: opened.append(GpuNetwork(models, frames, device, early)), "onnxruntime", provider
        ):
            return opened[0]
    with suppress(UnsupportedGraph):
        return CompiledNetwork(models, max(frames, MIN_COMPILED_FRAMES), early)
    from songbox.recogniser.onnx_network import OnnxNetwork

    return OnnxNetwork(models, frames, "cpu", early)


@jit
def _append(audio: Floats, filled: Counts, slots: Counts, joined: Audio, left: Counts, capacity: int) -> int:
    """Give each slot its piece, which is what it has `left`, up to `capacity`. Return the fullest's count."""
    at = fullest = 0
    for number, slot in enumerate(slots):
        count = max(0, min(left[number], capacity))
        copy(joined[at:], audio[slot, filled[slot] :], count)
        at, filled[slot] = at + count, filled[slot] + count
        fullest = max(fullest, filled[slot])
    return fullest


@jit
def _drop_used(audio: Floats, filled: Counts, used: Counts) -> None:
    for slot in range(len(audio)):
        filled[slot] -= used[slot]
        copy(audio[slot, used[slot] :], audio[slot], filled[slot])
