"""All the closed loop's processes for a config. With no targets there are none."""

import time
from collections import defaultdict
from collections.abc import Mapping
from multiprocessing.connection import wait
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from songbox.capture.source import Source
from songbox.feedback.limits import PlaybackLimits
from songbox.feedback.loop import Watched
from songbox.feedback.posts import LoopPost, News, SpeakerPost
from songbox.feedback.speaker import Voice


class Standing(NamedTuple):
    """How a box's targets are doing. While its loop does not work, `reached_sample` is None."""

    is_armed: bool
    fault: str
    reached_sample: int | None


class Crew:
    def __init__(self) -> None:
        self._loops: dict[Source, LoopPost] = {}
        self._speakers: dict[str, SpeakerPost] = {}
        # By source, as each counts its own samples, and then by box.
        self._ledgers: WeakKeyDictionary[Source, defaultdict[str, PlaybackLimits]] = WeakKeyDictionary()

    def assign(self, cards: Mapping[Source, Mapping[str, Watched]]) -> list[News]:
        """Watch just these boxes from now on. A process whose work is the same runs on.

        Returns the last news of the loops that stop.
        """
        voices: defaultdict[str, dict[tuple[str, int], Voice]] = defaultdict(dict)
        for name, box in (item for boxes in cards.values() for item in boxes.items()):
            for number, (target, _, sound) in enumerate(box.aims):
                if target.output_device and target.output_channel:
                    voices[target.output_device][name, number] = Voice(
                        target.output_channel, sound, target.max_delay_ms
                    )
        speakers = {
            card: old
            if (old := self._speakers.get(card)) and _is_same(old.voices, own)
            else SpeakerPost(card, list(voices), own)
            for card, own in voices.items()
        }
        loops = {}
        for source, boxes in cards.items():
            used = {key: post for post in speakers.values() for key in post.voices if key[0] in boxes}
            loop = self._loops.get(source)
            if not (loop and loop.speakers == used and _is_same(loop.boxes, boxes)):
                loop = LoopPost(
                    source, boxes, used, self._ledgers.setdefault(source, defaultdict(PlaybackLimits))
                )
            loops[source] = loop

        news = [each for loop in self._loops.values() if loop not in loops.values() for each in loop.stop()]
        for speaker in set(self._speakers.values()) - set(speakers.values()):
            speaker.stop()
        for source in self._loops:
            source.is_held = False
        self._loops, self._speakers = loops, speakers
        return news

    def read(self) -> tuple[list[News], dict[str, Standing]]:
        """Keeps the processes running, so call it at every tick."""
        news, standings = [], {}
        for speaker in self._speakers.values():
            speaker.supervise()
        for source, loop in self._loops.items():
            reached = loop.reached()  # before the news, which is then at least as fresh
            news += loop.read()
            loop.supervise()
            for box, sample in reached.items():
                posts = [loop, *(post for (name, _), post in loop.speakers.items() if name == box)]
                fault = next((post.fault for post in posts if post.fault), "")
                is_armed = all(post.is_working for post in posts)
                standings[box] = Standing(is_armed, fault, sample if loop.is_working else None)
            # A file can wait for its targets, so that none of its song is passed over. A bird cannot.
            source.is_held = not source.is_card and not all(
                standings[box].is_armed or standings[box].fault for box in reached
            )
        return news, standings

    def sleep(self, seconds: float) -> bool:
        """For at most this long. Returns whether there is news."""
        pipes = [loop.pipe for loop in self._loops.values() if loop.pipe]
        if pipes and seconds > 0.001:  # waiting on pipes is rounded up to a whole millisecond
            return bool(wait(pipes, seconds - 0.001))
        time.sleep(seconds)
        return False


def _is_same(old: object, new: object) -> bool:
    """Equality that looks into sounds."""
    if isinstance(old, Mapping) and isinstance(new, Mapping):
        return _is_same(list(old.items()), list(new.items()))
    if isinstance(old, list | tuple) and isinstance(new, list | tuple):
        return len(old) == len(new) and all(map(_is_same, old, new))
    return (
        np.array_equal(old, new)
        if isinstance(old, np.ndarray) and isinstance(new, np.ndarray)
        else old == new
    )
