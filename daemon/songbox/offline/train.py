"""`songbox.train`: train one bird, and save its model."""

import logging
import os
from collections.abc import Callable, Iterable, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, get_args

from songbox.errors import SongboxError
from songbox.model import Model, load_model, save_model
from songbox.offline import TRAINING_STEPS
from songbox.offline.bad_inputs import BadInputHandler
from songbox.offline.corrections import (
    training_labels,
)
from songbox.offline.score import Score
from songbox.offline.training_job import TrainingJob, TrainingOptions, plan_training, prepare_out
from songbox.song import Arrangement
from songbox.support.providers import Provider

if TYPE_CHECKING:
    from songbox_training.fitting.learner import NewLearner
    from songbox_training.train import Trained

log = logging.getLogger(__name__)

POOR_ERROR = 0.1

Progress = Callable[[str, float], None]
"""Takes the device, and the share of the work that is done."""


def train(
    folders: Path | str | Iterable[Path | str],
    out: Path | str,
    *,
    unlabelled: Path | str | Iterable[Path | str] = (),
    start: Path | str | None = None,
    seed: int = 0,
    steps: int = TRAINING_STEPS,
    channel: int | None = None,
    provider: Provider = "auto",
    arrangement: Arrangement = "default",
    same_bird: bool = False,
) -> Model:
    """Train a model on one bird's labelled recordings, save it as `out`, and return it.

    The options are those of `songbox train`, with `start` for `--from`. A recording that cannot be used
    is an error.
    """
    if steps < 100 or seed < 0 or arrangement not in get_args(Arrangement):
        raise SongboxError(
            f"`steps` must be 100 or more, `seed` 0 or more, and `arrangement` one of {get_args(Arrangement)}"
        )
    options = TrainingOptions(
        seed, steps, channel, provider, arrangement, same_bird, Path(start) if start else None
    )
    trained = train_and_save(
        _paths(folders), Path(out), options, BadInputHandler(), unlabelled=_paths(unlabelled)
    )
    if not trained.comparison:
        warn_of_poor_score(trained.validation)
    return load_model(out)


def _paths(folders: Path | str | Iterable[Path | str]) -> list[Path]:
    return [Path(folders)] if isinstance(folders, str | os.PathLike) else list(map(Path, folders))


def train_and_save(
    folders: list[Path],
    out: Path,
    options: TrainingOptions,
    bad_inputs: BadInputHandler,
    progress: Progress = lambda device, done: None,
    unlabelled: Sequence[Path] = (),
) -> "Trained":
    require_train_extra()
    job = plan_training(folders, out, options, bad_inputs, unlabelled)
    save_trained(job, trained := fit(job, progress))
    return trained


def fit(
    job: TrainingJob, progress: Progress = lambda device, done: None, new_learner: "NewLearner | None" = None
) -> "Trained":
    from songbox_training import train as training
    from songbox_training.fitting.learner import LocalLearner
    from songbox_training.retraining.retrain import retrain

    options = job.options
    if job.start:
        return retrain(
            job.start, job.recordings, job.excerpts, options.steps, options.seed, options.provider, progress
        )
    return training.train(
        [*job.recordings, *training_labels(job.excerpts)],
        options.steps,
        options.seed,
        options.provider,
        options.arrangement,
        progress,
        job.unlabelled,
        new_learner or LocalLearner,
    )


def save_trained(job: TrainingJob, trained: "Trained") -> None:
    prepare_out(job.out)  # A file may have been put there during the training.
    if (comparison := trained.comparison) and comparison.is_worse:
        old, new = comparison.old.edits, comparison.new.edits
        fault = f"the new model makes {new} errors where the old one makes {old}"
        if job.out.exists():
            raise SongboxError(f"{job.out}: not replaced, because {fault}; check the corrections")
        log.warning("%s; keep the old one, and check the corrections", fault)
    is_faultless = comparison and comparison.is_new_song and not comparison.old.edits
    if is_faultless and job.start and job.out.exists() and load_model(job.out).hash == job.start.hash:
        return  # A change of model would start the bird's counts again, for no gain.
    save_model(trained.model, job.out)


def warn_of_poor_score(validation: Score | None) -> None:
    if validation and (validation.syllable_error or 0) > POOR_ERROR:
        log.warning(
            "this model errs far more than is usual; check the labels, and label more song or raise --steps"
        )


def require_train_extra() -> None:
    if not find_spec("torch"):
        raise SongboxError("training needs the `train` extra: run `pip install '.[train]'` in the checkout")
