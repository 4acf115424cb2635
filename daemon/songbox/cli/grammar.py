"""`songbox grammar`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from songbox.cli.options import BirdOption, JsonOption, SinceOption, UntilOption
from songbox.cli.terminal import echo, print_json, print_table, printable
from songbox.errors import SongboxError
from songbox.offline.receipts import check_output, record_output

MAX_TERMINAL_ROWS = 20


def grammar(
    source: Annotated[
        Path, Argument(metavar="SOURCE", help="A label file, a folder of them, a config or a state folder.")
    ],
    as_json: JsonOption = False,
    out: Annotated[Path | None, Option(metavar="REPORT.html", help="Write a report with figures.")] = None,
    traces: Annotated[Path | None, Option(metavar="FILE.csv", help="Write the history traces.")] = None,
    bird: BirdOption = None,
    since: SinceOption = None,
    until: UntilOption = None,
    baseline_days: Annotated[
        int, Option(min=1, metavar="N", help="The baseline is the first N days with song.")
    ] = 2,
    baseline: Annotated[
        Path | None, Option(metavar="FILE.json", help="Take the baseline from an earlier --json instead.")
    ] = None,
    seed: Annotated[int, Option(min=0, metavar="N", help="Seeds the folds and the network.")] = 0,
) -> None:
    """Analyse the grammar of a bird's song."""
    from msgspec.structs import asdict

    from songbox.analysis import analyse, read_songs, write_traces
    from songbox.analysis.sources import read_bird, read_heard, read_notes
    from songbox.analysis.summary import headline, tables
    from songbox.grammar.baseline import read_baseline
    from songbox.support.times import parse_time

    check_output(out)
    check_output(traces)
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
        print_json({"bird": bird, **asdict(analysis)})
    else:
        echo(*headline(analysis), *analysis.notes)
        for title, header, rows in tables(analysis).values():
            if rows:
                echo("", title)
                print_table(header, rows[:MAX_TERMINAL_ROWS])
            if len(rows) > MAX_TERMINAL_ROWS:
                echo(f"and {len(rows) - MAX_TERMINAL_ROWS} more in --json and --out")
    if out:
        from songbox.analysis.report import write_report

        write_report(out, analysis, printable(bird or source.resolve().stem))
        record_output(out)
    if traces:
        if not analysis.history_network:
            raise SongboxError(f"{traces}: not written, as there are too few songs to choose a time constant")
        write_traces(traces, songs, analysis.history_network.tau_s)
        record_output(traces)
