"""`songbox status` and `export`: what the daemon knows."""

import enum
import math
import sys
import time
from pathlib import Path
from typing import Annotated, Any

import typer

from songbox.cli.rig import DEFAULT_CONFIG, ConfigArgument
from songbox.cli.terminal import printable
from songbox.errors import SongboxError

HEADINGS = ("box", "bird", "state", "level", "bouts today", "last song", "confidence", "?", "alerts")


class Rows(enum.StrEnum):
    syllables = enum.auto()
    bouts = enum.auto()
    hours = enum.auto()
    statuses = enum.auto()
    changes = enum.auto()
    triggers = enum.auto()
    renditions = enum.auto()


def export(
    config: ConfigArgument = DEFAULT_CONFIG,
    what: Annotated[Rows, typer.Option(help="A row for each of these.")] = Rows.syllables,
    bird: Annotated[str | None, typer.Option(metavar="NAME", help="By default, every bird.")] = None,
    since: Annotated[
        str | None,
        typer.Option("--since", "--from", metavar="TIME", help="A local time, such as '2026-03-28 14:30'."),
    ] = None,
    until: Annotated[
        str | None,
        typer.Option(
            "--until", "--to", metavar="TIME", help="The end. A date alone includes that whole day."
        ),
    ] = None,
) -> None:
    """Print stored syllables, bouts, triggers or hours as CSV. Their labels are the model's."""
    from songbox.config import load_config
    from songbox.store.database import export as csv
    from songbox.store.database.damage import damage_notice
    from songbox.store.database.records import FILE_NAME
    from songbox.support.times import parse_time

    start = -math.inf if since is None else parse_time(since)
    end = math.inf if until is None else parse_time(until, end_of_day=True)
    if start >= end:
        raise SongboxError(f"--since {since!r} is not before --until {until!r}; swap them")
    path = Path(load_config(config).state_dir, FILE_NAME)
    with open(sys.stdout.fileno(), "w", encoding="utf-8", newline="", closefd=False) as out:
        count = csv.export(path, what.value, bird, start, end, out)
    if notice := damage_notice(path):
        typer.echo(printable(f"songbox: warning: {notice}"), err=True)
    if not count:
        typer.echo(f"songbox: warning: no {what.value} in that time", err=True)


def status(
    config: ConfigArgument = DEFAULT_CONFIG,
    as_json: Annotated[bool, typer.Option("--json", help="Print it as JSON.")] = False,
) -> None:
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
            typer.echo("  ".join(map(str.ljust, row, widths)).rstrip())
        typer.echo("\n" + "\n".join(map(printable, notes or ["All is well."])))
        for box in boxes:
            if change := box["last_change"]:
                typer.echo(printable(f"box {box['box']}: {_minute(change['time'])}: {change['message']}"))
        typer.echo(printable(f"The room: {_room_address(address, Path(loaded.state_dir))}"))
    raise typer.Exit(bool(notes))


def _room_address(address: str, state_dir: Path) -> str:
    from songbox.web.tokens import FILE_NAME, is_private, read_token, with_token

    if not (token := read_token(state_dir)):
        return f"its address needs the token in {state_dir / FILE_NAME}, which this account cannot read"
    if not is_private(sys.stdout):
        return "its address is a secret, and other accounts can read this output; ask in a terminal"
    return with_token(f"http://{address}/", token)


def _minute(unix_s: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(unix_s))


def _cells(box: dict[str, Any]) -> list[str]:
    def shown(key: str, form: str) -> str:
        return "-" if box[key] is None else form.format(box[key])

    last_song = box["last_song_time"] and _minute(box["last_song_time"])
    state = [box["state"], *["lights off"] * (box["lights"] == "off"), *["no model"] * (not box["model"])]
    state += ["armed"] * bool(box.get("armed"))
    alerts = [
        f"sounds like {box['sounds_like']}" if name == "wrong_bird" else name.replace("_", " ")
        for name in box["alerts"]
    ]
    return [
        box["box"],
        box["bird"],
        ", ".join(state),
        shown("level_dbfs", "{:.0f} dB"),
        str(box["bouts_today"]) if box["model"] or box["bouts_today"] else "-",
        last_song or "-",
        shown("confidence", "{:.2f}"),
        shown("unknown_share", "{:.0%}"),
        ", ".join(alerts) or "-",
    ]
