"""`songbox check DIR`."""

import logging
import statistics
from pathlib import Path

import typer
from rich import box
from rich.console import Console
from rich.table import Column, Table

from songbox.cli.terminal import PrintedBadInputs, echo, printable
from songbox.errors import SongboxError
from songbox.offline.dataset import Example, doubts, examples_of, obstacle, overview
from songbox.offline.examine import examine_all, unreadable
from songbox.recordings.folders import survey
from songbox.recordings.matching import some

log = logging.getLogger(__name__)

_MAX_ROWS = 250


def check_recordings(folders: list[Path], channel: int | None) -> None:
    bad_inputs = PrintedBadInputs()
    labelled, unlabelled = survey(folders, channel, bad_inputs.report)
    found = list(bad_inputs.skip(examine_all(labelled), len(labelled)))
    for error in unreadable(unlabelled, channel):
        bad_inputs.report(error)
    examples = examples_of(found)
    if found:
        for name, text in overview(found):
            typer.echo(f"{name:<11} {text}")
    if examples:
        _print_classes(examples)

    if unlabelled:
        log.warning("%d recording(s) have no labels: %s", len(unlabelled), some(unlabelled))
    for doubt in doubts(found, examples):
        log.warning("%s", doubt)
    if cause := obstacle(
        len(examples), sum(example.length_s for own in examples.values() for example in own)
    ):
        cause = (
            cause
            if found or bad_inputs.count
            else "no recording has labels; `songbox discover` can draft them"
        )
        raise SongboxError(f"{some(folders)}: cannot be trained on: {cause}")
    bad_inputs.exit_if_any("cannot be used")
    echo(f"{some(folders)}: ready for `songbox train`.")


def _print_classes(examples: dict[str, list[Example]]) -> None:
    names = ("Count", "Recordings", "Shortest ms", "Median ms", "Longest ms")
    table = Table(
        Column("Label", overflow="fold"),
        *(Column(name, justify="right") for name in names),
        box=box.SIMPLE_HEAD,
    )
    for label, own in list(examples.items())[:_MAX_ROWS]:
        lengths_ms = [1e3 * example.length_s for example in own]
        table.add_row(
            printable(label),
            str(len(own)),
            str(len({example.audio for example in own})),
            *(f"{figure(lengths_ms):.0f}" for figure in (min, statistics.median, max)),
        )
    Console(markup=False, emoji=False, highlight=False).print(table)
