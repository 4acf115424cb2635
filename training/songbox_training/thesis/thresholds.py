"""Segments song by three thresholds, which are fitted in numpy and written into the ONNX graph."""

import itertools
from typing import NamedTuple

import numpy as np
import scipy.ndimage
import torch

from songbox.model import graph
from songbox.offline.score import score
from songbox.recogniser.features import Floats, extract
from songbox.song import SAMPLE_RATE, UNKNOWN, Segment
from songbox_training.data.clips import Clip
from songbox_training.network.writer import GraphWriter
from songbox_training.thesis.network import FEATURES, WINDOW_DELAY_FRAMES

FRAME_S = FEATURES.hop_samples / SAMPLE_RATE
# Together these must fit within the narrow network's look-ahead.
GAPS = (2, 4, 8, 14)
LENGTHS = (8, 16, 24, 32)


class Thresholds(NamedTuple):
    level: float  # of the log spectrum's mean
    longest_gap_frames: int
    shortest_syllable_frames: int

    def segments(self, levels: Floats) -> list[Segment]:
        loud = scipy.ndimage.grey_closing(levels > self.level, self.longest_gap_frames + 1, mode="constant")
        kept = scipy.ndimage.grey_opening(loud, self.shortest_syllable_frames, mode="constant")
        edges = FRAME_S * np.flatnonzero(np.diff(kept, prepend=False, append=False))
        return [Segment(onset_s, offset_s, "") for onset_s, offset_s in edges.reshape(-1, 2).tolist()]

    def write(self, writer: GraphWriter, delay_frames: int) -> str:
        """The result is 1 where the frame `delay_frames` ago is in a segment, and 0 elsewhere."""
        steep = 1e4
        mean = torch.full((1, FEATURES.bands), steep / FEATURES.bands)
        x = writer.linear_relu(graph.FEATURES, mean, torch.tensor([-steep * self.level]))
        x = writer.node("Min", x, writer.weight(torch.ones(1)))
        gap, length = self.longest_gap_frames + 1, self.shortest_syllable_frames
        for operator, frames in (("Max", gap), ("Min", gap), ("Min", length), ("Max", length)):
            x = writer.node(operator, *writer.taps(x, (1,), frames, 1))
        return writer.taps(x, (1,), 2, delay_frames - WINDOW_DELAY_FRAMES - (gap - 1) - (length - 1))[0]


def fit_thresholds(clips: list[Clip]) -> Thresholds:
    """Find the thresholds with the least matching error, ignoring the labels."""
    levels = [_levels(clip) for clip in clips]
    truth = [[s if s.label == UNKNOWN else s._replace(label="") for s in clip.segments] for clip in clips]

    def error(thresholds: Thresholds) -> float:
        found = [thresholds.segments(row) for row in levels]
        return score(zip(truth, found, [clip.seconds for clip in clips], strict=True)).matching_error

    low, high = np.percentile(np.concatenate(levels), [10, 90])
    heights = np.linspace(low, high, 30).tolist()
    return min(itertools.starmap(Thresholds, itertools.product(heights, GAPS, LENGTHS)), key=error)


def _levels(clip: Clip) -> Floats:
    """Return each hop's level, which the streaming graph sees WINDOW_DELAY_FRAMES later."""
    padded = np.pad(clip.audio, FEATURES.window_samples // 2)
    starts = np.arange(FEATURES.hop_samples, len(clip.audio) + 1, FEATURES.hop_samples)
    return np.asarray(extract(padded, starts, FEATURES).mean(axis=1))
