"""The one recogniser that the daemon and the offline commands share."""

from collections import defaultdict
from collections.abc import Mapping, Sequence, Set
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from songbox.errors import SongboxError
from songbox.model import Model
from songbox.recogniser.batch import ModelBatch, StreamState, uses_gpu
from songbox.song import Audio, EarlyLabel, Syllable
from songbox.support.parallel import count_cores
from songbox.support.providers import Provider

Value = TypeVar("Value")

OFFLINE_STEP_MS = 1000
"""Files use long steps, which are cheaper, because nobody waits for their next syllable."""
GPU_BOXES_PER_THREAD = 512
"""Beside a GPU the decoder is most of a step, so more boxes are split into batches that run side by side."""


class Recogniser:
    """Labels the song of several boxes, box i with models[i].

    The syllables do not depend on how the audio is cut up, nor on the other boxes. `step_ms` is how much
    audio a call of `hear` usually brings for each box. Without `early` labels it is a little faster.
    """

    def __init__(
        self, models: Sequence[Model], provider: Provider = "auto", step_ms: int = 16, early: bool = True
    ) -> None:
        by_shape = defaultdict(list)
        for box, model in enumerate(models):
            manifest = model.manifest
            delays = manifest.delay_frames, manifest.early_delay_frames
            by_shape[model.graph.architecture, manifest.features, delays].append(box)
        groups, has_gpu = list(by_shape.values()), bool(models) and uses_gpu(provider)
        if has_gpu:
            groups = [part for boxes in groups for part in _split(boxes)]
        self._batches = [
            (_open_batch([models[box] for box in boxes], step_ms, provider, early), boxes) for boxes in groups
        ]
        self._threads = ThreadPoolExecutor(count_cores()) if has_gpu and len(groups) > 1 else None
        self._boxes = set(range(len(models)))
        self._slots = {box: (batch, slot) for batch, boxes in self._batches for slot, box in enumerate(boxes)}
        self.features = [model.manifest.features for model in models]
        self.memory_samples = max((model.memory_samples for model in models), default=0)
        """No network depends on audio that is older than this."""
        on_gpu = {batch.network.provider for batch, _ in self._batches} == {"cuda"}
        self.provider: Provider = "cuda" if on_gpu else "cpu"
        self.early: list[tuple[int, EarlyLabel]] = []
        """This lists the (box, early label) pairs that the latest call of `hear` decided."""

    def hear(self, audio: Mapping[int, ArrayLike]) -> list[tuple[int, Syllable]]:
        """Take each box's new audio, of any length, and return the (box, syllable) pairs that it decides.

        Floats have full scale at 1, and integers at the limits of their type. A sample that is not finite
        counts as silence.
        """
        self._check_boxes(audio.keys())
        floats = {box: _as_floats(box, samples) for box, samples in audio.items()}

        def process(group: tuple[ModelBatch, list[int]]) -> list[tuple[int, Syllable | EarlyLabel]]:
            batch, boxes = group
            return [(boxes[slot], result) for slot, result in batch.process(_by_slot(floats, boxes))]

        by_batch = self._threads.map(process, self._batches) if self._threads else map(process, self._batches)
        results = [result for own in by_batch for result in own]
        self.early = [(box, result) for box, result in results if isinstance(result, EarlyLabel)]
        return [(box, result) for box, result in results if isinstance(result, Syllable)]

    def finish(self, box: int, next_sample: int = 0) -> list[Syllable]:
        """End a box's stream and return its last syllables. What it hears next starts at `next_sample`."""
        return [syllable for _, syllable in self.finish_together({box: next_sample})]

    def finish_together(self, next_samples: Mapping[int, int]) -> list[tuple[int, Syllable]]:
        """Do `finish` for many boxes, in the time that one takes."""
        self._check_boxes(next_samples.keys())
        return [
            (boxes[slot], syllable)
            for batch, boxes in self._batches
            for slot, syllable in batch.finish(_by_slot(next_samples, boxes))
        ]

    def is_in_silence(self, box: int) -> bool:
        batch, slot = self._slots[box]
        return batch.decoder.is_in_silence(slot)

    def skip(self, box: int, samples: int, last: Audio) -> None:
        """Go on as if a box that `is_in_silence` had heard so many more samples, and found nothing in them.

        `last` is the last `memory_samples` of them.
        """
        batch, slot = self._slots[box]
        batch.skip(slot, samples, last)

    def get_states(self) -> dict[int, StreamState]:
        """Return each box's state, from which another recogniser with the same model can continue."""
        return {
            box: state
            for batch, boxes in self._batches
            for box, state in zip(boxes, batch.get_states(), strict=True)
        }

    def set_states(self, states: Mapping[int, StreamState]) -> None:
        for batch, boxes in self._batches:
            batch.set_states(_by_slot(states, boxes))

    def is_quiet(self) -> bool:
        """Whether no box has a syllable under way."""
        return all(batch.decoder.is_quiet() for batch, _ in self._batches)

    def settled_samples(self) -> NDArray[np.int64]:
        """Return, for each box, the sample before which every syllable has been given out."""
        samples = np.empty(len(self._boxes), np.int64)
        for batch, boxes in self._batches:
            samples[boxes] = batch.decoder.complete_until()
        return samples

    def _check_boxes(self, boxes: Set[int]) -> None:
        if not boxes <= self._boxes:
            unknown = next(box for box in boxes if box not in self._boxes)
            raise SongboxError(
                f"there is no box {unknown!r}; the recogniser has {len(self._boxes)}, numbered from 0"
            )


def _split(boxes: list[int]) -> list[list[int]]:
    parts = min(-(-len(boxes) // GPU_BOXES_PER_THREAD), count_cores())
    return [part.tolist() for part in np.array_split(boxes, parts)]


def _by_slot(by_box: Mapping[int, Value], boxes: list[int]) -> dict[int, Value]:
    return {slot: by_box[box] for slot, box in enumerate(boxes) if box in by_box}


def _as_floats(box: int, samples: ArrayLike) -> Audio:
    array = np.asarray(samples)
    if array.ndim != 1:
        raise SongboxError(
            f"box {box}: the audio has the shape {array.shape}; give one channel, as a 1-D array"
        )
    if array.dtype.kind == "f":
        return array
    # No recorder writes 64-bit integers, so their full scale is unknown.
    if array.dtype.kind not in "iu" or array.itemsize > 4:
        raise SongboxError(f"box {box}: the audio is {array.dtype}; give floats from -1 to 1, int16 or int32")
    full_scale = 2.0 ** (8 * array.itemsize - 1)
    floats: Audio = array.astype(np.float32) / full_scale - (array.dtype.kind == "u")
    return floats


def _open_batch(models: list[Model], step_ms: int, provider: Provider, early: bool) -> ModelBatch:
    try:
        return ModelBatch(models, step_ms, provider, early)
    except SongboxError:
        raise
    except Exception as error:  # onnxruntime's errors share no narrower base.
        names = ", ".join(dict.fromkeys(model.name for model in models))
        raise SongboxError(f"{names}: the network does not run: {error}") from error
