"""Work on many files, on every core."""

import threading
from collections.abc import Callable, Collection, Generator, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import TypeVar

from songbox.errors import SongboxError
from songbox.model import Model
from songbox.offline.bad_inputs import BadInputHandler
from songbox.offline.label import process_blocks
from songbox.offline.label_checks import LabelChecks
from songbox.offline.masked import SavedMasks
from songbox.recogniser import OFFLINE_STEP_MS, Recogniser
from songbox.recogniser.batch import uses_gpu
from songbox.recordings.audio import BLOCK_SAMPLES, read_blocks, read_header
from songbox.song import SAMPLE_RATE, Audio, Syllable
from songbox.support.parallel import count_cores
from songbox.support.providers import Provider

Result = TypeVar("Result")
ReadBlocks = Callable[[], Iterator[Audio]]


def map_files(
    paths: Collection[Path],
    work: Callable[[Path, ReadBlocks], Result | SongboxError],
    channel: int | None,
    bad_inputs: BadInputHandler,
) -> Generator[Result, None, None]:
    """Call `work` with each file and a function that reads it, and yield the results in order.

    `work` returns a file's fault, and raises only what must end the batch. Closing the generator stops the
    threads.
    """
    stopped = threading.Event()

    def blocks(path: Path) -> Iterator[Audio]:
        for block in read_blocks(path, channel=channel):
            if stopped.is_set():  # Ctrl-C must not wait for the end of a night's file.
                raise CancelledError
            yield block

    # Decoding, resampling and the compiled functions all release the GIL.
    with ThreadPoolExecutor(count_cores()) as pool:
        try:
            outcomes = pool.map(lambda path: work(path, partial(blocks, path)), paths)
            for _ in bad_inputs.with_progress(paths):
                if isinstance(outcome := next(outcomes), SongboxError):
                    bad_inputs.report(outcome)
                else:
                    yield outcome
        finally:
            stopped.set()
            pool.shutdown(cancel_futures=True)


def or_fault(
    work: Callable[[Path, ReadBlocks], Result], path: Path, read: ReadBlocks
) -> Result | SongboxError:
    try:
        return work(path, read)
    except SongboxError as error:
        return SongboxError(str(error))  # The old traceback would keep the file's audio in memory.


def label_files(
    model: Model,
    paths: Collection[Path],
    work: Callable[[Path, Iterator[Syllable]], Result],
    channel: int | None,
    provider: Provider,
    bad_inputs: BadInputHandler,
    check: bool = True,
) -> Generator[Result, None, None]:
    """Call `work` with each file and its syllables, and yield the results in order.

    A file is read only as `work` takes its syllables. What a playback masked in saved song is `?`, after
    its target. With `check`, labels that cannot be right are warned of at the end. Closing the generator
    stops the threads.
    """
    local, checks = threading.local(), LabelChecks(model, channel)
    # A GPU computes all the frames of a step at once, so it takes a whole block of each thread's file.
    # The other arrangements' networks are so large that they could fill its memory.
    takes_blocks = uses_gpu(provider) and model.manifest.arrangement == "default"
    step_ms = 1000 * BLOCK_SAMPLES // SAMPLE_RATE if takes_blocks else OFFLINE_STEP_MS

    def label_file(path: Path, read: ReadBlocks) -> Result | SongboxError:
        try:
            masks = SavedMasks(path)
        except SongboxError as error:
            return error
        # An error here, such as a network that does not run, is not the file's, so it ends the batch.
        recognisers = vars(local).setdefault("recognisers", {})
        if (early := masks.needs_early_labels(model.hash)) not in recognisers:
            recognisers[early] = Recogniser([model], provider, step_ms, early=early)

        def label(path: Path, read: ReadBlocks) -> Result:
            with closing(process_blocks(recognisers[early], read())) as results:
                masked = masks.with_targets(results, model.hash)
                return work(path, checks.count(path, read_header(path).rate, masked))

        return or_fault(label, path, read)

    yield from map_files(paths, label_file, channel, bad_inputs)
    if check:
        checks.warn()
