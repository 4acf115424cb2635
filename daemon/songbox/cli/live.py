"""`songbox run`, `reload`, `stop`, `listen` and `demo`."""

import logging
import re
import time
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from songbox.cli.options import DEFAULT_CONFIG, ConfigArgument
from songbox.cli.terminal import echo
from songbox.errors import SongboxError


def run(config: Annotated[Path, Argument(metavar="CONFIG", help="See `songbox init`.")]) -> None:
    """Run the daemon: label every box live, until Ctrl-C, `songbox stop` or SIGTERM."""
    from logging.handlers import QueueHandler, QueueListener
    from queue import SimpleQueue

    from songbox.live.service import serve

    # The queue keeps a log on a slow disk from holding up the live loop.
    queue: SimpleQueue[logging.LogRecord] = SimpleQueue()
    logging.basicConfig(
        format="%(asctime)s %(levelname)s %(message)s",
        level=logging.INFO,
        handlers=[QueueHandler(queue)],
        force=True,
    )
    listener = QueueListener(queue, logging.StreamHandler())
    listener.start()
    try:
        serve(config)
    finally:
        listener.stop()


def reload(config: ConfigArgument = DEFAULT_CONFIG) -> None:
    """Have the running daemon read its config again. Exits with 1 if the config is refused."""
    from songbox.web.control import request_reload

    echo(*request_reload(config))


def stop(config: ConfigArgument = DEFAULT_CONFIG) -> None:
    """Stop the running daemon, and wait until it has closed its files."""
    from songbox.web.control import request_stop

    request_stop(config)
    echo("The daemon has stopped.")


def listen(
    endpoints: Annotated[
        list[str] | None,
        Argument(metavar="[ENDPOINT...]", help=f"By default, that of {DEFAULT_CONFIG} in this folder."),
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print every event as a line of JSON.")] = False,
    since: Annotated[
        str | None, Option(metavar="TIME", help="Start with what is stored from this local time on.")
    ] = None,
    secret_key: Annotated[
        Path | None, Option(metavar="FILE", help="Your .key_secret, for a daemon with keys.")
    ] = None,
    server_key: Annotated[Path | None, Option(metavar="FILE", help="That daemon's .key.")] = None,
) -> None:
    """Print the events of one or more daemons."""
    import json

    from songbox.client import subscribe

    endpoints = endpoints or [_local_endpoint(has_keys=bool(secret_key))]
    events = subscribe(*endpoints, since=since, secret_key=secret_key, server_key=server_key)
    echo(f"Waiting for events from {', '.join(endpoints)}; Ctrl-C stops.", err=True)
    printer = _EventPrinter()
    with suppress(KeyboardInterrupt):
        for event in events:
            if as_json:
                typer.echo(json.dumps(event))
            else:
                printer.show(event)


def demo(
    seconds: Annotated[float, Option(min=1, max=600, metavar="N", help="How long they sing.")] = 90,
) -> None:
    """Watch synthetic finches being labelled live. Needs no microphone."""
    from songbox.demo.run import demo_daemon

    echo("These birds are synthetic. Their song is played to the real daemon, in real time.")
    printer, grammars = _EventPrinter(), {}
    with demo_daemon(seconds) as daemon:
        for event in daemon.events():
            printer.show(event)
            if event["type"] == "bout":  # The address is repeated, as it scrolls away.
                typer.secho(f"Watch them at {daemon.url}", bold=True)
            if event["type"] == "grammar" and event["window"] == "recent":
                grammars[event["box"]] = event
    if daemon.process.returncode:
        raise SongboxError("the demo's daemon failed; its log is above")
    for box, grammar in sorted(grammars.items()):
        echo("", f"What followed each syllable in {box} (bouts: {grammar['bouts']}):")
        for label, following in sorted(grammar["transitions"].items()):
            echo(f"  {label} -> " + ", ".join(f"{to} x{count}" for to, count in sorted(following.items())))
    echo(
        "", "That song was synthetic. For a real bird, start with `songbox init` and docs/guides/new-bird.md."
    )


def _local_endpoint(has_keys: bool) -> str:
    """Where the daemon of this folder's config publishes, or the default if there is no config."""
    from songbox.config import load_config
    from songbox.events import DEFAULT_ENDPOINT

    if not DEFAULT_CONFIG.exists():
        return DEFAULT_ENDPOINT
    config = load_config(DEFAULT_CONFIG)
    if config.secret_key and not has_keys:
        raise SongboxError(f"{DEFAULT_CONFIG}: its daemon has keys; give --secret-key and --server-key")
    # A daemon can bind to these names, but a subscriber cannot connect to them.
    return re.sub(r"^tcp://(\*|0\.0\.0\.0|lo):", "tcp://127.0.0.1:", config.publish)


def _armed(status: dict[str, Any]) -> str:
    return {True: "armed", False: "not armed", None: ""}[status.get("armed")]


class _EventPrinter:
    """Prints a line for each event but early labels and the regular reports."""

    def __init__(self) -> None:
        self._states: dict[tuple[str, str], tuple[str, ...]] = {}

    def show(self, event: dict[str, Any]) -> None:
        match event["type"]:
            case "syllable":
                duration_ms = (event["offset_time"] - event["onset_time"]) * 1000
                when = event["onset_time"]
                text = f"{event['label']:<3} {duration_ms:4.0f} ms  confidence {event['confidence']:.2f}"
                text += "  masked" * event.get("masked", False)  # Older daemons lack this field.
            case "trigger" | "escape":
                pitch = f"  {event['pitch_hz']:.0f} Hz" if event["pitch_hz"] else ""
                when = event["decided_time"]
                text = f"{event['label']:<3} {event['target']}{pitch}  {event.get('outcome', '')}".rstrip()
            case "interruption":
                when, text = event["decided_time"], f"the sound of {event['target']} was cut short"
            case "threshold":
                hz = f"{event['threshold_hz']:.1f} Hz" if event["threshold_hz"] else "none"
                when, text = event["time"], f"{event['target']}  {hz}  {event['reason']}"
            case "presentation":
                when, seconds = event["onset_time"], event["offset_time"] - event["onset_time"]
                text = "{playlist} {number}  {stimulus}  {0:.2f} s  {outcome}".format(seconds, **event)
            case "bout":
                when, text = event["onset_time"], " ".join(event["labels"])
                text += "  (catch bout)" * (event.get("trial") == "catch")
            case "grammar" if event["complete"]:
                when = event["start_time"]
                text = f"hour of {event['bouts']} bouts and {sum(event['syllables'].values())} syllables"
            case "change":
                when = event["time"]
                text = "{context} -> {label}  from {old:.2f} to {new:.2f}".format(**event)
            case "status" if self._has_changed(event):
                parts = (event["state"], _armed(event), event["detail"], *event["alerts"].values())
                when, text = event["time"], "  ".join(filter(None, parts))
            case _:
                return
        clock = time.strftime("%H:%M:%S", time.localtime(when)) + f".{int(when % 1 * 1000):03}"
        echo(f"{clock}  {event['box']}  {event['bird']}  {event['type']:<8}  {text}")

    def _has_changed(self, status: dict[str, Any]) -> bool:
        if status["state"] == "gap":
            return True
        box = status["run"], status["box"]
        state = status["state"], _armed(status), status["detail"], *status["alerts"]
        previous, self._states[box] = self._states.get(box), state
        return state != previous
