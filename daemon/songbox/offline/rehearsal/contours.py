"""Follow the pitch along a target's renditions, and find the window in which it is steadiest."""

from collections.abc import Iterator, Mapping
from functools import cache
from itertools import groupby
from typing import NamedTuple, Self

import numpy as np
from msgspec import Struct

from songbox.acoustics.measuring import MARGIN, cut_syllables
from songbox.acoustics.pitch import Floats, frame_pitches, search_range
from songbox.acoustics.timing import find_onset
from songbox.config import Target
from songbox.config.tables import MAX_WINDOW_END_MS
from songbox.feedback.targets import to_samples
from songbox.model.series import HarmonicSeries
from songbox.offline.masked import SavedMasks
from songbox.offline.rehearsal.run import TRIAL_WINDOW_MS, Rehearsal
from songbox.recordings.audio import read_blocks
from songbox.song import SAMPLE_RATE, Audio

MAX_RENDITIONS = 200
MIN_RENDITIONS = 5
STEP_MS = 2
MIN_MEASURED_SHARE = 0.9
SHORTEST_PERCENTILE = 10
"""A window must end before all but this percentage of the renditions do."""
AS_OFTEN = 0.015
"""A rendition without a pitch escapes, so a window may lose only this share more than the best one."""
AS_STEADY = 1.1
"""An earlier window leaves more of the syllable for the feedback, so it wins if it is nearly as steady."""
LEAP_FACTOR = 1.3
"""A step of the median contour by more than this factor begins another note."""


class RenditionAudio(NamedTuple):
    """`audio` has some room around the syllable. `onset` and `offset` are indexes of it."""

    audio: Audio
    onset: int
    offset: int
    label: str

    @property
    def duration_ms(self) -> float:
        return 1000 * (self.offset - self.onset) / SAMPLE_RATE


class WindowFigures(Struct):
    """How a window of the pitch does. The percentages are of the median pitch."""

    window_ms: tuple[float, float]
    measured_share: float
    median_hz: float
    spread_percent: float
    """Between renditions: the standard deviation that goes with their quartiles."""
    change_percent: float
    """Within a rendition: by how much the pitch rises or falls over the window's length."""

    @property
    def unsteadiness(self) -> float:
        """A steady slope has this standard deviation within the window."""
        return float(np.hypot(self.spread_percent, self.change_percent / np.sqrt(12)))


class Contours(NamedTuple):
    """`pitches_hz` has a row for each rendition and a column for each window, with NaN for no pitch."""

    renditions: list[RenditionAudio]
    length_ms: float
    starts_ms: Floats
    pitches_hz: Floats

    @classmethod
    def of(
        cls, renditions: list[RenditionAudio], series: Mapping[str, HarmonicSeries], target: Target
    ) -> Self:
        """Slides a window as long as the target's along each rendition, and measures as the daemon does."""
        start_ms, end_ms = target.pitch_window_ms or TRIAL_WINDOW_MS
        length_ms, longest_ms = end_ms - start_ms, max(each.duration_ms for each in renditions)
        first_ms = -STEP_MS * np.ceil(length_ms / 2 / STEP_MS)
        last_ms = min(longest_ms, MAX_WINDOW_END_MS) - length_ms / 2
        starts_ms = np.arange(first_ms, max(last_ms, first_ms) + STEP_MS, STEP_MS)
        starts = np.array(list(map(to_samples, starts_ms)))

        @cache
        def ranges_hz(label: str) -> Floats:
            windows = ((ms, ms + length_ms) for ms in starts_ms)
            return np.array(
                [search_range(series.get(label), w, target.pitch_range_hz) for w in windows], float
            )

        def contour(each: RenditionAudio) -> Floats:
            hz = frame_pitches(each.audio, each.onset + starts, to_samples(length_ms), ranges_hz(each.label))[
                0
            ]
            return np.where((hz > 0) & (starts_ms + length_ms / 2 <= each.duration_ms), hz, np.nan)

        return cls(renditions, length_ms, starts_ms, np.array(list(map(contour, renditions))))

    @property
    def centres_ms(self) -> Floats:
        return self.starts_ms + self.length_ms / 2

    def leap_within(self, start_ms: float, end_ms: float) -> float:
        """The largest leap to another note, as a share of the lower pitch, or else 0."""
        is_inside = (start_ms <= self.centres_ms) & (self.centres_ms <= end_ms)
        has_pitch = np.isfinite(self.pitches_hz).mean(axis=0) >= 0.5
        contour = np.nanmedian(self.pitches_hz[:, is_inside & has_pitch], axis=0)
        factor = np.exp(np.abs(np.diff(np.log(contour))).max(initial=0))
        return float(factor - 1) if factor > LEAP_FACTOR else 0

    def windows(self) -> list[WindowFigures]:
        """Those that lie within the syllable, and have a pitch in nearly every rendition."""
        durations_ms = [each.duration_ms for each in self.renditions]
        last_end_ms = min(np.percentile(durations_ms, SHORTEST_PERCENTILE), MAX_WINDOW_END_MS)
        # From one step before to one step after.
        changes = np.abs(np.log(self.pitches_hz[:, 2:] / self.pitches_hz[:, :-2])) / (2 * STEP_MS)
        windows = []
        for start_ms, pitches, change in zip(
            self.starts_ms[1:], self.pitches_hz.T[1:], changes.T, strict=False
        ):
            window_ms, share = (
                (float(start_ms), float(start_ms + self.length_ms)),
                np.isfinite(pitches).mean(),
            )
            is_inside = start_ms >= 0 and window_ms[1] <= last_end_ms
            if is_inside and share >= MIN_MEASURED_SHARE and np.isfinite(change).any():
                low, median, high = np.nanpercentile(pitches, [25, 50, 75])
                # The slope at the centre does not show a fainter note at the window's edge.
                moved = max(np.nanmedian(change) * self.length_ms, self.leap_within(*window_ms))
                figures = 100 * (high - low) / 1.349 / median, 100 * moved
                windows.append(
                    WindowFigures(window_ms, *(round(float(x), 2) for x in (share, median, *figures)))
                )
        return windows

    def steadiest(self) -> WindowFigures | None:
        windows = self.windows() if len(self.renditions) >= MIN_RENDITIONS else []
        most = max((each.measured_share for each in windows), default=0)
        windows = [each for each in windows if each.measured_share >= most - AS_OFTEN]
        least = min((each.unsteadiness for each in windows), default=0)
        return next((each for each in windows if each.unsteadiness <= AS_STEADY * least), None)


def trace_contours(rehearsal: Rehearsal, target: Target) -> Contours | None:
    """Of the target's hits, or a sample of them. Those under a playback are left out."""
    renditions = list(_read_renditions(rehearsal, target))
    return Contours.of(renditions, rehearsal.series, target) if renditions else None


def _read_renditions(rehearsal: Rehearsal, target: Target) -> Iterator[RenditionAudio]:
    hits = [
        (case.recording, case.syllable, case.trial.early)
        for case in rehearsal.cases
        if case.target == target.name and case.verdict == "hit" and case.syllable and case.trial
    ]
    chosen = [
        hits[place] for place in np.linspace(0, len(hits) - 1, min(len(hits), MAX_RENDITIONS), dtype=int)
    ]
    for path, group in groupby(chosen, key=lambda hit: hit[0]):
        masks = SavedMasks(path)
        own = [(early, syllable) for _, syllable, early in group if not masks.cover(syllable)]
        spans = [
            (early.onset_sample, max(syllable.offset_sample, early.onset_sample)) for early, syllable in own
        ]
        cut = cut_syllables(read_blocks(path, channel=rehearsal.channel), spans)
        for (early, _), audio in zip(own, cut, strict=True):
            if audio is not None:
                yield RenditionAudio(audio, find_onset(audio, MARGIN), len(audio) - MARGIN, early.label)
