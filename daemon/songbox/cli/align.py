"""`songbox align`: a neural recording's clock beside songbox's."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from songbox.cli.options import JsonOption, OverwriteOption, SinceOption, UntilOption
from songbox.cli.terminal import echo
from songbox.errors import SongboxError
from songbox.support.times import format_time, time_range

if TYPE_CHECKING:
    from songbox.analysis.align.alignment import PulseMap
    from songbox.analysis.align.tables import RowCounts

log = logging.getLogger(__name__)


def align(
    source: Annotated[Path, Argument(metavar="CONFIG", help="The config file, a state folder or a backup.")],
    neural: Annotated[
        Path,
        Argument(metavar="NEURAL", help="The pulses' times (a table, list or .npy), or a recording of them."),
    ],
    out: Annotated[Path | None, Option(metavar="DIR", help="Where the tables are written.")] = None,
    times: Annotated[
        list[Path] | None, Option(metavar="TABLE", help="Neural times to put on songbox's clock.")
    ] = None,
    rate: Annotated[
        float | None, Option(metavar="HZ", help="The sample rate, if NEURAL has samples.")
    ] = None,
    channels: Annotated[
        int | None, Option(min=1, max=100_000, metavar="N", help="How many channels a binary has.")
    ] = None,
    channel: Annotated[
        int | None, Option(min=1, metavar="N", help="The sync channel, or Open Ephys's line, from 1.")
    ] = None,
    bit: Annotated[
        int | None, Option(min=0, max=15, metavar="N", help="The sync line in a digital channel, from 0.")
    ] = None,
    zero: Annotated[
        float | None, Option(metavar="VALUE", help="The time or sample in NEURAL that counts as 0 s.")
    ] = None,
    box: Annotated[str | None, Option(metavar="NAME", help="Needed only if several boxes match.")] = None,
    since: SinceOption = None,
    until: UntilOption = None,
    max_error_ms: Annotated[
        float, Option(min=0.1, max=20, metavar="MS", help="Times that could be further off are left out.")
    ] = 0.1,
    overwrite: OverwriteOption = False,
    as_json: JsonOption = False,
) -> None:
    """Put presentations and syllables on a neural recording's clock, and its times on songbox's."""
    import json

    from songbox.analysis.align import alignment, tables

    if out and out.is_file():
        raise SongboxError(f"{out}: is a file; --out needs a folder")
    if times and not out:
        raise SongboxError("--times: needs --out, the folder for the new tables")
    stored = {out / f"{name}.csv": name for name in tables.STORED_TABLES} if out else {}
    given = {out / f"{path.stem}.songbox.csv": path for path in times or []} if out else {}
    if len(given) < len(times or []):
        raise SongboxError("--times: two tables have the same name; rename one")
    _check_outputs([*stored, *given], [neural, *given.values()], overwrite)
    start, end = time_range(since, until)
    found = alignment.align(
        source, neural, rate=rate, channels=channels, channel=channel, bit=bit, zero=zero, box=box,
        since=start, until=end, max_error_ms=max_error_ms,
    )  # fmt: skip
    loaded = {path: tables.read_neural_table(each, found) for path, each in given.items()}
    if out:
        out.mkdir(parents=True, exist_ok=True)
    counts = {
        path: tables.write_neural_table(found, each, given[path], path) for path, each in loaded.items()
    }
    counts |= {path: tables.write_stored_table(found, name, path) for path, name in stored.items()}
    pulses = {direction: _figures(each) for direction, each in found.maps.items()}
    if as_json:
        written = {path.name: each._asdict() for path, each in counts.items()}
        typer.echo(json.dumps({"box": found.box, "pulses": pulses, "tables": written}))
    else:
        for direction, figures in pulses.items():
            echo(*_describe(found.box, direction, figures))
        echo(
            *[f"{path}: {each.mapped:,} rows are mapped." for path, each in counts.items()]
            or ["--out DIR writes the tables."]
        )
    for path, each in counts.items():
        _warn_of_unmapped(path, each, "have empty cells" if path in given else "are left out")
    for path, name in stored.items():
        direction = "sent" if tables.STORED_TABLES[name].is_played else "received"
        if counts[path].mapped and direction not in found.maps:
            log.warning(
                "%s: the box %s no pulses, so all these times are shifted by any delay that its card does "
                "not state, which can be several ms",
                path, direction,
            )  # fmt: skip


def _check_outputs(outputs: list[Path], inputs: list[Path], overwrite: bool) -> None:
    for path in inputs:
        if not path.is_file():
            raise SongboxError(f"{path}: {'is a folder; give a file' if path.exists() else 'no such file'}")
    for path in filter(Path.exists, outputs):
        if any(map(path.samefile, inputs)):
            raise SongboxError(f"{path}: is one of the inputs, and would be replaced; choose another --out")
        if not overwrite:
            raise SongboxError(f"{path}: exists already; choose another --out, or give --overwrite")


def _figures(pulses: "PulseMap") -> dict[str, Any]:
    import numpy as np

    clocks = pulses.clocks
    own_s, neural_s = (float(np.diff(each)[clocks.is_joined].sum()) for each in (clocks.own, clocks.neural))
    ends = np.flatnonzero(~clocks.is_joined)
    return {
        "matched": len(clocks.own),
        "neural_pulses": pulses.neural_count,
        "start_time": float(pulses.times[0]),
        "end_time": float(pulses.times[-1]),
        "drift_ppm": 1e6 * (neural_s / own_s - 1),
        "scatter_ms": 1000 * float(clocks.residuals_s.std()),
        "stretches_s": clocks.neural[np.column_stack([[0, *(ends + 1)], [*ends, -1]])].tolist(),
    }


def _describe(box: str, direction: str, figures: dict[str, Any]) -> list[str]:
    stretches, drift_ppm = figures["stretches_s"], figures["drift_ppm"]
    start, end = format_time(figures["start_time"]), format_time(figures["end_time"])
    shown = ", ".join(f"{first:.3f} to {last:.3f}" for first, last in stretches[:8])
    more = f", and {len(stretches) - 8:,} more stretches" if len(stretches) > 8 else ""
    return [
        f"{figures['matched']:,} of the {figures['neural_pulses']:,} neural pulses match those that "
        f"box {box} {direction} from {start} to {end}.",
        f"The neural clock is {abs(drift_ppm):.1f} ppm {'faster' if drift_ppm > 0 else 'slower'}, and the "
        f"pulses scatter by {figures['scatter_ms']:.3f} ms.",
        f"These neural times can be mapped, in seconds: {shown}{more}.",
    ]


def _warn_of_unmapped(path: Path, counts: "RowCounts", fate: str) -> None:
    causes = {
        "in or near a gap": counts.near_gaps,
        "before the first or after the last matched pulse": counts.beyond_pulses,
        "played outside the box's stream, and so may be off by milliseconds": counts.inexact,
    }
    if total := sum(causes.values()):
        listed = "; ".join(f"{count:,} {cause}" for cause, count in causes.items() if count)
        log.warning("%s: %s of the rows cannot be mapped, and %s: %s", path, f"{total:,}", fate, listed)
