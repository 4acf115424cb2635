"""Take a recording through the pipeline that the daemon uses."""

from collections.abc import Generator, Iterable
from contextlib import closing
from itertools import chain
from typing import TYPE_CHECKING

from songbox.feedback.pending import FinalSyllable
from songbox.live.pipeline import Pipeline, Result
from songbox.offline.silence import SilenceSkipper
from songbox.recogniser import Recogniser
from songbox.song import Audio, Syllable

if TYPE_CHECKING:
    from songbox.feedback.trials import TargetMatcher

BOX = "recording"


def process_blocks(
    recogniser: Recogniser, blocks: Iterable[Audio], matcher: "TargetMatcher | None" = None
) -> Generator[Result, None, None]:
    """Yield all that the pipeline decides, as the blocks are read. The recogniser has one box."""
    pipeline = Pipeline(recogniser, [BOX], {BOX: matcher} if matcher else {})

    def process(audio: Audio) -> list[Result]:
        return [result for _, result in pipeline.process({BOX: audio})]

    try:
        if matcher:  # It measures pitch, and so needs all the audio.
            yield from chain.from_iterable(map(process, blocks))
        else:
            yield from SilenceSkipper(recogniser, process).process(blocks)
    finally:
        # This is needed after a damaged file too, whose samples would otherwise shift the next file's times.
        last = pipeline.restart({BOX: 0})
    yield from (result for _, result in last)


def label_blocks(recogniser: Recogniser, blocks: Iterable[Audio]) -> Generator[Syllable, None, None]:
    with closing(process_blocks(recogniser, blocks)) as results:
        yield from (result.syllable for result in results if isinstance(result, FinalSyllable))
