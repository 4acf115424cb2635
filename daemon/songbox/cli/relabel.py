"""`songbox relabel`."""

import logging
from typing import TYPE_CHECKING, Annotated

from typer import Option

from songbox.cli.options import DEFAULT_CONFIG, ConfigArgument
from songbox.cli.terminal import PrintedBadInputs, echo
from songbox.support.times import format_time

if TYPE_CHECKING:
    from songbox.offline.relabel.run import Outcome

log = logging.getLogger(__name__)


def relabel(
    config: ConfigArgument = DEFAULT_CONFIG,
    bird: Annotated[
        str | None, Option(metavar="NAME", help="Only this bird. The default is every bird that has a model.")
    ] = None,
) -> None:
    """Label saved song again with each bird's present model, in the database."""
    from songbox.support.jobs import lower_priority

    lower_priority()  # The daemon may need the cores.
    from songbox.offline.relabel import run

    bad_inputs = PrintedBadInputs()
    if bird is not None:
        _print_outcome(bird, run.relabel(config, bird, bad_inputs))
    else:
        for each in run.birds_with_models(config):
            with bad_inputs.catch():
                _print_outcome(each, run.relabel(config, each, bad_inputs))
    bad_inputs.exit_if_any("not relabelled")


def _print_outcome(bird: str, done: "Outcome") -> None:
    if done.labelled or not done.restored:
        echo(f"Labelled {done.labelled:,} recording(s) of {bird} with the model {done.model}.")
    if done.restored:
        echo(f"Put back the labels of the model {done.model} in {done.restored:,} recording(s) of {bird}.")
    if done.other_bouts:
        echo(f"{done.other_bouts:,} bout(s) keep another model's labels, as no whole recording holds them.")
    if done.waiting:
        echo(f"{done.waiting:,} recording(s) are left out, as the database does not cover their time.")
    if baseline := done.baseline:
        echo(f"The baseline is from {format_time(baseline.start_time)} to {format_time(baseline.end_time)}.")
    for change in done.changes:
        echo(f"{format_time(change.time)}: {change.message}")
    for change in done.withdrawn:
        echo(f"{format_time(change.time)}: withdrawn, as the new labels do not show that {change.message}")
    for box in done.boxes_to_reload:
        log.warning("box %s is still using another model; reload the daemon, and relabel again", box)
