"""All the cards and files of a config, read as one."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple

from songbox.capture.card import CardSettings, CardSide
from songbox.capture.card_source import CardSource
from songbox.capture.files import FileInput
from songbox.capture.output import OutputBuffer
from songbox.capture.source import ExtraAudio, FileSource, Source, StateChange
from songbox.config import MAX_CHANNELS, Box
from songbox.errors import SongboxError
from songbox.song import SAMPLE_RATE, Audio

POLL_S = 0.002


class BoxInput(NamedTuple):
    """Where a box's audio comes from: a row of a source's ring buffer."""

    source: Source
    row: int


class Routing(NamedTuple):
    """The sources for a config. Those that are running already are used again.

    `cards` has a card under each of the names that the config has for it. `extra_rows` has the rows of a
    box's other inputs, by channel.
    """

    inputs: dict[str, BoxInput]
    cards: dict[str, tuple[CardSource, CardSettings]]
    extra_rows: Mapping[str, dict[int, int]] = MappingProxyType({})


class Inputs:
    """A source starts at the first `read` after it is connected.

    After each `read`, `extra_audio` has the other inputs of the boxes that have any, sample for sample.
    """

    def __init__(self, step_ms: int) -> None:
        self.sources: list[Source] = []
        self.routing = Routing({}, {})
        self.extra_audio: dict[str, ExtraAudio] = {}
        self._step_ms, self._last_read = step_ms, 0.0

    def route(self, boxes: Sequence[Box], same_cards: Mapping[str, str]) -> Routing:
        """Choose the sources for these boxes. It changes nothing, so another thread can call it.

        `same_cards` has the `device` for each `output_device` that is known to be the same card.
        """
        targets = [target for box in boxes for target in box.target]
        inputs = [(box.device, channel) for box in boxes for channel in (box.channel, *box.extra_inputs)]
        outputs = [output for box in boxes for output in box.outputs]
        # A card that is running is in no list of cards, so it keeps the names that it has.
        known = {**same_cards, **{name: card.name for name, (_, card) in self.routing.cards.items()}}
        owners = {name: known.get(name, name) for name in _cards(outputs)}
        owners |= {name: name for name in _cards(inputs)}
        cards: dict[str, tuple[CardSource, CardSettings]] = {}
        for name in dict.fromkeys(owners.values()):
            spellings = [each for each, owner in owners.items() if owner == name]
            running = self.routing.cards.values()
            source, old = next((card for card in running if card[1].name == name), (None, None))
            output, wanted = old and old.output, _side(spellings, outputs)
            # Trying such an output would mean opening the card again, which costs its boxes audio.
            if wanted and output and 0 < (count := output.header.card_channels) < wanted.highest_channel:
                channel = wanted.highest_channel
                raise SongboxError(
                    f"`output_channel` is {channel}, but {name!r} has only outputs 1 to {count}"
                )
            if wanted and not (output and output.channels >= wanted.highest_channel):
                output = OutputBuffer(wanted.highest_channel)
            own = [box for box in boxes if box.device == name]
            has_targets = any(box.target for box in own)
            has_sync = any(card in spellings for box in own for card in box.synced_cards)
            delays_ms = [target.max_delay_ms for target in targets if target.output_device in spellings]
            limit_ms, recorded = min(delays_ms, default=math.inf), _side([name], inputs)
            settings = CardSettings(
                name, self._step_ms, has_targets, limit_ms, has_sync, recorded, wanted, output
            )
            cards |= dict.fromkeys(spellings, (source or CardSource(settings), settings))
        routed = {
            box.name: BoxInput(cards[box.device][0], (box.channel or 1) - 1) for box in boxes if box.device
        }
        for box in (box for box in boxes if box.device):
            # A card that is running is busy, and so is in no list of cards.
            if channels := routed[box.name].source.ring.header.channels:
                check_channels(box, channels, "the card")
        routed |= self._route_files(boxes)
        extra_rows = {
            box.name: {each: routed[box.name].row + each - (box.channel or 1) for each in box.extra_inputs}
            for box in boxes
            if box.extra_inputs
        }
        return Routing(routed, cards, extra_rows)

    def connect(self, routing: Routing) -> None:
        """Use just these sources from now on. Those that stay in use run on without a break."""
        old_sources, self.routing = self.sources, routing
        cards = dict(routing.cards.values())
        self.sources = list(dict.fromkeys([*(source for source, _ in routing.inputs.values()), *cards]))
        for source in set(old_sources) - set(self.sources):
            source.close()
        for source in self.sources:
            rows = {name: row for name, (own, row) in routing.inputs.items() if own is source}
            source.extra_rows = {name: extra for name, extra in routing.extra_rows.items() if name in rows}
            if isinstance(source, CardSource):
                source.rows = rows
                source.configure(cards[source])
            else:  # a file that has ended stays so
                source.rows = {name: row for name, row in source.rows.items() if name in rows}

    @property
    def are_over(self) -> bool:
        return not any(source.rows for source in self.sources)

    def wait(self, at_least_ms: int, sleep: Callable[[float], None]) -> None:
        """Sleep for about a step. Waking just as a source completes one saves up to a step of delay."""
        samples = max(self._step_ms, at_least_ms) * SAMPLE_RATE // 1000
        leader = next((each for each in self.sources if each.state == "listening" and each.rows), None)
        deadline = self._last_read + 1.5 * samples / SAMPLE_RATE
        while (left_s := deadline - time.perf_counter()) > 0:
            wait_s = leader.wait_s(samples) if leader else left_s
            if wait_s == 0:
                return
            sleep(min(wait_s if wait_s > 0 else POLL_S, left_s))

    def read(self) -> tuple[dict[str, Audio], list[StateChange]]:
        """The new audio of each box, and the breaks that follow it."""
        self._last_read = time.perf_counter()
        audio: dict[str, Audio] = {}
        changes = [change for source in self.sources for change in source.read(audio)]
        self.extra_audio = {}
        for box in self.routing.extra_rows:
            if box in audio:
                self.extra_audio[box] = self.routing.inputs[box].source.extra_audio[box]
        return audio, changes

    def close(self) -> None:
        self.connect(Routing({}, {}))

    def _route_files(self, boxes: Sequence[Box]) -> dict[str, BoxInput]:
        wanted = {box.name: (file_of(box), box.channel or 1) for box in boxes if box.file}
        kept = {
            name: own
            for name, own in self.routing.inputs.items()
            if isinstance(own.source, FileSource) and own.source.inputs[name] == wanted.get(name)
        }
        if new := {name: file for name, file in wanted.items() if name not in kept}:
            source = FileSource(new)
            kept |= {name: BoxInput(source, row) for name, row in source.rows.items()}
        return kept


def file_of(box: Box) -> FileInput:
    """Raises if the file cannot be played, or lacks one of the box's channels."""
    from songbox.recordings.audio import read_header  # which the processes of sound cards do not load

    path = Path(box.file or "")
    if (channels := read_header(path).channels) > MAX_CHANNELS:
        raise SongboxError(f"box {box.name}: {path} has {channels} channels; the most is {MAX_CHANNELS}")
    check_channels(box, channels, str(path))
    return FileInput(path, channels, box.loop)


def check_channels(box: Box, channels: int, owner: str) -> None:
    """Raises if the box reads an input that its card or file, the `owner`, does not have."""
    for channel, key in {box.channel or 1: "`channel`", **box.extra_inputs}.items():
        if channel > channels:
            verb = "is" if channel == box.channel else "names input"
            raise SongboxError(
                f"box {box.name}: {key} {verb} {channel}, but {owner} has only inputs 1-{channels}"
            )


Socket = tuple[str | None, int | None]
"""A card's name and one of its channels, as in the config."""


def _cards(sockets: Sequence[Socket]) -> list[str]:
    return list(dict.fromkeys(card for card, _ in sockets if card))


def _side(names: list[str], sockets: Sequence[Socket]) -> CardSide | None:
    own = [(channel, card) for card, channel in sockets if card and card in names and channel]
    return CardSide(own[0][1], max(own)[0], _cards(sockets)) if own else None
