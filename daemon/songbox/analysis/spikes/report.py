"""Writes the report: the units together, and then each unit's rasters."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from songbox.analysis.display import short_contexts, short_names
from songbox.analysis.report.page import report_style, write_page
from songbox.analysis.report.style import COLOURS
from songbox.analysis.spikes import rasters, summary
from songbox.analysis.spikes.heard import HeardUnit, PlaybackAnalysis, song_in
from songbox.analysis.spikes.overview import MAX_STIMULI, overview
from songbox.analysis.spikes.presentations import Stimulus
from songbox.analysis.spikes.rasters import Raster, SyllableBar, TimeAxis, draw_raster, raster_height_px
from songbox.analysis.spikes.regression import HistoryRegression, can_regress, labels_of, song_traces
from songbox.analysis.spikes.responses import MARGIN_S
from songbox.analysis.spikes.summary import D_PRIME, number, p_text
from songbox.analysis.spikes.sung import SingingAnalysis, SungSyllables
from songbox.analysis.spikes.units import Unit
from songbox.grammar.contexts import Ints
from songbox.recordings.audio import read_audio
from songbox.song import UNKNOWN, Segment

FULL_PX, HALF_PX, QUARTER_PX = 998, 470, 206  # These fill the page, with each panel's margins.
MAX_HALF_WIDTH_S = 6.0
AROUND_STIMULUS_S, BEFORE_SYLLABLE_S = 0.4, 0.15
MAX_LABELS, MAX_BRANCHES, MAX_RENDITIONS = 24, 8, 60
_INK = "#111111"


class PanelFrame(NamedTuple):
    """What the panels of all units share."""

    section: str
    title: str
    axis: TimeAxis
    bars: list[tuple[str, list[SyllableBar]]]
    """Rows of syllables, each with its colour."""
    raster_px: int
    guides_s: Sequence[float]
    spectrogram: str = ""


class Panel(NamedTuple):
    frame: int
    caption: str
    raster: Raster
    fit: Sequence[tuple[float, float, float]] = ()
    """The left, the right and the rate of each step of the regression's prediction."""


class UnitPage(NamedTuple):
    name: str
    caption: str
    panels: list[Panel]

    @property
    def top_hz(self) -> float:
        """All panels of a unit have one scale."""
        peak_hz = max((own.max() for panel in self.panels for own in panel.raster.rates_hz), default=0)
        step_hz = rasters.round_up(max(peak_hz, 1) / 10)
        return float(np.ceil(max(peak_hz, 1) / step_hz) * step_hz)


def write_report(
    path: Path,
    result: PlaybackAnalysis | SingingAnalysis,
    units: Sequence[Unit],
    title: str,
    headline: list[str],
) -> None:
    if isinstance(result, PlaybackAnalysis):
        frames, pages = _heard_pages(result, units)
        omitted = len(result.stimuli) - len(frames)
    else:
        frames, pages = _sung_pages(result, units)
        omitted = len(result.syllables.by_label) + len(result.syllables.by_branch) - len(frames)
    note = f"{omitted} more raster(s) for each unit are not drawn. --json has their numbers."
    with report_style():
        write_page(
            path,
            Path(__file__).with_suffix(".html"),
            title=f"Spikes of {title}",
            headline=headline,
            notes=[*result.notes, note] if omitted else result.notes,
            figures={"units": overview(result)},
            tables={"units": summary.unit_table(result)},
            data={"units": summary.data_table(result)},
            is_heard=isinstance(result, PlaybackAnalysis),
            has_d_prime=isinstance(result, PlaybackAnalysis) and bool(result.references),
            tau_ms=f"{1000 * result.tau_s:g}",
            frames=frames,
            pages=pages,
            rasters=rasters,
            max_rows=rasters.RASTER_PX if isinstance(result, PlaybackAnalysis) else MAX_RENDITIONS,
        )


def _heard_pages(
    result: PlaybackAnalysis, units: Sequence[Unit]
) -> tuple[list[PanelFrame], Iterator[UnitPage]]:
    stimuli, frames = result.stimuli[:MAX_STIMULI], []
    is_wide = len(stimuli) == 1 or max(stimulus.duration_s for stimulus in stimuli) > MAX_HALF_WIDTH_S
    for code, (name, path, duration_s, segments) in enumerate(stimuli):
        axis = TimeAxis(-AROUND_STIMULUS_S, duration_s + AROUND_STIMULUS_S, FULL_PX if is_wide else HALF_PX)
        height_px = max(raster_height_px(len(own.onsets_of(code))) for own in result.trials.values())
        image = rasters.draw_spectrogram(read_audio(path), axis.width_px)
        bars = [(_INK, axis.bars(segments))]
        frames.append(PanelFrame("", result.titles[name], axis, bars, height_px, [0, duration_s], image))

    fit_steps = {
        code: _FitSteps(stimulus, frames[code].axis, result.tau_s)
        for code, stimulus in enumerate(stimuli)
        if can_regress([song_in(stimulus)])
    }

    def page(unit: Unit) -> UnitPage:
        own, panels = result.units[unit.name], []
        for code, (stimulus, frame) in enumerate(zip(stimuli, frames, strict=True)):
            if response := own.stimuli.get(stimulus.name):
                onsets_s = result.trials[unit.name].onsets_of(code)
                raster = draw_raster(unit.times_s, [onsets_s], [_INK], frame.axis, rasters.RASTER_PX)
                fit = fit_steps[code](response.history) if response.history else []
                panels.append(Panel(code, _response_caption(own, stimulus.name), raster, fit))
        verdict = {True: "selective", False: "not selective", None: ""}[own.selective]
        return UnitPage(unit.name, _joined(f"{own.spikes:,} spikes", own.group, verdict), panels)

    return frames, map(page, units)


def _response_caption(unit: HeardUnit, name: str) -> str:
    own = unit.stimuli[name]
    return _joined(
        f"{own.trials} trials",
        f"response {number(own.response_hz, 1)} Hz ({_p_caption(own.p)})",
        f"{D_PRIME} {number(unit.d_prime[name], 2)}" if name in unit.d_prime else "",
        f"timing r {number(own.timing.correlation, 2)} (z {number(own.timing.z, 1)})" if own.timing else "",
        _history_caption(own.history),
    )


def _history_caption(history: HistoryRegression | None) -> str:
    return f"history R² {number(history.r_squared, 2)} ({_p_caption(history.p)})" if history else ""


def _p_caption(p: float | None) -> str:
    return f"p = {p_text(p)}".replace("= <", "< ")


def _joined(*parts: str | None) -> str:
    return ", ".join(part.replace(" ", "\N{NO-BREAK SPACE}") for part in parts if part)


class _FitSteps:
    """Draws the rates that a regression predicts for a stimulus."""

    def __init__(self, stimulus: Stimulus, axis: TimeAxis, tau_s: float) -> None:
        song = song_in(stimulus)
        spans = zip(
            song.labels, song.onsets_s, [*song.onsets_s[1:], song.offsets_s[-1] + MARGIN_S], strict=True
        )
        known = [(-MARGIN_S, 0.0), *(span[1:] for span in spans if span[0] != UNKNOWN)]
        self._spans = [(axis.x(start_s), axis.x(end_s)) for start_s, end_s in known]
        self._traces = np.pad(song_traces(song, labels_of([song]), tau_s), ((1, 0), (0, 0)))

    def __call__(self, history: HistoryRegression) -> list[tuple[float, float, float]]:
        rates_hz = history.intercept_hz + self._traces @ np.array(list(history.weights_hz.values()))
        return [(*span, rate_hz) for span, rate_hz in zip(self._spans, rates_hz.tolist(), strict=True)]


def _sung_pages(
    result: SingingAnalysis, units: Sequence[Unit]
) -> tuple[list[PanelFrame], Iterator[UnitPage]]:
    syllables, frames, renditions = result.syllables, [], []
    labels = sorted(sorted(syllables.by_label, key=lambda x: -len(syllables.by_label[x]))[:MAX_LABELS])
    for label in labels:
        renditions.append([syllables.by_label[label]])
        frames.append(_sung_frame("By syllable", label, syllables, renditions[-1], [_INK], QUARTER_PX))
    contexts = list(syllables.by_branch)[:MAX_BRANCHES]
    for context, name in zip(contexts, short_contexts(contexts), strict=True):
        renditions.append(list(syllables.by_branch[context].values())[: len(COLOURS)])
        frames.append(_sung_frame("By branch", f"After {name}", syllables, renditions[-1], COLOURS, HALF_PX))

    def page(unit: Unit) -> UnitPage:
        own, kept, panels = result.units[unit.name], result.recorded[unit.name], []
        captions = [
            _joined(f"n = {rate.renditions:,}", f"{rate.rate_hz:.1f} Hz")
            if (rate := own.syllables.get(x))
            else ""
            for x in labels
        ]
        for context in contexts:
            rates = own.branches[context].items()
            captions.append(
                _joined(*(f"{r.rate_hz:.1f} Hz before {x} (n = {r.renditions:,})" for x, r in rates))
            )
        for code, (frame, groups, caption) in enumerate(zip(frames, renditions, captions, strict=True)):
            onsets_s = [syllables.onsets_s[places[kept[places]]] for places in groups]
            colours = [colour for colour, _ in frame.bars]
            raster = draw_raster(unit.times_s, onsets_s, colours, frame.axis, MAX_RENDITIONS)
            panels.append(Panel(code, caption, raster))
        caption = _joined(f"{own.spikes:,} spikes", own.group, _history_caption(own.history))
        return UnitPage(unit.name, caption, panels)

    return frames, map(page, units)


def _sung_frame(
    section: str,
    title: str,
    syllables: SungSyllables,
    groups: list[Ints],
    colours: Sequence[str],
    width_px: int,
) -> PanelFrame:
    """Each group is drawn as its median syllable, and at a branch point as the following one too."""
    rows = []
    for places in groups:
        row = []
        for later in (places, places + 1) if len(groups) > 1 else (places,):
            edges_s = (
                np.array([syllables.onsets_s[later], syllables.offsets_s[later]]) - syllables.onsets_s[places]
            )
            onset_s, offset_s = np.median(edges_s, axis=1).tolist()
            row.append(Segment(onset_s, offset_s, short_names([syllables.labels[later[0]]], 12)[0]))
        rows.append(row)
    axis = TimeAxis(-BEFORE_SYLLABLE_S, max(row[-1].offset_s for row in rows) + MARGIN_S, width_px)
    bars = [(colour, axis.bars(row)) for colour, row in zip(colours, rows, strict=False)]
    return PanelFrame(section, title, axis, bars, rasters.RASTER_PX, [0])
