"""`songbox status`, `export` and `backup`: what a daemon is doing, and what it has stored."""

import logging
import sys
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Argument, Option

from songbox.cli import nwb as nwb_options
from songbox.cli.options import (
    DEFAULT_CONFIG,
    ConfigArgument,
    JsonOption,
    OverwriteOption,
    SinceOption,
    UntilOption,
)
from songbox.cli.terminal import echo, printable
from songbox.errors import SongboxError
from songbox.support.times import format_time, time_range

log = logging.getLogger(__name__)

HEADINGS = ("box", "bird", "state", "level", "bouts today", "last song", "confidence", "?", "alerts")
Rows = Literal[
    "syllables",
    "sounds",
    "bouts",
    "hours",
    "statuses",
    "changes",
    "triggers",
    "renditions",
    "thresholds",
    "presentations",
    "pulses",
    "losses",
]


def export(
    config: ConfigArgument = DEFAULT_CONFIG,
    what: Annotated[Rows, Option(help="What each row is.")] = "syllables",
    bird: Annotated[str | None, Option(metavar="NAME", help="By default, every bird.")] = None,
    since: SinceOption = None,
    until: UntilOption = None,
    labels: Annotated[
        str, Option(metavar="WHICH", help="After `relabel`: present, live, or the start of a model's hash.")
    ] = "present",
    nwb: Annotated[
        Path | None, Option(metavar="FILE.nwb", help="Write all of one bird's records to an NWB file.")
    ] = None,
    audio: nwb_options.AudioOption = False,
    species: nwb_options.SpeciesOption = None,
    sex: nwb_options.SexOption = None,
    age: nwb_options.AgeOption = None,
    date_of_birth: nwb_options.BirthOption = None,
    experimenter: nwb_options.ExperimenterOption = None,
    lab: nwb_options.TextOption = None,
    institution: nwb_options.TextOption = None,
    description: nwb_options.TextOption = None,
    overwrite: OverwriteOption = False,
) -> None:
    """Print stored syllables, bouts, trials or losses as CSV, or write NWB. The labels are the model's."""
    from songbox.store.database import export as csv
    from songbox.store.database.damage import damage_notice
    from songbox.store.database.records import database_path

    start, end = time_range(since, until)
    path = database_path(config)
    subject, texts = (species, sex, age, date_of_birth), (lab, institution, description)
    if nwb:
        from songbox.offline.nwb.run import NwbJob

        if bird is None or (what, labels) != ("syllables", "present"):
            raise SongboxError(
                "--nwb writes all the records of one bird; give --bird, and no --what or --labels"
            )
        job = NwbJob(path, bird, nwb, start, end, audio, overwrite)
        nwb_options.write_nwb(job, *subject, experimenter or [], texts)
    elif any([audio, overwrite, experimenter, *subject, *texts]):
        raise SongboxError("--audio, --overwrite and the details of the bird and the lab are only for --nwb")
    else:
        with open(sys.stdout.fileno(), "w", encoding="utf-8", newline="", closefd=False) as out:
            if not csv.export(path, what, bird, start, end, out, labels) and what != "losses":
                log.warning("no %s in that time", what)
    if notice := damage_notice(path):
        log.warning("%s", notice)


def backup(
    config: Annotated[Path, Argument(metavar="CONFIG", help="The config file.")],
    folder: Annotated[Path, Argument(metavar="DIR", help="A new folder, or that of an earlier backup.")],
    no_song: Annotated[bool, Option("--no-song", help="Leave out the recordings.")] = False,
) -> None:
    """Copy the database, the models and the song, even while the daemon runs."""
    from songbox.store.backup import back_up
    from songbox.store.database.records import database_path

    copied = back_up(database_path(config), folder, with_song=not no_song)
    song = "The song was left out." if no_song else f"New or changed files of song: {copied.song_files:,}."
    echo(
        f"{folder} has the database, with {copied.syllables:,} syllables. New models: {copied.models}. {song}"
    )


def status(config: ConfigArgument = DEFAULT_CONFIG, as_json: JsonOption = False) -> None:
    """Show how every box of the running daemon is. Exits with 1 if anything needs a person."""
    import http.client
    import json
    from contextlib import closing

    from songbox.config import load_config

    loaded = load_config(config)
    address = loaded.http.replace("0.0.0.0:", "127.0.0.1:")
    try:
        with closing(http.client.HTTPConnection(address, timeout=10)) as connection:
            connection.request("GET", "/status")
            overview = json.load(connection.getresponse())
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise SongboxError(f"{config}: no daemon answers at {address} ({error}); is it running?") from error

    boxes = overview["boxes"]
    notes = [f"box {box['box']}: {message}" for box in boxes for message in box["alerts"].values()]
    notes += overview["problems"]
    if as_json:
        typer.echo(json.dumps(overview))
    else:
        rows = [HEADINGS, *([printable(cell) for cell in _cells(box)] for box in boxes)]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        for row in rows:
            echo("  ".join(map(str.ljust, row, widths)).rstrip())
        echo("", *notes or ["All is well."])
        for box in boxes:
            for target in box.get("targets", ()):
                if target["message"]:
                    echo(f"box {box['box']}: target {target['name']}: {target['message']}")
            if change := box["last_change"]:
                echo(f"box {box['box']}: {format_time(change['time'])}: {change['message']}")
        for box in boxes:
            for playlist in box.get("playlists", ()):
                text = "playlist {name}: {state}; {done} of {total} done".format(**playlist)
                echo(f"box {box['box']}: {text}; {playlist['seconds_today'] / 60:.1f} min of sound today")
        echo(f"The room: {_room_address(address, Path(loaded.state_dir))}")
    raise typer.Exit(bool(notes))


def _room_address(address: str, state_dir: Path) -> str:
    from songbox.web.tokens import FILE_NAME, is_private, read_token, with_token

    if not (token := read_token(state_dir)):
        return f"its address needs the token in {state_dir / FILE_NAME}, which this account cannot read"
    if not is_private(sys.stdout):
        return (
            "its address is a secret, and other accounts can read this output; "
            "run `songbox status` in a terminal, without redirecting its output"
        )
    return with_token(f"http://{address}/", token)


def _cells(box: dict[str, Any]) -> list[str]:
    def number(key: str, form: str) -> str:
        return "-" if box[key] is None else form.format(box[key])

    last_song = box["last_song_time"] and format_time(box["last_song_time"])
    state = [box["state"], *["lights off"] * (box["lights"] == "off"), *["no model"] * (not box["model"])]
    state += ["armed"] * bool(box.get("armed"))
    if delay_s := box.get("output_delay_s"):
        state.append(f"output delay {1000 * delay_s:.0f} ms")
    alerts = [
        f"sounds like {box['sounds_like']}" if name == "wrong_bird" else name.replace("_", " ")
        for name in box["alerts"]
    ]
    return [
        box["box"],
        box["bird"],
        ", ".join(state),
        number("level_dbfs", "{:.0f} dB"),
        str(box["bouts_today"]) if box["model"] or box["bouts_today"] else "-",
        last_song or "-",
        number("confidence", "{:.2f}"),
        number("unknown_share", "{:.0%}"),
        ", ".join(alerts) or "-",
    ]
