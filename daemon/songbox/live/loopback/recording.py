"""Plays the test sounds and records every input, through the daemon's own capture processes."""

import math
import time
from contextlib import closing
from typing import NamedTuple

import numpy as np
import soxr

from songbox.capture.card_source import CardSource
from songbox.capture.inputs import Inputs
from songbox.capture.priority import use_real_time_priority
from songbox.capture.ring import Block
from songbox.errors import SongboxError
from songbox.live.loopback.plan import LONGEST_DELAY_MS, PAUSE_MS, LoopbackPlan
from songbox.live.realtime import POLL_S
from songbox.song import SAMPLE_RATE, Audio

SETTLE_S = 5.0  # for the output delay to adapt to this computer, as it does in the daemon
LONGEST_DELAY_S = LONGEST_DELAY_MS / 1000


class SentSound(NamedTuple):
    """Both samples count from the start of one card's recording."""

    sound: Audio
    decided_sample: int  # The sound was asked for as soon as this sample had arrived.
    played_sample: int | None  # when the card said that the sound would start, if it did
    is_played: bool  # whether a trigger with this sound would have been stored as `played`


class CardRecording(NamedTuple):
    name: str
    audio: Block  # a row for each open input, with silence in the gaps
    sounds: list[SentSound]
    gaps: list[int]  # the lost samples of each


def record(plan: LoopbackPlan) -> list[CardRecording]:
    with closing(Inputs(plan.step_ms)) as inputs:
        session = _Session(plan, inputs)
        use_real_time_priority()  # as the process that decides on targets does
        session.play(plan.sounds())
        return [card.recording() for card in session.cards]


class _Card:
    """Collects all the open inputs of a card."""

    def __init__(self, source: CardSource) -> None:
        self.source, self.start = source, source.position
        self.sounds: list[SentSound] = []
        self._blocks: list[tuple[int, Block]] = []
        self._read_until = source.position

    def read(self) -> None:
        ring, stop = self.source.ring, self.source.position
        start = max(self._read_until, ring.header.start)
        if start < stop and (block := ring.read(list(range(ring.header.inputs)), start, stop)) is not None:
            self._blocks.append((start - self.start, block))
        self._read_until = stop

    def sample_at(self, time_s: float) -> int:
        return round((time_s - self.source.ring.monotonic_time(self.start)) * SAMPLE_RATE)

    def recording(self) -> CardRecording:
        audio = np.zeros((self.source.ring.header.inputs, self._read_until - self.start), np.float32)
        gaps, end = [], 0
        for start, block in self._blocks:
            gaps += [start - end] if start > end else []
            audio[:, start : (end := start + block.shape[1])] = block
        return CardRecording(self.source.name, audio, self.sounds, gaps)


class _Session:
    def __init__(self, plan: LoopbackPlan, inputs: Inputs) -> None:
        self._inputs, self._step_s, self._read_due = inputs, plan.step_ms / 1000, 0.0
        self._channel = plan.target.output_channel or 1
        self.cards: list[_Card] = []
        inputs.connect(inputs.route(plan.boxes, plan.same_cards))
        self._player = inputs.routing.cards[plan.target.output_device or ""][0]
        recorders = [
            source for source, settings in dict(inputs.routing.cards.values()).items() if settings.inputs
        ]
        while not (self._player.is_playing and all(source.state == "listening" for source in recorders)):
            self._poll(self._step_s)
        # Each sound answers a sample of the card that the output's box records from.
        owner = plan.owner and plan.owner.device
        trigger = inputs.routing.cards[owner][0] if owner else self._player
        self._clock = (trigger if trigger in recorders else recorders[0]).ring
        self._wait_for(SETTLE_S)
        self.cards = [_Card(source) for source in recorders]

    def play(self, sounds: list[Audio]) -> None:
        output = self._player.settings.output
        assert output
        resampled = [soxr.resample(sound, SAMPLE_RATE, output.header.rate) for sound in sounds]
        # Birds do not sing in time with the card's blocks, so the pauses vary.
        pauses_s = PAUSE_MS / 1000 * np.random.default_rng(0).uniform(0.7, 1.3, len(sounds))
        for sound, at_card_rate, pause_s in zip(sounds, resampled, pauses_s, strict=True):
            decided_s = self._wait_for(pause_s)
            playback = output.play(self._channel, at_card_rate, decided_s + LONGEST_DELAY_S)
            decided = [card.sample_at(decided_s) for card in self.cards]
            while playback.poll() in ("waiting", "playing"):
                self._poll(self._step_s)
            is_played = playback.poll() == "played"
            for card, sample in zip(self.cards, decided, strict=True):
                played = playback.first_sample(card.source.ring)
                card.sounds.append(SentSound(sound, sample, played and played - card.start, is_played))
        self._wait_for(LONGEST_DELAY_S)

    def _wait_for(self, seconds: float) -> float:
        """Waits until the sample that is this far ahead has arrived, and returns that sample's time."""
        sample = self._clock.present_sample() + round(seconds * SAMPLE_RATE)
        while self._clock.readable_until() <= sample:
            left_s = (sample - self._clock.present_sample()) / SAMPLE_RATE
            self._poll(min(max(left_s, POLL_S), self._step_s))
        return self._clock.monotonic_time(sample)

    def _poll(self, sleep_s: float) -> None:
        if time.perf_counter() > self._read_due:
            self._read_due = time.perf_counter() + self._step_s
            self._inputs.read()
            for card in self.cards:
                card.read()
            for source, _ in self._inputs.routing.cards.values():
                if fault := source.supervisor.fault or source.output_fault(math.inf):
                    raise SongboxError(f"{source.name}: {fault}")
        time.sleep(sleep_s)
