"""The results as sentences and tables, for the terminal, the report and the CSV file alike."""

import math
from collections.abc import Iterable

from songbox.analysis.spikes.heard import ALPHA, MIN_D_PRIME, PlaybackAnalysis, StimulusResponse
from songbox.analysis.spikes.regression import HistoryRegression
from songbox.analysis.spikes.sung import SingingAnalysis
from songbox.analysis.tables import Cell, DataTable, TextTable

D_PRIME = "d\N{PRIME}"
_HISTORY_COLUMNS = ("r_squared", "p", "p_shuffle", "p_shift", "intercept_hz")


def headline(result: PlaybackAnalysis | SingingAnalysis, noise_units: int) -> list[str]:
    what = "presentation" if isinstance(result, PlaybackAnalysis) else "song"
    lines = [f"{len(result.units):,} unit(s) during {result.analysed:,} {what}(s)."]
    if noise_units:
        lines.append(f"Left out: {noise_units:,} cluster(s) marked as noise.")
    if result.left_out:
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in result.left_out.items())
        lines.append(f"Left out: {sum(result.left_out.values()):,} {what}(s) ({reasons}).")
    if isinstance(result, SingingAnalysis):
        fits = [unit.history for unit in result.units.values()]
        return [
            *lines,
            f"The history traces predict the rate of {_significant(fit.p for fit in fits if fit)}.",
        ]
    if verdicts := [unit.selective for unit in result.units.values() if unit.selective is not None]:
        lines.append(
            f"{sum(verdicts):,} of {len(verdicts):,} unit(s) are selective: the forward song raises their "
            f"rate, and {D_PRIME} against the song with both reversals is over {MIN_D_PRIME}."
        )
    name = shown_stimulus(result)
    responses = [unit.stimuli[name] for unit in result.units.values() if name in unit.stimuli]
    timings = [own.timing.p for own in responses if own.timing]
    histories = [own.history.p for own in responses if own.history]
    title = result.titles[name]
    if timings:
        lines.append(f"During {title}, spike times repeat from trial to trial in {_significant(timings)}.")
    if histories:
        lines.append(f"During {title}, the history traces predict the rate of {_significant(histories)}.")
    return lines


def shown_stimulus(result: PlaybackAnalysis) -> str:
    """The stimulus that a table with one row for each unit describes."""
    return next(iter(result.references.values()), result.stimuli[0].name)


def unit_table(result: PlaybackAnalysis | SingingAnalysis, is_narrow: bool = False) -> TextTable:
    """A narrow table, for a terminal, has only one d_prime."""
    if isinstance(result, SingingAnalysis):
        header = ["Unit", "Spikes", "Highest rate in", "That rate (Hz)", "History R²", "History p"]
        rows = []
        for name, sung in result.units.items():
            rate_hz, label = max(((own.rate_hz, x) for x, own in sung.syllables.items()), default=(None, ""))
            cells = [label if rate_hz else "-", number(rate_hz, 1), *_history_cells(sung.history)]
            rows.append([name, f"{sung.spikes:,}", *cells])
        return TextTable("A syllable's rate runs from its onset to the next", header, rows)
    shown, titles, rows = shown_stimulus(result), result.titles, []
    title = f"The response, the timing and the history are those of {titles[shown]}"
    compared = {other: f"{D_PRIME} {titles[other]}" for other in result.references}
    if is_narrow and compared:
        others = [own for own in result.stimuli if result.references.get(own.name) == shown]
        other = max(others, key=lambda own: own.kind == "both-reversed").name
        title, compared = f"{title}, and {D_PRIME} is against {titles[other]}", {other: D_PRIME}
    header = ["Unit", "Selective", "Response (Hz)", *compared.values()]
    for name, unit in result.units.items():
        own = unit.stimuli.get(shown)
        rows.append(
            [
                *(name, {True: "yes", False: "no", None: "-"}[unit.selective]),
                number(own.response_hz if own else None, 1),
                *(number(unit.d_prime[other], 2) for other in compared),
                number(own.timing.z if own and own.timing else None, 1),
                *_history_cells(own.history if own else None),
            ]
        )
    return TextTable(title, [*header, "Timing z", "History R²", "History p"], rows)


def data_table(result: PlaybackAnalysis | SingingAnalysis) -> DataTable:
    """A row for each unit, or for each unit and stimulus."""
    records: list[dict[str, Cell]] = []
    if isinstance(result, SingingAnalysis):
        for name, sung in result.units.items():
            rates: dict[str, Cell] = {f"rate_hz_{x}": own.rate_hz for x, own in sung.syllables.items()}
            first: dict[str, Cell] = {
                "unit": name,
                "group": sung.group,
                "spikes": sung.spikes,
                "songs": sung.songs,
            }
            records.append(first | _history_fields(sung.history) | rates)
    else:
        for name, unit in result.units.items():
            selective = None if unit.selective is None else int(unit.selective)
            for stimulus, response in unit.stimuli.items():
                first = {"unit": name, "group": unit.group, "spikes": unit.spikes, "selective": selective}
                first |= {"stimulus": stimulus, "reference": result.references.get(stimulus)}
                records.append(first | {"d_prime": unit.d_prime.get(stimulus)} | _response_fields(response))
    header = list(dict.fromkeys(column for record in records for column in record))
    return DataTable(header, [[record.get(column) for column in header] for record in records])


def number(value: float | None, decimals: int) -> str:
    if value is None:
        return "-"
    return f"{value:z.{decimals}f}" if math.isfinite(value) else "-∞" if value < 0 else "∞"


def p_text(p: float | None) -> str:
    return "-" if p is None else "<0.0001" if p < 5e-5 else f"{p:.4f}" if p < 0.1 else f"{p:.2f}"


def _significant(p_values: Iterable[float]) -> str:
    tested = list(p_values)
    chance = f"; chance alone gives about {ALPHA * len(tested):.0f}" * (ALPHA * len(tested) >= 1)
    return f"{sum(p < ALPHA for p in tested):,} of {len(tested):,} unit(s) (p < {ALPHA}{chance})"


def _history_cells(history: HistoryRegression | None) -> list[str]:
    return [number(history.r_squared, 2), p_text(history.p)] if history else ["-", "-"]


def _history_fields(history: HistoryRegression | None) -> dict[str, Cell]:
    fields = {f"history_{name}": getattr(history, name, None) for name in _HISTORY_COLUMNS}
    return fields | {
        f"weight_hz_{x}": weight for x, weight in (history.weights_hz if history else {}).items()
    }


def _response_fields(response: StimulusResponse) -> dict[str, Cell]:
    names = "trials", "evoked_hz", "spontaneous_hz", "response_hz", "response_sd_hz"
    fields = {name: getattr(response, name) for name in names} | {"response_p": response.p}
    fields |= {
        f"timing_{name}": getattr(response.timing, name, None) for name in ("correlation", "z", "p", "trials")
    }
    return fields | _history_fields(response.history)
