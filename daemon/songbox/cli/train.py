"""`songbox train`."""

import logging
import os
import time
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from songbox.cli.faults import Faults
from songbox.cli.offline import ChannelOption, ProviderOption
from songbox.cli.terminal import show_warnings
from songbox.errors import SongboxError
from songbox.song import Arrangement

if TYPE_CHECKING:
    from songbox.recordings.segments import Labelled

log = logging.getLogger(__name__)

DEFAULT_STEPS = 2400
POOR_ERROR = 0.1

SeedOption = Annotated[
    int, typer.Option(min=0, max=2**32, metavar="N", help="The same seed gives the same result.")
]
StepsOption = Annotated[int, typer.Option(min=100, max=10**6, metavar="N", help="How long to learn.")]


def train(
    folders: Annotated[
        list[Path], typer.Argument(metavar="DIR...", help="One bird's recordings, with their labels.")
    ],
    out: Annotated[Path, typer.Option(metavar="MODEL", help="The model file to write.")],
    seed: SeedOption = 0,
    steps: StepsOption = DEFAULT_STEPS,
    channel: ChannelOption = None,
    provider: ProviderOption = "auto",
    arrangement: Annotated[
        Arrangement, typer.Option(help="The others are published baselines: slower, and less accurate.")
    ] = "default",
) -> None:
    """Train a bird's model on labelled recordings."""
    from songbox.model import save_model
    from songbox.offline.report import print_score

    require_train_extra("torch")
    show_warnings()
    faults = Faults()
    recordings = _usable(folders, channel, faults)
    _prepare_out(out)
    if faults.count and out.exists():
        raise SongboxError(
            f"{out}: not replaced by a model that lacks the input(s) above; mend or remove them"
        )
    if faults.count:
        log.warning("training on the other %d recording(s), without the input(s) above", len(recordings))

    from songbox_training import train as training

    trained = training.train(recordings, steps, seed, provider, arrangement, Progress())
    _prepare_out(out)  # again, as a file may have been put there meanwhile
    save_model(trained.model, out)

    labels = trained.model.manifest.labels
    typer.echo("\nExamples: " + ", ".join(f"{label} ({trained.examples[label]})" for label in labels))
    if trained.validation:
        typer.echo("\nOn song that was held out of training until it was scored:")
        print_score(trained.validation)
        if (trained.validation.syllable_error or 0) > POOR_ERROR:
            typer.echo(
                "songbox: warning: this model errs far more than is usual; check the labels of the classes "
                "that it muddles, and label more song or raise --steps",
                err=True,
            )
    checked = {row.label for row in trained.validation.classes if row.count} if trained.validation else set()
    if unchecked := [label for label in labels if label not in checked]:
        typer.echo(f"Not scored, as no example was held out: {', '.join(unchecked)}")
    typer.echo(f"Wrote {typer.format_filename(out)} (model {trained.model.hash})")
    faults.exit_if_any(f"left out of the training of {out}")


def require_train_extra(*modules: str) -> None:
    if not all(map(find_spec, modules)):
        raise SongboxError("training needs the `train` extra: run `pip install '.[train]'` in the checkout")


def _usable(folders: list[Path], channel: int | None, faults: Faults) -> list["Labelled"]:
    from songbox.offline.dataset import file_doubts
    from songbox.offline.examine import examine_all
    from songbox.recordings.folders import find_labelled

    labelled = find_labelled(folders, channel, faults.report)
    _check_size(labelled)
    found = list(faults.sift(examine_all(labelled), len(labelled)))
    for doubt in file_doubts(found):
        log.warning("%s", doubt)
    if not found:
        raise SongboxError("no recording can be trained on")
    return [item.recording for item in found]


def _check_size(recordings: list["Labelled"]) -> None:
    """By the labels alone, before hours of audio are read."""
    from songbox.offline.dataset import obstacle
    from songbox.recordings.segments import read_reference
    from songbox.song import UNKNOWN

    labels, sung_s = set[str](), 0.0
    for recording in recordings:
        with suppress(SongboxError):  # reported when the recording is examined
            named = [segment for segment in read_reference(recording) if segment.label != UNKNOWN]
            labels.update(segment.label for segment in named)
            sung_s += sum(segment.offset_s - segment.onset_s for segment in named)
        if labels and (cause := obstacle(len(labels), sung_s)):
            raise SongboxError(f"{recordings[0].labels.parent}: {cause}")


def _prepare_out(out: Path) -> None:
    """Finds a fault now, not after the training."""
    from songbox.model import load_model

    if os.path.lexists(out):
        try:
            load_model(out)
        except SongboxError as error:
            raise SongboxError(f"{out}: exists and is not a model; give --out another file name") from error
    out.parent.mkdir(parents=True, exist_ok=True)
    if not os.access(out.parent, os.W_OK):
        raise SongboxError(f"{out.parent}: no permission to write the model here")


class Progress:
    """A line for each tenth of the work, which suits a log as well as a terminal."""

    def __init__(self) -> None:
        self._tenths = -1
        self._started = 0.0

    def __call__(self, device: str, done: float) -> None:
        if int(10 * done) <= self._tenths:
            return
        if self._tenths < 0:
            self._started = time.monotonic()
            typer.echo(f"Training on the {'GPU (cuda)' if device == 'cuda' else 'CPU'}", err=True)
        else:
            left_s = (time.monotonic() - self._started) * (1 - done) / done
            typer.echo(f"{done:5.0%}, {left_s:.0f} s left", err=True)
        self._tenths = int(10 * done)
