"""The daemon's side of a sound card."""

import time
from functools import partial

from songbox.capture.callbacks import ONE_BUFFER_APIS
from songbox.capture.card import STOPPED, CardSettings, run_card, run_outputs
from songbox.capture.ring import RingBuffer
from songbox.capture.source import OPEN_TIMEOUT_S, Source, StateChange
from songbox.config import MAX_CHANNELS
from songbox.song import Audio
from songbox.support.processes import ChildProcess
from songbox.support.supervisor import Supervisor

CARD_TIMEOUT_S = 2.0
CLOSE_TIMEOUT_S = 1.0
DECISION_MS = 6  # of a target's `max_delay_ms`, this much is left for recognising


class CardSource(Source):
    """A card that records, plays, or both.

    Outputs that are not in the stream that records get a process of their own. That way they can be added,
    or be tried again, without a break in the input. They join that stream when the card is next opened.
    Sync pulses cannot wait for that.
    """

    if_dead = f"the card's process died, or {STOPPED}"

    def __init__(self, settings: CardSettings) -> None:
        super().__init__(settings.name, RingBuffer(MAX_CHANNELS), CARD_TIMEOUT_S)
        self.settings = settings
        self._opened = self._played = settings  # as the two processes were given them
        self._player = Supervisor(f"playback on {self.name}", self._start_player, OPEN_TIMEOUT_S)
        self._is_open = False

    @property
    def is_playing(self) -> bool:
        output = self.settings.output
        return bool(output and time.perf_counter() < output.header.heartbeat + CARD_TIMEOUT_S)

    def is_on_clock_of(self, ring: RingBuffer) -> bool:
        """Whether one stream has both this card's outputs and that input."""
        return bool(self.settings.output and self.settings.output.header.ring_id == ring.id)

    @property
    def output_delay_s(self) -> float:
        return float(self.settings.output.header.delay_s) if self.settings.output else 0

    def configure(self, settings: CardSettings) -> None:
        self.settings, self.ring.header.is_low_latency = settings, settings.is_low_latency
        if settings.output:
            settings.output.header.max_delay_s = (settings.max_delay_ms - DECISION_MS) / 1000
            settings.output.header.has_sync = settings.has_sync

    def output_fault(self, max_delay_ms: float) -> str:
        """Why the card cannot play within this time. It is empty while the outputs are first being opened."""
        if not (output := self.settings.output):
            return ""
        if not self.is_playing:
            stopped = "it has stopped" if output.header.heartbeat else ""
            return self.supervisor.fault or self._player.fault or stopped
        if (delay_ms := 1000 * self.output_delay_s) < max_delay_ms:
            return ""
        return (
            f"the card alone delays sound by {delay_ms:.0f} ms, so every playback would be late; "
            "use a card with shorter blocks, or raise `max_delay_ms`"
        )

    def read(self, audio: dict[str, Audio]) -> list[StateChange]:
        self._supervise_player()
        if self.supervisor.process:
            if reason := self._reason_to_reopen():
                return self._lose() if self.supervisor.restart(f"reopening the card {reason}", 0) else []
            if self.ring.header.inputs and not self._is_open:  # so audio is due
                self._is_open = True
                self.supervisor.expect_progress(CARD_TIMEOUT_S)
        return super().read(audio) if self.supervisor.process or self.settings.inputs else []

    def close(self) -> None:
        self._stop_playing(self._player, self._played)
        self._stop_playing(self.supervisor, self._opened)

    def _start(self) -> ChildProcess:
        self._stop_playing(self._player, self._played)
        self._opened, self._is_open, self.ring.header.inputs = self.settings, False, 0
        self._stale_until = self.ring.header.end
        self._reset_output()
        return ChildProcess(partial(run_card, self.settings, self.ring))

    def _start_player(self) -> ChildProcess:
        self._played = card = self.settings
        assert card.outputs and card.output
        self._reset_output()
        return ChildProcess(partial(run_outputs, card.outputs, card.output))

    def _reset_output(self) -> None:
        if output := self.settings.output:
            output.header.heartbeat = output.header.channels = output.header.is_stopping = 0

    def _stop_playing(self, supervisor: Supervisor, opened: CardSettings) -> None:
        """A JACK client that is killed stalls the other clients, so one that plays is asked to leave."""
        is_playing = self.is_playing and (supervisor is self._player or self.ring.header.is_duplex)
        if output := opened.output if is_playing and supervisor.process else None:
            output.header.is_stopping = True
        supervisor.stop(CLOSE_TIMEOUT_S if output else 0)

    def _supervise_player(self) -> None:
        is_recording = self._is_open and self.supervisor.process
        is_free = not self.ring.header.is_duplex if is_recording else not self.settings.inputs
        if not (self.settings.outputs and is_free):
            self._stop_playing(self._player, self._played)
            self._player.fault = ""
        elif self._player.process and self._lacks_outputs(self._played):
            self._stop_playing(self._player, self._played)
            self._player.expect_progress(0)
        else:
            if self._player.process and self.is_playing:
                self._player.fault = ""
                self._player.expect_progress(CARD_TIMEOUT_S)
            self._player.check("it does not play", self.if_dead)

    def _lacks_outputs(self, opened: CardSettings) -> bool:
        wanted, output = self.settings.outputs, self.settings.output
        if not (wanted and output):
            return False
        # Until the outputs are open, it is not known how many the card will give.
        channels = (output.header.channels or opened.outputs.highest_channel) if opened.outputs else 0
        return output is not opened.output or channels < wanted.highest_channel

    def _reason_to_reopen(self) -> str:
        new, old, header = self.settings, self._opened, self.ring.header
        if not self._is_open:
            return ""
        if new.inputs and header.inputs < new.inputs.highest_channel:
            return "with more inputs"
        has_one_buffer = header.card.decode().endswith(ONE_BUFFER_APIS)
        if has_one_buffer and new.is_low_latency and not old.is_low_latency:
            return "with short blocks, for its first target"
        if new.has_sync and not (old.has_sync or header.is_duplex):
            return "with its outputs in the same stream, for sync pulses"
        if (header.is_duplex or has_one_buffer) and self._lacks_outputs(old):
            return "with more outputs"
        return ""
