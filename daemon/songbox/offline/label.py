"""Feed recordings to the recogniser that the daemon uses."""

from collections.abc import Generator, Iterable

from songbox.recogniser import Recogniser
from songbox.song import Audio, Syllable


def label_blocks(recogniser: Recogniser, blocks: Iterable[Audio]) -> Generator[Syllable, None, None]:
    """A recording's syllables as they are heard, through the recogniser's box 0."""
    try:
        for block in blocks:
            for _, syllable in recogniser.hear({0: block}):
                yield syllable
    finally:
        # Also after a damaged file, whose samples would otherwise shift the next file's times.
        last = recogniser.finish(0)
    yield from last
