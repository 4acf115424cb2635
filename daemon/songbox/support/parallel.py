"""Run long jobs side by side, with a process for each core."""

import logging
import multiprocessing
import os
import sys
import threading
from collections.abc import Callable, Generator, Mapping
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from logging.handlers import BufferingHandler
from typing import TypeVar

from songbox.errors import SongboxError
from songbox.support.processes import PROCESSES, die_with_parent, ignore_signals

log = logging.getLogger(__name__)

Job = TypeVar("Job")
Result = TypeVar("Result")


def count_cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def map_in_processes(
    work: Callable[[Job], Result], jobs: Mapping[str, Job]
) -> Generator[tuple[str, Result | SongboxError], None, None]:
    """Yield each job's name with its result or error, as soon as it ends. Its warnings are logged then.

    Closing the generator kills the processes, so Ctrl-C need not wait for them.
    """
    if not jobs:
        return
    others = set(multiprocessing.active_children())
    workers = min(len(jobs), count_cores(), 61)  # Windows allows no more.
    with ProcessPoolExecutor(workers, PROCESSES, _start_worker) as pool:
        try:
            names = {pool.submit(_run, work, job): name for name, job in jobs.items()}
            for future in as_completed(names):
                try:
                    outcome, warnings = future.result()
                except BrokenProcessPool:
                    outcome, warnings = SongboxError("a process was killed, perhaps for lack of memory"), []
                for warning in warnings:
                    log.warning("%s: %s", names[future], warning)
                yield names[future], outcome
        finally:
            for worker in set(multiprocessing.active_children()) - others:
                worker.kill()


def _start_worker() -> None:
    ignore_signals()
    threading.Thread(target=die_with_parent, daemon=True).start()


def _run(work: Callable[[Job], Result], job: Job) -> tuple[Result | SongboxError, list[str]]:
    logging.basicConfig(handlers=[warnings := BufferingHandler(sys.maxsize)], force=True)
    outcome: Result | SongboxError
    try:
        outcome = work(job)
    except (SongboxError, OSError) as error:
        outcome = SongboxError(str(error))
    except MemoryError:
        outcome = SongboxError("there is not enough memory")
    return outcome, [record.getMessage() for record in warnings.buffer]
