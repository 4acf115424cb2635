"""The parts of a raster with its rate histogram, which report.html puts together as SVG.

matplotlib would need minutes for hundreds of units. Here all units share each drawing of the sound and the
time axis, and a raster is a small image, whose size does not grow with the number of spikes.
"""

import io
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib import mlab
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray
from PIL import Image, ImageColor

from songbox.analysis.report.page import data_url
from songbox.analysis.spikes.timing import trial_spikes
from songbox.grammar.contexts import Floats
from songbox.song import SAMPLE_RATE, Audio, Segment

SPECTROGRAM_PX, LABEL_ROW_PX, RASTER_PX, HISTOGRAM_PX = 72, 18, 120, 60
MAX_ROW_PX = 8
TOP_KHZ = 10
_RANGE_DB = 50
_FFT_SAMPLES = 256
_LETTER_PX = 6


class SyllableBar(NamedTuple):
    """A syllable. Its text is empty where there is no room."""

    x: float
    width: float
    text: str


class TimeAxis(NamedTuple):
    """Time, from the moment that the trials are aligned on."""

    start_s: float
    end_s: float
    width_px: int

    def x(self, time_s: float) -> float:
        return round((time_s - self.start_s) / (self.end_s - self.start_s) * self.width_px, 1)

    @property
    def bin_s(self) -> float:
        """The histogram's bin, which is over a pixel wide."""
        return max(0.01, round_up(1.3 * (self.end_s - self.start_s) / self.width_px))

    @property
    def ticks(self) -> list[tuple[float, str]]:
        times_s = MaxNLocator(max(4, self.width_px // 70), steps=[1, 2, 5]).tick_values(
            self.start_s, self.end_s
        )
        return [(self.x(t), f"{round(t, 6):zg}") for t in times_s if self.start_s - 1e-9 <= t <= self.end_s]

    def bars(self, segments: Sequence[Segment]) -> list[SyllableBar]:
        bars, free_x = [], -math.inf
        for onset_s, offset_s, label in segments:
            left, right = self.x(onset_s), self.x(min(offset_s, self.end_s))
            half = _LETTER_PX * len(label) / 2
            if has_room := (left + right) / 2 - half >= free_x:
                free_x = (left + right) / 2 + half
            bars.append(SyllableBar(left, round(right - left, 1), label * has_room))
        return bars


class Raster(NamedTuple):
    image: str
    height_px: int
    rates_hz: list[Floats]
    """The histogram of each group of trials."""


def round_up(value: float) -> float:
    """The next of 1, 2 or 5 times a power of ten."""
    power = 10.0 ** math.floor(math.log10(value))
    return next(step * power for step in (1, 2, 5, 10) if step * power >= value)


def raster_height_px(trials: int) -> int:
    return min(RASTER_PX, trials * min(MAX_ROW_PX, max(1, RASTER_PX // max(trials, 1))))


def draw_raster(
    times_s: Floats, groups: Sequence[Floats], colours: Sequence[str], axis: TimeAxis, max_rows: int
) -> Raster:
    """Each group is the onsets of its trials. Past `max_rows`, an even sample of the trials is drawn."""
    start_s, end_s, width = axis
    bins, rows, rates_hz = math.ceil((end_s - start_s) / axis.bin_s - 1e-9), [], []
    for number, onsets_s in enumerate(groups, 1):
        trials, spikes_s = trial_spikes(times_s, onsets_s, start_s, start_s + bins * axis.bin_s)
        counts = np.bincount(((spikes_s - start_s) / axis.bin_s).astype(int), minlength=bins)[:bins]
        rates_hz.append(counts / (axis.bin_s * max(len(onsets_s), 1)))
        count, row_of = min(len(onsets_s), max_rows // len(groups)), np.full(len(onsets_s), -1)
        row_of[np.linspace(0, len(onsets_s) - 1, count).round().astype(int)] = np.arange(count)
        columns = ((spikes_s - start_s) / (end_s - start_s) * width).astype(int)
        drawn = (row_of[trials] >= 0) & (columns < width)
        rows.append(np.zeros((count, width), np.uint8))
        rows[-1][row_of[trials[drawn]], columns[drawn]] = number
    pixels = np.concatenate(rows)
    image = _png(pixels, ["white", *colours]) if len(pixels) else ""
    return Raster(image, raster_height_px(len(pixels)), rates_hz)


def histogram_path(rates_hz: Floats, top_hz: float) -> str:
    """An SVG path in bins across and pixels up."""
    heights = np.rint(rates_hz / top_hz * HISTOGRAM_PX).astype(int)
    starts = np.flatnonzero(np.diff(heights, prepend=-1))
    steps = zip(heights[starts].tolist(), np.diff(starts, append=len(heights)).tolist(), strict=True)
    return f"M0 {heights[0]}" + "".join(f"V{height}h{width}" for height, width in steps)


def draw_spectrogram(audio: Audio, width_px: int) -> str:
    hop = max(1, len(audio) // (2 * width_px))
    padded = np.pad(audio, _FFT_SAMPLES // 2 + 1)
    power, hertz, _ = mlab.specgram(padded, _FFT_SAMPLES, SAMPLE_RATE, noverlap=_FFT_SAMPLES - hop)
    levels_db = 10 * np.log10(np.asarray(power)[np.asarray(hertz) <= 1000 * TOP_KHZ][::-1] + 1e-20)
    darkness = np.clip(
        (levels_db - max(np.quantile(levels_db, 0.995), levels_db.max() - 20, -100)) / _RANGE_DB + 1, 0, 1
    )
    return _png(np.rint(255 * (1 - darkness)).astype(np.uint8))


def _png(pixels: NDArray[np.uint8], palette: Sequence[str] = ()) -> str:
    image = Image.fromarray(pixels)
    if palette:
        image.putpalette([part for colour in palette for part in ImageColor.getrgb(colour)])
    image.save(file := io.BytesIO(), "PNG")
    return data_url("image/png", file.getvalue())
