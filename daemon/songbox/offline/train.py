"""`songbox.train`: check the recordings and the output file, train, and save the model."""

import hashlib
import logging
import os
import threading
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from importlib.metadata import version
from importlib.util import find_spec
from multiprocessing.connection import Connection
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, get_args

from songbox.errors import SongboxError
from songbox.model import Model, load_model, save_model
from songbox.model.manifest import Features
from songbox.offline import TRAINING_STEPS
from songbox.offline.bad_inputs import BadInputHandler
from songbox.offline.birds import check_one_bird
from songbox.offline.corrections import (
    CorrectedExcerpt,
    find_training_song,
    is_unreviewed,
    labelling_model,
    training_labels,
)
from songbox.offline.dataset import check_recordings, obstacle
from songbox.offline.score import Score
from songbox.recordings.audio import highest_hz, read_header
from songbox.recordings.folders import find_audio, unique
from songbox.recordings.labelled import LabelledRecording
from songbox.recordings.matching import list_first
from songbox.recordings.segments import read_reference
from songbox.song import UNKNOWN, Arrangement
from songbox.support.parallel import count_cores, map_in_processes
from songbox.support.processes import PROCESSES
from songbox.support.providers import Provider, has_cuda_driver, runs_gpu_code_on_cpu

if TYPE_CHECKING:
    from songbox_training.fitting.learner import NewLearner
    from songbox_training.train import Trained

log = logging.getLogger(__name__)

POOR_ERROR = 0.1
MAX_STACKED_BIRDS = 32
STOP_WAIT_S = 5

Progress = Callable[[str, float], None]
"""Takes the device, and the share of the work that is done."""


class TrainingOptions(NamedTuple):
    """The options of `songbox train`."""

    seed: int
    steps: int
    channel: int | None
    provider: Provider
    arrangement: Arrangement
    same_bird: bool
    start: Path | None = None
    needs_review: bool = False
    """Refuse saved song that nobody has checked, as among many birds one is easily forgotten."""


class TrainingJob(NamedTuple):
    """One bird's training, with its inputs checked."""

    recordings: list[LabelledRecording]
    out: Path
    options: TrainingOptions
    unlabelled: list[Path]
    excerpts: list[CorrectedExcerpt]
    start: Model | None

    def digest(self) -> bytes:
        """A hash that changes with the labels, the recordings' names and sizes, and the options."""
        inputs = [(r.audio.name, r.audio.stat().st_size, read_reference(r)) for r in self.recordings]
        more = [audio.name for audio in self.unlabelled]
        checks = [(excerpt.recording.audio.name, excerpt.checks) for excerpt in self.excerpts]
        return hashlib.sha256(
            repr((version("songbox"), self.options, inputs, more, checks)).encode()
        ).digest()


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
    save_trained(job, trained := _fit(job, progress))
    return trained


def plan_training(
    folders: list[Path],
    out: Path,
    options: TrainingOptions,
    bad_inputs: BadInputHandler,
    unlabelled: Sequence[Path] = (),
) -> TrainingJob:
    """Check all that can be checked before the training."""
    if unlabelled and options.arrangement != "default":
        raise SongboxError(f"the {options.arrangement} arrangement does not learn from unlabelled song")
    more = find_audio(unlabelled) if unlabelled else []
    labelled, excerpts = find_training_song(folders, options.channel, options.same_bird, bad_inputs)
    if (options.start or options.needs_review) and not excerpts and all(map(is_unreviewed, labelled)):
        raise SongboxError(
            f"{list_first(folders)}: nobody has checked the daemon's labels; use `review --pick 100`"
        )
    start = _choose_start(options, excerpts, bool(unlabelled))
    if not options.same_bird:
        check_one_bird([*labelled, *(excerpt.recording for excerpt in excerpts)])
    _check_size(labelled)
    usable = [each.recording for each in check_recordings(labelled, bad_inputs)]
    if not usable and not excerpts:
        raise SongboxError("no recording can be trained on")
    _prepare_out(out)
    if bad_inputs.count and out.exists():
        raise SongboxError(
            f"{out}: not replaced by a model that lacks the input(s) above; mend or remove them"
        )
    if bad_inputs.count:
        others = len(usable) + len(excerpts)
        log.warning("training on the other %d recording(s), without the input(s) above", others)
    more = _usable_unlabelled(
        more, [*usable, *(each.recording for each in excerpts)], options.channel, bad_inputs
    )
    return TrainingJob(usable, out, options, more, excerpts, start)


def _choose_start(options: TrainingOptions, excerpts: list[CorrectedExcerpt], has_more: bool) -> Model | None:
    """The model to retrain. For reviewed saved song, it is by default the one that labelled the song."""
    path, is_anew = options.start, has_more or options.arrangement != "default"
    if path and is_anew:
        raise SongboxError(
            "--from goes on with a model as it is, so it takes no --unlabelled or --arrangement"
        )
    if excerpts and not path and not is_anew and not (path := labelling_model(excerpts[-1])):
        log.warning(
            f"{excerpts[-1].recording.audio.parent}: the model that labelled this song was not found, so a "
            "new one is trained, and scored mostly on the old one's labels; it is better to give --from"
        )
    start = load_model(path) if path else None
    if start and (kind := start.manifest.arrangement) != "default":
        raise SongboxError(f"{path}: a model of the {kind} arrangement cannot be retrained")
    return start


def _usable_unlabelled(
    recordings: list[Path],
    labelled: list[LabelledRecording],
    channel: int | None,
    bad_inputs: BadInputHandler,
) -> list[Path]:
    """Leave out the labelled recordings, those that cannot be read, and those that lack the higher notes."""
    needed_hz = min(Features().high_hz, *(highest_hz(recording.audio) for recording in labelled))
    known, usable = unique(recording.audio for recording in labelled), []
    for audio in unique([*known, *recordings])[len(known) :]:
        with bad_inputs.catch():
            header = read_header(audio)
            if 1 < header.channels < (channel or 1):
                raise SongboxError(f"{audio}: has no channel {channel}; choose from 1 to {header.channels}")
            if highest_hz(audio) < needed_hz:
                raise SongboxError(
                    f"{audio}: its sample rate, {header.rate} Hz, is lower than the labelled song's"
                )
            usable.append(audio)
    if recordings and not usable:
        log.warning("no unlabelled recording is left to learn from; those that are labelled do not count")
    return usable


def train_each(
    jobs: Mapping[str, TrainingJob],
) -> Generator[tuple[str, "Trained | SongboxError"], None, None]:
    """Train these birds on all cores, and yield each bird's name and result as soon as it is finished.

    The jobs have the same steps and provider. On a GPU, the new default networks are trained as stacks.
    """
    new = [bird for bird, job in jobs.items() if not job.start and job.options.arrangement == "default"]
    device = _stacking_device(jobs[new[0]].options.provider) if len(new) > 1 else None
    if device:
        # All the birds of a stack must run at once, and each needs a core to make its batches.
        stacks = -(-len(new) // min(count_cores(), MAX_STACKED_BIRDS))
        for first in range(stacks):
            yield from _train_stack({bird: jobs[bird] for bird in new[first::stacks]}, device)
    yield from map_in_processes(
        _fit, {bird: job for bird, job in jobs.items() if not device or bird not in new}
    )


def _stacking_device(provider: Provider) -> str | None:
    on_cpu = runs_gpu_code_on_cpu(provider)
    if not on_cpu and (provider == "cpu" or not has_cuda_driver()):
        return None
    from songbox_training.train import prepare_torch

    device = prepare_torch("cpu" if on_cpu else provider, seed=0)
    return device if on_cpu or device == "cuda" else None


def _train_stack(
    jobs: Mapping[str, TrainingJob], device: str
) -> Generator[tuple[str, "Trained | SongboxError"], None, None]:
    from songbox_training.fitting.stacked import serve

    own_ends, birds_ends = zip(*(PROCESSES.Pipe() for _ in jobs), strict=True)
    server = threading.Thread(target=serve, args=(own_ends, device), daemon=True)
    server.start()
    try:
        connected = zip(jobs.values(), birds_ends, strict=True)
        yield from map_in_processes(_fit_in_stack, dict(zip(jobs, connected, strict=True)))
    finally:
        for end in birds_ends:
            end.close()
        server.join(STOP_WAIT_S)


def _fit_in_stack(connected: tuple[TrainingJob, Connection]) -> "Trained":
    job, connection = connected
    on_cpu = job._replace(options=job.options._replace(provider="cpu"))
    from songbox_training.fitting.stacked import RemoteLearner, StackError, leave

    try:
        return _fit(on_cpu, new_learner=partial(RemoteLearner, connection))
    except StackError as error:
        if job.options.provider == "cuda":
            raise
        log.warning("%s. The CPU is used instead.", error)
    finally:
        leave(connection)
    return _fit(on_cpu)


def _fit(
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
    _prepare_out(job.out)  # A file may have been put there during the training.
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


def _check_size(recordings: list[LabelledRecording]) -> None:
    """Refuse too much song by the labels alone, before hours of audio are read."""
    labels, syllables_s = set[str](), 0.0
    for recording in recordings:
        with suppress(SongboxError):  # The error is reported when the recording is checked.
            syllables = [segment for segment in read_reference(recording) if segment.label != UNKNOWN]
            labels.update(segment.label for segment in syllables)
            syllables_s += sum(segment.offset_s - segment.onset_s for segment in syllables)
        if labels and (cause := obstacle(len(labels), syllables_s)):
            raise SongboxError(f"{recordings[0].labels.parent}: {cause}")


def _prepare_out(out: Path) -> None:
    """Make sure that the model can be written, and that it would replace nothing but a model."""
    if os.path.lexists(out):
        try:
            load_model(out)
        except SongboxError as error:
            raise SongboxError(f"{out}: exists and is not a model; give --out another file name") from error
    out.parent.mkdir(parents=True, exist_ok=True)
    if not os.access(out.parent, os.W_OK):
        raise SongboxError(f"{out.parent}: no permission to write the model here")
