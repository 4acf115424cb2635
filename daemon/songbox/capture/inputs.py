"""All the sources of a config, read as one."""

import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from songbox.capture.card import record_card
from songbox.capture.files import FileInput, play_files
from songbox.capture.ring import RingBuffer
from songbox.capture.source import Source, StateChange
from songbox.config import MAX_CHANNELS, Box
from songbox.errors import SongboxError
from songbox.song import SAMPLE_RATE, Audio

POLL_S = 0.002


class BoxInput(NamedTuple):
    """Where a box's audio comes from."""

    source: Source
    row: int


class Inputs:
    """A source starts at the first `read` after it is connected."""

    def __init__(self, step_ms: int) -> None:
        self.sources: list[Source] = []
        self._step_ms = step_ms
        self._cards: dict[str, Source] = {}
        self._playing: dict[tuple[str, FileInput], BoxInput] = {}
        self._last_read = 0.0

    def check(self, boxes: Sequence[Box]) -> None:
        """Refuse an input that a running card lacks. Being busy, that card is in no list of cards."""
        for box in boxes:
            card = self._cards.get(box.device or "")
            if card and box.channel and 0 < (channels := card.ring.header.channels) < box.channel:
                raise SongboxError(
                    f"box {box.name}: `channel` is {box.channel}, but the card has only inputs 1-{channels}"
                )

    def connect(self, boxes: Sequence[Box]) -> dict[str, BoxInput]:
        """Hear just these boxes from now on. Cards and files that stay in use run on without a break."""
        feeds = self._connect_cards(boxes) | self._connect_files(boxes)
        sources = list(dict.fromkeys(feed.source for feed in feeds.values()))
        for source in set(self.sources) - set(sources):
            source.close()
        self.sources = sources
        return feeds

    def _connect_cards(self, boxes: Sequence[Box]) -> dict[str, BoxInput]:
        names, cards = list(dict.fromkeys(box.device for box in boxes if box.device)), {}
        for name in names:
            rows = {box.name: box.channel - 1 for box in boxes if box.device == name and box.channel}
            is_quick = any(box.target for box in boxes if box.device == name)
            record = partial(record_card, name, max(rows.values()) + 1, names, self._step_ms, is_quick)
            card = cards[name] = self._cards.get(name) or Source(
                name, RingBuffer(MAX_CHANNELS), record, is_card=True
            )
            card.fill, card.rows, card.is_quick = record, rows, is_quick
        self._cards = cards
        return {box: BoxInput(card, row) for card in cards.values() for box, row in card.rows.items()}

    def _connect_files(self, boxes: Sequence[Box]) -> dict[str, BoxInput]:
        wanted = [(box.name, FileInput(Path(box.file), box.channel, box.loop)) for box in boxes if box.file]
        for key in self._playing.keys() - set(wanted):
            self._playing.pop(key).source.rows.pop(key[0], None)
        if new := [key for key in wanted if key not in self._playing]:
            play = partial(play_files, [playback for _, playback in new])
            player = Source("files", RingBuffer(len(new)), play, is_card=False)
            player.rows = {name: row for row, (name, _) in enumerate(new)}
            self._playing |= {key: BoxInput(player, row) for row, key in enumerate(new)}
        return {name: feed for (name, _), feed in self._playing.items()}

    @property
    def are_over(self) -> bool:
        return all(source.is_over for source in self.sources)

    def wait(self, at_least_ms: int, sleep: Callable[[float], None]) -> None:
        """Sleep for about a step. Waking just as a source completes one saves up to a step of delay."""
        samples = max(self._step_ms, at_least_ms) * SAMPLE_RATE // 1000
        leader = next((each for each in self.sources if each.state == "listening" and not each.is_over), None)
        deadline = self._last_read + 1.5 * samples / SAMPLE_RATE
        while (left_s := deadline - time.monotonic()) > 0:
            wait_s = leader.wait_s(samples) if leader else left_s
            if wait_s == 0:
                return
            sleep(min(wait_s if wait_s > 0 else POLL_S, left_s))

    def read(self) -> tuple[dict[str, Audio], list[StateChange]]:
        """The new audio of each box, and the breaks that follow it."""
        self._last_read = time.monotonic()
        audio: dict[str, Audio] = {}
        return audio, [change for source in self.sources for change in source.read(audio)]

    def close(self) -> None:
        for source in self.sources:
            source.close()
