"""Learns the harmonic series that a model keeps for its classes."""

from collections.abc import Iterable

from songbox.acoustics.series import MIN_RENDITIONS, SeriesLearner
from songbox.model.series import HarmonicSeries
from songbox.song import SAMPLE_RATE
from songbox_training.data.clips import Clip


def learn_series(clips: Iterable[Clip], least: int = MIN_RENDITIONS) -> dict[str, HarmonicSeries]:
    """For the classes that have at least this many examples."""
    learner = SeriesLearner()
    for clip in clips:
        for (onset_s, offset_s, _), label in zip(clip.segments, clip.sequence, strict=True):
            learner.add(label, clip.audio, round(onset_s * SAMPLE_RATE), round(offset_s * SAMPLE_RATE))
    return learner.series(least)
