"""The `songbox` command. Each command imports what it needs when it runs, so that `--help` is quick."""

import sys

import typer

from songbox.cli import discover, experiment, grammar, live, offline, records, review, rig, train
from songbox.cli.terminal import escape_what_cannot_be_encoded, printable
from songbox.errors import SongboxError

app = typer.Typer(
    help="Label birdsong, live or from files.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for command in (
    live.demo,
    discover.discover,
    review.review,
    train.train,
    offline.label,
    offline.evaluate,
    grammar.grammar,
    rig.devices,
    rig.init,
    rig.check,
    live.run,
    live.listen,
    records.status,
    records.export,
    experiment.rehearse,
    experiment.stimuli,
    rig.keys,
):
    app.command()(command)


def main() -> None:
    escape_what_cannot_be_encoded()
    try:
        app()
        return
    except (SongboxError, OSError) as error:
        sys.exit("\n".join(map(printable, f"songbox: {error}".split("\n"))))
    except MemoryError:
        pass  # leaving the handler frees what the command held, so that there is room for the message
    command = printable(" ".join(sys.argv[1:]))[:200]
    sys.exit(f"songbox: there is not enough memory for `{command}`; give it less at a time, or more memory")
