"""`songbox discover` and `train`: the commands that need torch."""

import logging
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from songbox.cli.options import ChannelOption, OverwriteOption, ProviderOption
from songbox.cli.terminal import PrintedBadInputs, TrainingProgress, echo
from songbox.errors import SongboxError
from songbox.offline import TRAINING_STEPS

log = logging.getLogger(__name__)

DISCOVERY_STEPS = 1200

# This repeats `song.Arrangement`, whose module would make `--help` load NumPy.
Arrangement = Literal["default", "thresholds", "narrow", "wide"]
SeedOption = Annotated[
    int, Option(min=0, max=2**32, metavar="N", help="The same seed gives the same result.")
]
StepsOption = Annotated[int, Option(min=100, max=10**6, metavar="N", help="How long to learn.")]


def train(
    folders: Annotated[
        list[Path], Argument(metavar="DIR...", help="One bird's recordings, with their labels.")
    ],
    out: Annotated[Path, Option(metavar="MODEL", help="The model file to write.")],
    seed: SeedOption = 0,
    steps: StepsOption = TRAINING_STEPS,
    channel: ChannelOption = None,
    provider: ProviderOption = "auto",
    arrangement: Annotated[
        Arrangement, Option(help="The others are published baselines, which are slower and less accurate.")
    ] = "default",
) -> None:
    """Train a bird's model on labelled recordings."""
    from songbox.cli.score import print_score
    from songbox.offline.train import train_and_save, warn_of_poor_score

    bad_inputs = PrintedBadInputs()
    model, examples, validation = train_and_save(
        folders, out, seed, steps, channel, provider, arrangement, bad_inputs, TrainingProgress()
    )
    labels = model.manifest.labels
    echo("", "Examples: " + ", ".join(f"{label} ({examples[label]})" for label in labels))
    if validation:
        echo("", "On song that was held out of training until it was scored:")
        print_score(validation)
    warn_of_poor_score(validation)
    scored = {row.label for row in validation.classes if row.count} if validation else set()
    if unscored := [label for label in labels if label not in scored]:
        echo(f"Not scored, as no example was held out: {', '.join(unscored)}")
    echo(f"Wrote {out} (model {model.hash})")
    bad_inputs.exit_if_any(f"left out of the training of {out}")


def discover(
    paths: Annotated[
        list[Path], Argument(metavar="DIR...", help="One bird's recordings. Labels are ignored.")
    ],
    out: Annotated[
        Path, Option(metavar="DIR", help="The folder for the labels, and links to the recordings.")
    ],
    seed: SeedOption = 0,
    steps: StepsOption = DISCOVERY_STEPS,
    overwrite: OverwriteOption = False,
    channel: ChannelOption = None,
    provider: ProviderOption = "auto",
) -> None:
    """Find a new bird's syllable types, and label its recordings."""
    from songbox.offline.batch import label_files
    from songbox.offline.dataset import obstacle
    from songbox.offline.train import require_train_extra
    from songbox.recordings.audio import read_stretch
    from songbox.recordings.matching import list_first
    from songbox.song import UNKNOWN, Syllable

    require_train_extra("torch", "sklearn")
    from songbox_training.discovery.folder import DiscoveryFolder, recordings_to_label

    names = recordings_to_label(paths, out)
    folder, bad_inputs, recordings = DiscoveryFolder(out, names, overwrite), PrintedBadInputs(), []
    for audio in names:
        with bad_inputs.catch():
            read_stretch(audio, 0, 0.01, channel)  # Damage further into the file shows when it is labelled.
            recordings.append(audio)
    if not recordings:
        raise SongboxError("no recording can be read")

    from songbox_training.discovery import discover as discovery
    from songbox_training.discovery.draft import NoSongError
    from songbox_training.discovery.summary import TypeSummary

    echo(f"Looking for syllable types in {len(recordings)} recording(s)", err=True)
    try:
        model = discovery.discover(recordings, steps, seed, channel, provider, TrainingProgress())
    except NoSongError as error:
        raise SongboxError(f"{list_first(paths)}: in channel {channel or 1}, {error}") from error

    def write(audio: Path, syllables: Iterator[Syllable]) -> TypeSummary:
        summary = TypeSummary()
        folder.add(audio, summary.counting(discovery.without_calls(syllables)))
        return summary

    total, written = TypeSummary(), 0
    for summary in label_files(model, recordings, write, channel, provider, bad_inputs, check=False):
        total.add(summary)
        written += 1
    if written:
        types = len(total.counts.keys() - {UNKNOWN})
        total.show()
        echo(f"Found {types} types, and wrote {written} label file(s), which are model-labelled.")
        if reason := obstacle(types, total.seconds):
            log.warning("`train` will not take the whole folder: %s", reason)
        where = shlex.quote(str(out)) + (f" --channel {channel}" if channel else "")
        name = shlex.quote(f"{out.resolve().name}.songbox")
        echo(f"Check them:  songbox review {where}", f"Then train:  songbox train {where} --out {name}")
    bad_inputs.exit_if_any("not labelled")
