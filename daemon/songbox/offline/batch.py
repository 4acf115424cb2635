"""Work through many recordings on every core, and carry on past the bad ones."""

import logging
import os
import sys
import threading
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import TypeVar

from songbox.errors import SongboxError
from songbox.model import Model
from songbox.offline.label import label_blocks
from songbox.offline.masked import SavedMasks
from songbox.recogniser import OFFLINE_STEP_MS, Recogniser
from songbox.recordings.audio import highest_hz, read_blocks
from songbox.song import Audio, Syllable
from songbox.support.providers import Provider

log = logging.getLogger(__name__)

Result = TypeVar("Result")


def run_batch(
    model: Model,
    provider: Provider,
    recordings: Sequence[Path],
    work: Callable[[Path, Iterator[Syllable]], Result],
    channel: int | None = None,
) -> Generator[Result | SongboxError, None, None]:
    """Call `work` with each recording and its syllables. Yields its result or its fault, in order.

    A recording is heard only as `work` draws its syllables. What a playback masked in saved song is `?`.
    Closing the generator stops the batch.
    """
    local = threading.local()
    stopped = threading.Event()
    needed_hz, warned_hz = model.manifest.features.high_hz, dict[int, Path]()

    def blocks(path: Path) -> Iterator[Audio]:
        held_hz = highest_hz(path)
        if held_hz < needed_hz and warned_hz.setdefault(held_hz, path) == path:
            log.warning(
                "%s, and any recording at its sample rate, holds sound up to %d Hz but the model listens up "
                "to %d Hz, so more labels may be wrong; train a model on recordings at this rate",
                path,
                held_hz,
                needed_hz,
            )
        for block in read_blocks(path, channel=channel):
            if stopped.is_set():  # so that Ctrl-C does not wait for the end of a night's file
                raise CancelledError
            yield block

    def attempt(path: Path) -> Result | SongboxError:
        # A fault here, such as a missing GPU, is not the file's: it ends the batch.
        if not hasattr(local, "recogniser"):
            local.recogniser = Recogniser([model], provider=provider, step_ms=OFFLINE_STEP_MS, early=False)
        try:
            with closing(label_blocks(local.recogniser, blocks(path))) as syllables:
                return work(path, SavedMasks(path).over_syllables(syllables))
        except SongboxError as error:
            # A fresh error, since a traceback would keep the file's audio in memory.
            return SongboxError(str(error))

    threads = min(len(recordings), _usable_cores())
    if threads <= 1:
        yield from map(attempt, recordings)
        return
    # Decoding, resampling and the recogniser's kernels all release the GIL.
    with ThreadPoolExecutor(threads) as pool:
        try:
            yield from pool.map(attempt, recordings)
        finally:
            stopped.set()


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
