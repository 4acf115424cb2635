"""`songbox train`."""

from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from songbox.cli.birds import BirdBatch, BirdsOption, SameBirdOption
from songbox.cli.options import ChannelOption, ProviderOption, SeedOption, StepsOption
from songbox.cli.terminal import PrintedBadInputs, TrainingProgress, echo, print_table
from songbox.errors import SongboxError
from songbox.offline import TRAINING_STEPS

if TYPE_CHECKING:
    from songbox.offline.corrections import Comparison
    from songbox.offline.training_job import TrainingOptions
    from songbox_training.train import Trained

# This repeats `song.Arrangement`, whose module would make `--help` load NumPy.
Arrangement = Literal["default", "thresholds", "narrow", "wide"]


def train(
    folders: Annotated[
        list[Path], Argument(metavar="DIR...", help="One bird's recordings, with their labels.")
    ],
    out: Annotated[
        Path,
        Option(metavar="MODEL", help="The model file to write. With --birds, the folder for the models."),
    ],
    unlabelled: Annotated[
        list[Path] | None,
        Option(metavar="DIR", help="More of the bird's recordings to learn from. Their labels are ignored."),
    ] = None,
    start: Annotated[
        Path | None,
        Option("--from", metavar="MODEL", help="Retrain this model. With --birds, the folder of the models."),
    ] = None,
    birds: BirdsOption = False,
    seed: SeedOption = 0,
    steps: StepsOption = TRAINING_STEPS,
    channel: ChannelOption = None,
    provider: ProviderOption = "auto",
    arrangement: Annotated[
        Arrangement, Option(help="The others are published baselines, which are slower and less accurate.")
    ] = "default",
    same_bird: SameBirdOption = False,
) -> None:
    """Train a bird's model on labelled recordings."""
    from songbox.offline.train import train_and_save
    from songbox.offline.training_job import TrainingOptions

    options = TrainingOptions(
        seed, steps, channel, provider, arrangement, same_bird, start, needs_review=birds
    )
    if birds:
        _train_birds(folders, out, options, unlabelled or [])
        return
    bad_inputs = PrintedBadInputs()
    _print_report(
        train_and_save(folders, out, options, bad_inputs, TrainingProgress(), unlabelled or []), out
    )
    bad_inputs.exit_if_any(f"left out of the training of {out}")


def _train_birds(folders: list[Path], out: Path, options: "TrainingOptions", unlabelled: list[Path]) -> None:
    from songbox.offline.receipts import Receipts
    from songbox.offline.train import require_train_extra, save_trained
    from songbox.offline.train_each import train_each
    from songbox.offline.training_job import plan_training

    require_train_extra()
    if out.suffix == ".songbox":
        raise SongboxError(f"{out}: with --birds, --out names a folder, which gets a model for each bird")
    if options.start and not options.start.is_dir():
        raise SongboxError(f"{options.start}: is not a folder; with --birds, --from names the models' folder")
    batch, receipts, jobs, digests = BirdBatch(folders, out), Receipts(out), {}, {}
    for bird, folder in batch.folders.items():
        bad_inputs = PrintedBadInputs()
        try:
            more = [root / bird for root in unlabelled if (root / bird).exists()]
            if unlabelled and not more:
                batch.report(bird, f"has no folder in {unlabelled[0]}, and gets no unlabelled song")
            own = options._replace(start=options.start and options.start / f"{bird}.songbox")
            job = plan_training([folder], out / f"{bird}.songbox", own, bad_inputs, more)
            digests[bird] = job.digest()
        except (SongboxError, OSError) as error:
            batch.report(bird, error)
            continue
        if bad_inputs.count:
            batch.report(bird, f"{bad_inputs.count} input(s) are left out of the training")
        if job.excerpts and job.out.exists() and receipts.has_inputs(digests[bird]):
            # The user may have gone back to the old model, or have trained another.
            echo(f"{bird}: has no new answers, so {job.out} is left as it is")
        elif receipts.has(job.out, digests[bird]):
            echo(f"{bird}: {job.out} was trained on these labels with these options, and is left as it is")
        else:
            jobs[bird] = job
    echo(f"Training {len(jobs)} bird(s)", err=True)
    with closing(train_each(jobs)) as outcomes:
        for done, (bird, trained) in enumerate(outcomes, 1):
            echo("", f"{bird} ({done} of {len(jobs)})")
            try:
                if isinstance(trained, SongboxError):
                    raise trained
                save_trained(jobs[bird], trained)
                receipts.add(jobs[bird].out, digests[bird])
                receipts.add_inputs(digests[bird])
                _print_report(trained, jobs[bird].out)
            except (SongboxError, OSError) as error:
                batch.report(bird, error)
    batch.exit_if_any_failed()


def _print_report(trained: "Trained", out: Path) -> None:
    from songbox.cli.score import print_score
    from songbox.model import load_model
    from songbox.offline.train import warn_of_poor_score

    model, examples, validation = trained.model, trained.examples, trained.validation
    labels = model.manifest.labels
    echo("", "Examples: " + ", ".join(f"{label} ({examples[label]})" for label in labels))
    if more := trained.model_labelled:
        echo("Model-labelled examples: " + ", ".join(f"{label} ({more[label]})" for label in labels))
    if trained.comparison:
        _print_comparison(trained.comparison)
    elif validation:
        echo("", "On song that was held out of training until it was scored:")
        print_score(validation)
        warn_of_poor_score(validation)
    scored = {row.label for row in validation.classes if row.count} if validation else set()
    if unscored := [label for label in labels if label not in scored]:
        echo(f"Not scored, as no example was held out: {', '.join(unscored)}")
    if load_model(out).hash == model.hash:
        echo(f"Wrote {out} (model {model.hash})")
    else:
        echo(f"{out} is left as it is, because it makes no errors on these syllables.")


def _print_comparison(comparison: "Comparison") -> None:
    old, new, is_new_song = comparison
    echo(
        "",
        f"On {old.syllables} corrected syllables, each scored by a retraining that had left it out:",
        f"Old model  {old.edits} error(s)",
        f"New model  {new.edits} error(s)",
    )
    if not is_new_song:
        echo("If the old model was trained on this song, both figures are too good.")
    counts = [{(each.reference, each.predicted): each.count for each in own.confusions} for own in (old, new)]
    rows = [
        [
            label or "(noise)",
            taken_for or "(missed)",
            *(str(own.get((label, taken_for), 0)) for own in counts),
        ]
        for label, taken_for in counts[0] | counts[1]
        if label != taken_for
    ]
    if rows:
        print_table(["Label", "Taken for", "Old model", "New model"], rows, slice(2, None))
