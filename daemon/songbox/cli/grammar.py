"""`songbox grammar`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from songbox.cli.options import (
    JsonOption,
    SinceOption,
    UntilOption,
)
from songbox.cli.overwriting import check_output, is_report, is_table
from songbox.cli.terminal import printable
from songbox.errors import SongboxError

if TYPE_CHECKING:
    from songbox.analysis import Analysis

MAX_TERMINAL_ROWS = 20


def grammar(
    source: Annotated[
        Path,
        Argument(
            metavar="SOURCE",
            help="A label file, a folder of them, or the daemon's config or state folder.",
        ),
    ],
    as_json: JsonOption = False,
    out: Annotated[Path | None, Option(metavar="REPORT.html", help="Write a report with figures.")] = None,
    traces: Annotated[Path | None, Option(metavar="FILE.csv", help="Write the history traces.")] = None,
    bird: Annotated[str | None, Option(metavar="NAME", help="Which bird of the daemon's state.")] = None,
    since: SinceOption = None,
    until: UntilOption = None,
    baseline_days: Annotated[
        int, Option(min=1, metavar="N", help="The baseline is the first N days with song.")
    ] = 2,
    baseline: Annotated[
        Path | None, Option(metavar="FILE.json", help="Or take it from an earlier --json.")
    ] = None,
    seed: Annotated[int, Option(min=0, metavar="N", help="Seeds the folds and the network.")] = 0,
) -> None:
    """Analyse the grammar of a bird's song."""
    import msgspec

    from songbox.analysis import analyse, read_songs, write_traces
    from songbox.analysis.sources import read_bird, read_heard, read_notes
    from songbox.analysis.traces import are_trace_columns
    from songbox.grammar.baseline import read_baseline
    from songbox.support.times import parse_time

    check_output(out, is_report)
    check_output(traces, is_table(are_trace_columns))
    if out and traces and out.resolve() == traces.resolve():
        raise SongboxError(f"{out}: is given to both --out and --traces; give each its own file")
    bird = read_bird(source, bird)
    usual = read_baseline(baseline, bird) if baseline else baseline_days
    start = None if since is None else parse_time(since)
    end = None if until is None else parse_time(until, end_of_day=True)
    songs, heard_s = read_songs(source, bird, start, end), read_heard(source, bird, start, end)
    try:
        analysis = analyse(songs, usual, seed, heard_s)
    except SongboxError as error:
        raise SongboxError(f"{source}: {error}") from error
    analysis.notes += read_notes(source, bird, start, end)
    if as_json:
        typer.echo(msgspec.json.encode({"bird": bird, **msgspec.structs.asdict(analysis)}))
    else:
        _print_summary(analysis)
    if out:
        from songbox.analysis.report import write_report

        write_report(out, analysis, printable(bird or source.resolve().stem))
    if traces:
        if not analysis.history_network:
            raise SongboxError(f"{traces}: not written, as there are too few songs to choose a time constant")
        write_traces(traces, songs, analysis.history_network.tau_s)


def _print_summary(analysis: "Analysis") -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    from songbox.analysis.summary import headline, tables

    console = Console(markup=False, emoji=False, highlight=False)
    for line in headline(analysis) + analysis.notes:
        console.print(printable(line), soft_wrap=True)
    for title, header, rows in tables(analysis).values():
        if rows:
            columns = (Column(name, overflow="fold") for name in header)
            table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
            for row in rows[:MAX_TERMINAL_ROWS]:
                table.add_row(*map(printable, row))
            console.print(f"\n{title}", style="bold")
            console.print(table)
            if len(rows) > MAX_TERMINAL_ROWS:
                console.print(f"and {len(rows) - MAX_TERMINAL_ROWS} more in --json and --out")
