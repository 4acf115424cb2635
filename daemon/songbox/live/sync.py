"""Sends the boxes' sync pulses, or finds another system's, and stores the sample of each."""

import math
import random
import time
from collections.abc import Callable, Mapping
from functools import partial

import numpy as np

from songbox.acoustics.pulses import NO_EDGES, EdgeFinder, are_regular, pulse_onsets
from songbox.capture.card_source import CardSource
from songbox.capture.inputs import Routing
from songbox.capture.output import Playback
from songbox.capture.ring import RingBuffer
from songbox.capture.source import ExtraAudio
from songbox.events import Direction, PulseEvent
from songbox.live.box import LiveBox
from songbox.live.outputs import Outputs
from songbox.song import SAMPLE_RATE, Audio

PULSE_S = 0.02
INTERVAL_S = 0.3, 1.0
MAX_LEAD_S = 0.1
START_TIMEOUT_S = 0.5
OUTPUT_PATIENCE_S = 5.0

BLOCK_SAMPLES = SAMPLE_RATE // 4
MIN_HEIGHT = 0.002  # of full scale; an open input picks up less than this from its neighbours
MAX_PULSES_PER_S = 100
RECENT_EDGES = 64
MIN_EDGES = 7  # three of each state, to tell which is the pulse
MIN_PULSES_TO_JUDGE = 20
INPUT_PATIENCE_S = 15.0, 60.0  # within these, three times the longest recent interval

OUTSIDE_STREAM = (
    "is not in the stream that records the box, so its times may be off by milliseconds, and `songbox align` "
    "will leave them out; use an output of the box's own card, and restart the daemon"
)

OnPulse = Callable[[float, bool], None]
"""Takes a pulse's sample, and whether that was counted on the box's own clock."""


class PulseSender:
    def __init__(self, ring: RingBuffer, on_pulse: OnPulse) -> None:
        self._ring, self._on_pulse = ring, on_pulse
        self._playback: Playback | None = None
        self._edge_samples = self._due = 0.0
        self._last_played = time.perf_counter()
        self._random = random.Random()  # never seeded, as two sessions with the same pulses could be mixed up

    def tick(self, card: CardSource, channel: int, level_dbfs: float) -> None:
        now = time.perf_counter()
        if playback := self._playback:
            if (state := playback.poll()) in ("waiting", "playing"):
                return
            if state == "played" and (first := playback.first_sample(self._ring)) is not None:
                self._last_played = now
                self._on_pulse(first + self._edge_samples, playback.is_on_clock_of(self._ring))
            self._playback = None
        if now >= self._due and card.is_playing and (output := card.settings.output):
            rate = output.header.rate
            # A sound starts with one of the card's blocks, which would leave few different intervals.
            lead = self._random.randrange(round(MAX_LEAD_S * rate))
            sound = np.zeros(lead + round(PULSE_S * rate), np.float32)
            sound[lead:] = 10 ** (level_dbfs / 20)
            self._playback = output.play(channel, sound, now + card.output_delay_s + START_TIMEOUT_S)
            self._edge_samples = (lead - 0.5) * SAMPLE_RATE / rate
            self._due = now + self._random.uniform(*INTERVAL_S)

    def pause(self) -> None:
        """While the box is not heard, its samples are not counted."""
        self._playback, self._last_played = None, time.perf_counter()

    def fault(self, card: CardSource, channel: int) -> str:
        cause = "" if card.is_playing else card.output_fault(math.inf)
        if cause or time.perf_counter() > self._last_played + OUTPUT_PATIENCE_S:
            return f"output {channel} sends none: {cause or 'the card does not play them whole'}"
        is_outside = card.is_playing and not card.is_on_clock_of(self._ring)
        return f"output {channel} {OUTSIDE_STREAM}" if is_outside else ""


class PulseReceiver:
    def __init__(self, on_pulse: OnPulse) -> None:
        self._on_pulse = on_pulse
        self._finder, self._edges = EdgeFinder(), NO_EDGES
        self._blocks: list[Audio] = []
        self._end, self._last_onset = 0, -math.inf
        self._silent_samples, self._patience_s = 0, INPUT_PATIENCE_S[0]
        self._flaw = ""

    def add(self, audio: Audio, start: int) -> None:
        if start != self._end:  # The two sides of a gap must not make an edge.
            self.flush()
            self._finder = EdgeFinder(start)
        self._blocks.append(audio)
        self._end = start + len(audio)
        if self._end >= self._finder.end + BLOCK_SAMPLES:
            self.flush()

    def flush(self) -> None:
        if not self._blocks:
            return
        audio, self._blocks = np.concatenate(self._blocks), []
        self._silent_samples += len(audio)
        edges = self._finder.add(audio)
        if not len(edges := edges[np.abs(edges[:, 1]) >= MIN_HEIGHT]):
            return
        self._silent_samples = 0
        if len(edges) > 2 * MAX_PULSES_PER_S * max(len(audio), BLOCK_SAMPLES) / SAMPLE_RATE:
            self._flaw = f"has over {MAX_PULSES_PER_S} a second, which are not stored"
            return
        self._edges = np.concatenate([self._edges[-RECENT_EDGES:], edges])
        if len(self._edges) < MIN_EDGES:
            return
        onsets = pulse_onsets(self._edges)[0]
        for onset in onsets[onsets > self._last_onset].tolist():
            self._on_pulse(onset, True)
            self._last_onset = onset
        longest_s = np.diff(self._edges[:, 0]).max() / SAMPLE_RATE
        self._patience_s = float(np.clip(3 * longest_s, *INPUT_PATIENCE_S))
        is_regular = len(onsets) >= MIN_PULSES_TO_JUDGE and are_regular(onsets)
        self._flaw = (
            "has regular ones or barcodes, which would match at many shifts; use random ones" * is_regular
        )

    def fault(self, channel: int) -> str:
        if self._silent_samples > self._patience_s * SAMPLE_RATE:
            return (
                f"input {channel} has had none for over {self._patience_s:.0f} s; "
                "check its cable, and that each pulse lasts at least 1 ms"
            )
        return self._flaw and f"input {channel} {self._flaw}"


class SyncPulses:
    """The pulses of all the boxes. A box that a reload keeps goes on without a break."""

    def __init__(self, outputs: Outputs) -> None:
        self._outputs, self._routing = outputs, Routing({}, {})
        self._senders: dict[LiveBox, PulseSender] = {}
        self._receivers: dict[tuple[LiveBox, int], PulseReceiver] = {}

    def configure(self, boxes: Mapping[str, LiveBox], routing: Routing) -> None:
        self._routing = routing
        self._senders = {
            box: self._senders.get(box)
            or PulseSender(box.input.source.ring, partial(self._store, box, "sent"))
            for box in boxes.values()
            if box.config.sync_output
        }
        self._receivers = {
            (box, channel): self._receivers.get((box, channel))
            or PulseReceiver(partial(self._store, box, "received"))
            for box in boxes.values()
            if (channel := box.config.sync_input_channel)
        }
        for box in boxes.values():
            box.monitors.faults.pop("no_sync", None)

    def tick(self, extra_audio: Mapping[str, ExtraAudio]) -> None:
        """Call this before the boxes get the audio of the same read."""
        faults: dict[LiveBox, list[str]] = {}
        for box, sender in self._senders.items():
            assert box.config.sync_output
            name, channel = box.config.sync_output
            card, _ = self._routing.cards[name]
            if box.state == "listening":
                sender.tick(card, channel, box.config.sync_level_dbfs)
            else:
                sender.pause()
            faults[box] = [sender.fault(card, channel)]
        for (box, channel), receiver in self._receivers.items():
            if extra := extra_audio.get(box.config.name):
                receiver.add(extra[channel], box.position)
            faults.setdefault(box, []).append(receiver.fault(channel))
        for box, own in faults.items():
            box.monitors.faults["no_sync"] = "; ".join(filter(None, own)) or self._playlist_fault(box)

    def flush(self) -> None:
        """Store the pulses in the last of the audio, before any box stops."""
        for receiver in self._receivers.values():
            receiver.flush()

    def _playlist_fault(self, box: LiveBox) -> str:
        for playlist in box.config.playlist:
            card, _ = self._routing.cards[playlist.output_device or ""]
            if card.is_playing and not card.is_on_clock_of(box.input.source.ring):
                return f"playlist {playlist.name} {OUTSIDE_STREAM}"
        return ""

    def _store(self, box: LiveBox, direction: Direction, sample: float, is_exact: bool) -> None:
        whole = math.floor(sample)
        event = self._outputs.publisher.publish(
            PulseEvent,
            box.config,
            direction=direction,
            onset_sample=round(sample, 3),
            onset_time=box.input.source.time_of(whole) + (sample - whole) / SAMPLE_RATE,
            exact=is_exact,
        )
        self._outputs.database.save(event)
