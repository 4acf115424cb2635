"""`songbox rehearse` and `stimuli`: getting ready for an experiment."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from songbox.cli.options import DEFAULT_CONFIG, ChannelOption, JsonOption, OverwriteOption
from songbox.cli.terminal import PrintedBadInputs, echo, print_json
from songbox.offline.receipts import check_output, record_output

Span = tuple[float, float] | None


def rehearse(
    source: Annotated[
        Path, Argument(metavar="[CONFIG|MODEL]", help="A config with targets, or a model with --pattern.")
    ] = DEFAULT_CONFIG,
    paths: Annotated[
        list[Path] | None, Argument(metavar="[PATH...]", help="Recordings or folders; by default saved song.")
    ] = None,
    box: Annotated[str | None, Option(metavar="NAME", help="By default, every box with targets.")] = None,
    target: Annotated[str | None, Option(metavar="NAME", help="By default, all the box's targets.")] = None,
    day: Annotated[str | None, Option(metavar="DATE", help="Of saved song; by default yesterday.")] = None,
    pattern: Annotated[str | None, Option(metavar="LABELS", help="Try this pattern, such as 'd e'.")] = None,
    pitch_window_ms: Annotated[Span, Option(metavar="START END", help="After the onset.")] = None,
    pitch_range_hz: Annotated[Span, Option(metavar="LOW HIGH", help="Where to seek the pitch.")] = None,
    pitch_above_hz: Annotated[float | None, Option(metavar="HZ", help="Try this threshold.")] = None,
    pitch_below_hz: Annotated[float | None, Option(metavar="HZ", help="Try this threshold.")] = None,
    shift: Annotated[Literal["up", "down"] | None, Option(help="Try a threshold that follows.")] = None,
    trigger_share: Annotated[
        float | None, Option(metavar="SHARE", help="With --shift; by default 0.7.")
    ] = None,
    refractory_ms: Annotated[float | None, Option(metavar="MS", help="Try this refractory time.")] = None,
    channel: ChannelOption = None,
    as_json: JsonOption = False,
    out: Annotated[
        Path | None,
        Option(metavar="FILE.html|FILE.csv", help="Draw the targets, or write a row for each syllable."),
    ] = None,
) -> None:
    """Try targets on recordings, playing nothing. Reports hits, misses, false triggers, timing and pitch."""
    from songbox.offline.rehearsal.contours import trace_contours
    from songbox.offline.rehearsal.options import plan_rehearsals
    from songbox.offline.rehearsal.report import describe
    from songbox.offline.rehearsal.summary import summarise, write_cases

    check_output(out)
    keys = {
        "pattern": pattern,
        "pitch_window_ms": pitch_window_ms,
        "pitch_range_hz": pitch_range_hz,
        "pitch_above_hz": pitch_above_hz,
        "pitch_below_hz": pitch_below_hz,
        "shift": shift,
        "trigger_share": trigger_share,
        "refractory_ms": refractory_ms,
    }
    given = {key: value for key, value in keys.items() if value is not None}
    bad_inputs = PrintedBadInputs()
    rehearsals = plan_rehearsals(source, paths or [], box, target, day, given, bad_inputs)
    for rehearsal in rehearsals:
        rehearsal.run(channel, bad_inputs)
    targets = [(each, loaded.target) for each in rehearsals if each.recordings for loaded in each.targets]
    contours = [trace_contours(*target) for target in targets]
    results = [summarise(*target, own) for target, own in zip(targets, contours, strict=True)]
    if as_json and results:
        print_json(results)
    elif results:
        echo(*[line for summary in results for line in ("", *describe(summary))][1:])
        if not out and any(contours):
            echo("", "Add --out FILE.html to see the spectrogram and the pitch contours.")
    if out and results:
        if out.suffix.lower() in (".html", ".htm"):
            from songbox.offline.rehearsal.page import write_rehearsal

            write_rehearsal(out, list(zip(results, contours, strict=True)))
        else:
            write_cases(out, rehearsals)
        record_output(out)
    bad_inputs.exit_if_any("left out of the rehearsal")


def stimuli(
    recording: Annotated[Path, Argument(metavar="RECORDING", help="With its label file beside it.")],
    out: Annotated[Path, Option(metavar="DIR", help="The folder for the stimuli.")],
    song: Annotated[int | None, Option(min=1, metavar="N", help="Take only the Nth bout.")] = None,
    channel: ChannelOption = None,
    overwrite: OverwriteOption = False,
) -> None:
    """Write four playback stimuli from a labelled song.

    They are the song forward, with each syllable reversed, in reversed order, and with both.
    """
    from songbox.offline.stimuli import write_stimuli

    for path in write_stimuli(recording, out, song, channel, overwrite):
        echo(f"Wrote {path}")
