"""`songbox spikes`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from songbox.cli.options import JsonOption, SeedOption
from songbox.cli.terminal import echo, print_json, print_table, printable
from songbox.errors import SongboxError
from songbox.offline.receipts import check_output, record_output

MAX_TERMINAL_ROWS = 40


def spikes(
    sounds: Annotated[
        Path,
        Argument(
            metavar="PRESENTATIONS",
            help="A table of stimulus,onset_s. For song that the bird sang, one of onset_s,offset_s,label.",
        ),
    ],
    source: Annotated[
        Path,
        Argument(metavar="SPIKES", help="A table of unit,time_s, a Kilosort or Phy folder, or an NWB file."),
    ],
    stimuli: Annotated[
        Path | None, Option(metavar="DIR", help="The folder of the files that were played.")
    ] = None,
    as_json: JsonOption = False,
    out: Annotated[Path | None, Option(metavar="REPORT.html", help="Write a report with rasters.")] = None,
    csv: Annotated[Path | None, Option(metavar="FILE.csv", help="Write the numbers as a table.")] = None,
    reference: Annotated[
        str | None, Option(metavar="STIMULUS", help="Compare the others with this one, instead of `forward`.")
    ] = None,
    tau_ms: Annotated[
        int, Option(min=10, max=10_000, metavar="MS", help="The time constant of the history traces.")
    ] = 200,
    seed: SeedOption = 0,
) -> None:
    """Analyse neurons' responses to played or sung song."""
    from songbox.analysis.spikes import summary
    from songbox.analysis.spikes.heard import PlaybackAnalysis, analyse_heard
    from songbox.analysis.spikes.presentations import holds_presentations, read_presentations
    from songbox.analysis.spikes.sung import SingingAnalysis, analyse_sung, read_sung
    from songbox.analysis.spikes.units import read_units
    from songbox.support.atomic import atomic_write

    if sounds.is_dir():
        raise SongboxError(f"{sounds}: is a folder; give a table of presentations or of syllables first")
    check_output(out)
    check_output(csv)
    if out and csv and out.resolve() == csv.resolve():
        raise SongboxError(f"{out}: is given to both --out and --csv; give each its own file")
    result: PlaybackAnalysis | SingingAnalysis
    if holds_presentations(sounds, expected=stimuli is not None):
        if stimuli is None:
            raise SongboxError(f"{sounds}: lists presentations, so give their files' folder as --stimuli DIR")
        presentations = read_presentations(sounds, stimuli)
        units, noise_units = read_units(source)
        result = analyse_heard(presentations, source, units, reference, tau_ms / 1000, seed)
        fields = {"presentations": result.analysed, "references": result.references}
    else:
        if reference:
            raise SongboxError(f"{sounds}: lists syllables that were sung, so --reference does not apply")
        singing = read_sung(sounds)
        units, noise_units = read_units(source)
        result = analyse_sung(singing, source, units, tau_ms / 1000, seed)
        fields = {"songs": result.analysed}
    headline = summary.headline(result, noise_units)
    # The files come first, so that `| head` cannot cost them.
    if csv:
        with atomic_write(csv) as partial:
            partial.write_text(summary.data_table(result).as_csv(), encoding="utf-8", newline="")
        record_output(csv)
    if out:
        from songbox.analysis.spikes.report import write_report

        write_report(out, result, units, printable(source.resolve().name), headline)
        record_output(out)
    if as_json:
        fields |= {"left_out": result.left_out, "noise_units": noise_units, "tau_s": result.tau_s}
        print_json(fields | {"notes": result.notes, "units": result.units})
    else:
        title, header, rows = summary.unit_table(result, is_narrow=True)
        echo(*headline, *result.notes, "", f"{title}.")
        print_table(header, rows[:MAX_TERMINAL_ROWS], slice(1, None))
        if len(rows) > MAX_TERMINAL_ROWS:
            echo(f"and {len(rows) - MAX_TERMINAL_ROWS} more in --json, --csv and --out")
