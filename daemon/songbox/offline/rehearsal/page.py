"""Draw each target's spectrogram and pitch contours on one page."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from songbox.acoustics.harmonics import BAND_HZ
from songbox.acoustics.timing import excerpt
from songbox.analysis.report.page import report_style, write_page
from songbox.analysis.report.style import BLUE, GREEN, RED, WIDTH
from songbox.analysis.tables import DataTable, TextTable
from songbox.feedback.targets import to_samples
from songbox.model.manifest import Features
from songbox.offline.rehearsal.contours import Contours
from songbox.offline.rehearsal.report import describe
from songbox.offline.rehearsal.summary import TargetSummary
from songbox.recogniser.features import Bands
from songbox.song import SAMPLE_RATE

SPECTROGRAM = Features(low_hz=BAND_HZ[0], high_hz=BAND_HZ[1], bins_per_band=1)
TAPER = np.pad(np.hanning(320), 96)
SHOWN_DB = 45
ROOM_MS = 8
WINDOW_HEADER = ["Window (ms)", "With a pitch", "Median (Hz)", "Spread", "Change within"]


def write_rehearsal(path: Path, targets: Sequence[tuple[TargetSummary, Contours | None]]) -> None:
    drawn = {f"target{n}": (each, own) for n, (each, own) in enumerate(targets, 1) if own}
    with report_style():
        write_page(
            path,
            Path(__file__).with_name("rehearsal.html"),
            title="Rehearsal",
            headline=[],
            notes=[],
            figures={name: _draw(summary, contours) for name, (summary, contours) in drawn.items()},
            tables={name: _windows(contours) for name, (_, contours) in drawn.items()},
            data={name: _numbers(contours) for name, (_, contours) in drawn.items()},
            targets=[(list(describe(each)), len(own.renditions) if own else 0) for each, own in targets],
        )


def _draw(summary: TargetSummary, contours: Contours) -> Figure:
    figure = Figure((WIDTH, 5))
    spectrogram, pitch = figure.subplots(1, 2, sharex=True)
    _draw_spectrogram(spectrogram, contours)
    # One line with breaks is far smaller in the page than a line for each rendition.
    rows = np.pad(contours.pitches_hz, ((0, 0), (0, 1)), constant_values=np.nan)
    times_ms = np.tile(np.append(contours.centres_ms, np.nan), len(rows))
    pitch.plot(times_ms, rows.ravel(), color=BLUE, linewidth=0.4, alpha=0.5)
    is_common = np.isfinite(contours.pitches_hz).mean(axis=0) >= 0.5
    median_hz = np.full(len(is_common), np.nan)
    median_hz[is_common] = np.nanmedian(contours.pitches_hz[:, is_common], axis=0)
    pitch.plot(contours.centres_ms, median_hz, color="black", label="Median pitch")
    spectrogram.plot(contours.centres_ms, median_hz, color=BLUE)
    for name, own, colour in (("Window tried", summary.pitch, RED), ("Steadiest", summary.steadiest, GREEN)):
        if own:
            label = "{}: {:g} to {:g} ms".format(name, *own.window_ms)
            pitch.axvspan(*own.window_ms, color=colour, alpha=0.15, linewidth=0, label=label)
            for edge_ms in own.window_ms:
                spectrogram.axvline(edge_ms, color=colour, linestyle="--", linewidth=1)
    spectrogram.set(title="Mean spectrogram", xlabel="ms after the onset", ylabel="Frequency (Hz)")
    pitch.set(title="Pitch of each rendition", xlabel="ms after the onset", ylabel="Pitch (Hz)")
    figure.legend(loc="outside lower center", ncols=3)
    return figure


def _draw_spectrogram(axes: Axes, contours: Contours) -> None:
    times_ms = np.arange(-ROOM_MS, contours.centres_ms[-1] + ROOM_MS, 0.5)
    starts, bands = np.array(list(map(to_samples, times_ms))) - len(TAPER) // 2, Bands(SPECTROGRAM, TAPER)
    total = np.zeros((len(starts), SPECTROGRAM.bands))
    for audio, onset, _, _ in contours.renditions:
        own = excerpt(audio, onset + starts[0], onset + starts[-1] + len(TAPER))
        total += np.sqrt(bands.power(own, starts - starts[0]))
    level_db = 20 * np.log10(total.T / total.max())
    half_bin_hz = SAMPLE_RATE / len(TAPER) / 2
    extent = times_ms[0], times_ms[-1], BAND_HZ[0] - half_bin_hz, BAND_HZ[1] - half_bin_hz
    axes.imshow(level_db, "gray_r", aspect="auto", vmin=-SHOWN_DB, origin="lower", extent=extent)


def _windows(contours: Contours) -> TextTable:
    rows = [
        [
            "{:g} to {:g}".format(*each.window_ms),
            f"{each.measured_share:.0%}",
            f"{each.median_hz:.0f}",
            f"{each.spread_percent:.1f}%",
            f"{each.change_percent:.1f}%",
        ]
        for each in contours.windows()
    ]
    return TextTable("Every window that has a pitch", WINDOW_HEADER, rows)


def _numbers(contours: Contours) -> DataTable:
    header = ["window_centre_ms", *(f"rendition_{n + 1}_hz" for n in range(len(contours.renditions)))]
    return DataTable(header, np.column_stack([contours.centres_ms, contours.pitches_hz.T.round(1)]).tolist())
