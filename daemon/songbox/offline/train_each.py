"""Trains several birds at once: on all cores, or as stacks on a GPU."""

import logging
import threading
from collections.abc import Generator, Mapping
from functools import partial
from multiprocessing.connection import Connection
from typing import TYPE_CHECKING

from songbox.errors import SongboxError
from songbox.offline.train import fit
from songbox.offline.training_job import TrainingJob
from songbox.support.parallel import count_cores, map_in_processes
from songbox.support.processes import PROCESSES
from songbox.support.providers import Provider, has_cuda_driver, runs_gpu_code_on_cpu

if TYPE_CHECKING:
    from songbox_training.train import Trained

log = logging.getLogger(__name__)

MAX_STACKED_BIRDS = 32
STOP_WAIT_S = 5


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
        fit, {bird: job for bird, job in jobs.items() if not device or bird not in new}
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
        return fit(on_cpu, new_learner=partial(RemoteLearner, connection))
    except StackError as error:
        if job.options.provider == "cuda":
            raise
        log.warning("%s. The CPU is used instead.", error)
    finally:
        leave(connection)
    return fit(on_cpu)
