"""`songbox report`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from songbox.cli.options import BirdOption, ChannelOption, ProviderOption, SinceOption, UntilOption
from songbox.cli.terminal import PrintedBadInputs, echo, printable
from songbox.errors import SongboxError
from songbox.offline.receipts import check_output, record_output


def report(
    source: Annotated[
        Path,
        Argument(
            metavar="SOURCE", help="A config, a state folder, recordings, labels or a table of measures."
        ),
    ],
    out: Annotated[
        Path | None, Option(metavar="REPORT.html", help="Write the page with the figures.")
    ] = None,
    csv: Annotated[
        Path | None, Option(metavar="DIR", help="Write the figures' numbers to this folder.")
    ] = None,
    branch: Annotated[
        list[str] | None, Option(metavar="LABELS", help="Follow what comes after these, such as d or 'c d'.")
    ] = None,
    bird: BirdOption = None,
    since: SinceOption = None,
    until: UntilOption = None,
    model: Annotated[
        Path | None, Option("--model", metavar="MODEL", help="Label the recordings that have no label file.")
    ] = None,
    channel: ChannelOption = None,
    provider: ProviderOption = "auto",
) -> None:
    """Report on a bird's acoustics and learning over days."""
    from songbox.analysis.acoustic import summary
    from songbox.analysis.acoustic.analysis import analyse_acoustics
    from songbox.analysis.acoustic.numbers import CSV_TABLES
    from songbox.offline.report import read_measured_song
    from songbox.support.atomic import atomic_write
    from songbox.support.times import time_range

    check_output(out)
    csv_files = {csv / f"{name}.csv": table for name, table in CSV_TABLES.items()} if csv else {}
    if csv and csv.exists() and not csv.is_dir():
        raise SongboxError(f"{csv}: is not a folder; --csv writes several tables to one")
    for path in csv_files if csv and csv.exists() else [csv]:
        check_output(path)
    start, end = time_range(since, until)
    bad_inputs = PrintedBadInputs()
    song = read_measured_song(source, bird, start, end, model, channel, provider, bad_inputs)
    try:
        analysis = analyse_acoustics(song, branch or (), is_ranged=bool(since or until))
    except SongboxError as error:
        raise SongboxError(f"{source}: {error}") from error

    echo(*summary.headline(analysis), *analysis.notes)
    for each in analysis.learning:
        echo("", f"{each.renditions.target}: {summary.describe_target(each)}", *each.notes)
    if out:
        from songbox.analysis.report.acoustic import write_acoustic_report

        write_acoustic_report(out, analysis, printable(song.bird or source.resolve().stem))
        record_output(out)
    for file, table_of in csv_files.items():
        file.parent.mkdir(exist_ok=True)
        with atomic_write(file) as partial:
            partial.write_text(table_of(analysis).as_csv(), encoding="utf-8", newline="")
        record_output(file)
    if not (out or csv):
        echo("", "Add --out REPORT.html for the figures, or --csv DIR for their numbers.")
    bad_inputs.exit_if_any("left out")
