"""The `songbox` command. Each command imports what it needs when it runs, so that `--help` is quick."""

import atexit
import gc
import io
import logging
import os
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from songbox.cli import (
    align,
    discover,
    experiment,
    grammar,
    live,
    offline,
    records,
    relabel,
    report,
    review,
    rig,
    spikes,
    train,
)
from songbox.cli.terminal import WarningFormatter, echo, printable
from songbox.errors import SongboxError

COMMANDS: dict[str, list[Any]] = {
    "Try it": [live.demo],
    "Make a bird's model": [discover.discover, review.review, train.train, offline.evaluate],
    "Label and analyse recordings": [offline.label, offline.measure, grammar.grammar, report.report],
    "Set up a rig": [rig.devices, rig.init, rig.check, rig.keys],
    "Run a rig": [
        live.run,
        records.status,
        live.reload,
        live.stop,
        live.listen,
        records.export,
        records.backup,
        relabel.relabel,
    ],
    "Prepare an experiment": [experiment.rehearse, experiment.stimuli],
    "Analyse a neural recording": [align.align, spikes.spikes],
}


class _GroupedHelp(TyperGroup):
    """Typer's own help panels need rich, which is slow to import."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        for title, functions in COMMANDS.items():
            names = [function.__name__ for function in functions]
            rows = [(f"{name:8}", self.commands[name].get_short_help_str(200)) for name in names]
            with formatter.section(title):
                formatter.write_dl(rows)


app = typer.Typer(
    cls=_GroupedHelp,
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for functions in COMMANDS.values():
    for function in functions:
        app.command()(function)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        echo(f"songbox {version('songbox')}")
        raise typer.Exit


@app.callback(help="Label birdsong, live or from files.")
def _show_warnings(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(WarningFormatter())
    logging.basicConfig(handlers=[handler])


def main() -> None:
    # Python would spend 0.2 s at its exit in collecting the libraries' objects.
    atexit.register(gc.freeze)
    # numpy starts a thread for each core, and each would spin for 0.1 s before it first sleeps.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")
    # A terminal or a pipe may lack a label's letters. Python escapes them only on standard error.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app()
        return
    except (SongboxError, OSError) as error:
        sys.exit("\n".join(map(printable, f"songbox: {error}".split("\n"))))
    except MemoryError:
        pass  # Leaving the handler frees what the command held, which makes room for the message.
    command = printable(" ".join(sys.argv[1:]))[:200]
    sys.exit(f"songbox: there is not enough memory for `{command}`; give it less at a time, or more memory")
