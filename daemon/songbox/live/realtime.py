"""The real-time process that runs the pipeline of one card's boxes with targets, a hop at a time.

It reads the card's ring buffer beside the daemon, so neither waits for the other. The daemon alone decides
where the audio breaks off, and says so with a `RestartMessage`. The daemon's side is in
`realtime_client`.
"""

import ctypes
import gc
import time
from collections.abc import Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Connection
from typing import TYPE_CHECKING, NamedTuple

from songbox.capture.output import OutputBuffer, at_card_rate
from songbox.capture.priority import use_real_time_priority
from songbox.capture.ring import RingBuffer
from songbox.errors import SongboxError
from songbox.events import Outcome
from songbox.feedback.limits import PlaybackLimits
from songbox.feedback.targets import LoadedTarget, TargetRule
from songbox.feedback.trials import TargetMatcher, Trial
from songbox.live.pipeline import BoxState, FollowSound, Pipeline, Results
from songbox.song import Audio
from songbox.support.processes import Report, SharedPickle

if TYPE_CHECKING:
    from songbox.model import Model

STEP_MS = 4
POLL_S = 0.0002
IDLE_POLL_S = 0.004
CARD_IDLE_S = 0.05
PROGRESS_INTERVAL_S = 0.048
OUTPUT_TIMEOUT_S = 0.25
DAEMON_TIMEOUT_S = 2.0
LAST_SOUNDS_S = 0.25  # at a break, the daemon waits this long for the sounds to end


class TargetBox(NamedTuple):
    """A box with targets, and its row in the ring buffer."""

    row: int
    model: "Model"
    targets: list[LoadedTarget]


class StartMessage(NamedTuple):
    """The daemon's first message. `states` has the boxes that another pipeline has been hearing until now."""

    states: Mapping[str, BoxState]
    limits: Mapping[str, PlaybackLimits]
    rules: Mapping[str, dict[str, TargetRule]]


class RulesMessage(NamedTuple):
    """A phase or an hour has begun, or a threshold has moved. The rules are by box and target."""

    rules: Mapping[str, dict[str, TargetRule]]


class RestartMessage(NamedTuple):
    """The audio of these boxes breaks off. It goes on at these samples for those that are `listening`."""

    next_samples: Mapping[str, int]
    listening: set[str]


class ReleaseMessage(NamedTuple):
    """Asks for these boxes' states, once they have been heard at least as far as the daemon has.

    The process goes on with its other boxes.
    """

    boxes: set[str]


Message = StartMessage | RulesMessage | RestartMessage | ReleaseMessage


class ProgressMessage(NamedTuple):
    """What the process sends, the first time when it is ready. `states` answers a `ReleaseMessage`."""

    results: Results
    settled: dict[str, int]
    is_answer: bool = False
    states: dict[str, BoxState] | None = None


def run_pipeline(
    boxes: SharedPickle[dict[str, TargetBox]],
    ring: RingBuffer,
    outputs: dict[str, OutputBuffer],
    daemon_heartbeat: ctypes.c_double,
    pipe: Connection,
    _: Report,
) -> None:
    loop = _RealTimeLoop(boxes.load(), ring, outputs, daemon_heartbeat)
    gc.collect()
    use_real_time_priority()
    # The pipe blocks when the daemon is held up, so another thread writes to it.
    with ThreadPoolExecutor(1) as sender:
        next_report = 0.0
        message: Message | None = None
        while True:
            is_new = message is None and pipe.poll()
            message = pipe.recv() if is_new else message
            results, answer = loop.step(), None
            if is_new:
                loop.pause(_boxes_ended_by(message))
            if message is not None and loop.is_ready:
                answer, message = loop.obey(message), None
            if answer or results or time.perf_counter() > next_report:
                next_report = time.perf_counter() + PROGRESS_INTERVAL_S
                progress = answer or ProgressMessage([], loop.pipeline.settled_samples())
                sender.submit(pipe.send, progress._replace(results=results + progress.results))
            loop.wait()


def _boxes_ended_by(message: Message | None) -> Collection[str]:
    if isinstance(message, RestartMessage):
        return message.next_samples
    return message.boxes if isinstance(message, ReleaseMessage) else ()


class _RealTimeLoop:
    def __init__(
        self,
        boxes: dict[str, TargetBox],
        ring: RingBuffer,
        outputs: dict[str, OutputBuffer],
        daemon_heartbeat: ctypes.c_double,
    ) -> None:
        from songbox.recogniser import Recogniser  # slow, and only this process needs it

        self._boxes, self._ring, self._outputs, self._daemon_heartbeat = (
            boxes,
            ring,
            outputs,
            daemon_heartbeat,
        )
        self._matchers = {name: TargetMatcher(box.targets) for name, box in boxes.items()}
        # A GPU's round trip would take longer than so small a step.
        recogniser = Recogniser([box.model for box in boxes.values()], "cpu", STEP_MS)
        self.pipeline = Pipeline(recogniser, list(boxes), self._matchers, self._play)
        self._hop = min(box.model.manifest.features.hop_samples for box in boxes.values())
        self._positions: dict[str, int] = {}  # of the boxes that are listening
        self._paused: dict[str, int] = {}  # the positions of the boxes that a message is about to end
        self._hop_origin = 0
        self._sounds: dict[tuple[str, str], Audio] = {}  # by box and target, at their cards' rates
        self._rates: list[int] = []
        self._sounds_end_by = 0.0

    def wait(self) -> None:
        """Until the next hop is whole, or for a moment if the card has stopped."""
        self._resample_sounds()
        position = max(self._positions.values(), default=0)
        due = position + self._hop - (position - self._hop_origin) % self._hop
        is_idle = not self._positions or position < self._ring.header.start
        while is_idle or self._ring.readable_until() < due:
            left_s = self._ring.monotonic_time(due) - time.perf_counter()
            if is_idle or left_s < -CARD_IDLE_S:
                time.sleep(IDLE_POLL_S)
                return
            # A card's blocks come late by a little that varies.
            time.sleep(min(max(left_s, POLL_S), IDLE_POLL_S))

    def step(self) -> Results:
        stop, audio = self._ring.readable_until(), {}
        for name, start in self._positions.items():
            if start < stop:
                if (block := self._ring.read([self._boxes[name].row], start, stop)) is not None:
                    audio[name], self._positions[name] = block[0], stop
                    self._matchers[name].presentation_mask = self._ring.mask(self._boxes[name].row)
                elif start >= self._ring.header.start:  # or else a `RestartMessage` is coming
                    raise SongboxError("it cannot keep up with the audio")
        return self.pipeline.process(audio) if audio else self.pipeline.follow_sounds()

    def pause(self, boxes: Collection[str]) -> None:
        """These boxes are heard no further. The others go on while their sounds end."""
        self._sounds_end_by = time.perf_counter() + LAST_SOUNDS_S
        self._paused = {name: self._positions.pop(name, 0) for name in boxes}

    @property
    def is_ready(self) -> bool:
        """Whether `obey` would have no sound to wait for."""
        return not self.pipeline.is_sounding(self._paused) or time.perf_counter() > self._sounds_end_by

    def obey(self, message: Message) -> ProgressMessage | None:
        """Returns the answer, if the message has one."""
        if isinstance(message, ReleaseMessage):
            results = self.pipeline.follow_sounds(message.boxes)
            states = self.pipeline.give_up(message.boxes)
            return ProgressMessage(results, self.pipeline.settled_samples(), True, states)
        if isinstance(message, RestartMessage):
            # This process may be ahead of the daemon, and must not hear anything twice.
            starts = {name: max(at, self._paused[name]) for name, at in message.next_samples.items()}
            for name in message.listening:
                self._positions[name] = self._hop_origin = starts[name]
            results = self.pipeline.restart(starts)
            return ProgressMessage(results, self.pipeline.settled_samples(), True)
        for name, rules in message.rules.items():
            self._matchers[name].rules = rules
        if isinstance(message, StartMessage):
            self.pipeline.set_states(message.states)
            for name, limits in message.limits.items():
                self._matchers[name].limits = limits
            for name, (stream, _, _) in message.states.items():
                self._positions[name], self._hop_origin = stream.next_sample, stream.decoder.first_sample
        return None

    def _play(self, box: str, trial: Trial) -> FollowSound:
        target, now = trial.target, time.perf_counter()
        output, channel = self._outputs[target.output_device or ""], target.output_channel or 0
        deadline = self._ring.monotonic_time(trial.decided_sample) + target.max_delay_ms / 1000
        sound = self._sounds.get((box, target.name))
        if now > self._daemon_heartbeat.value + DAEMON_TIMEOUT_S:  # so nothing is being recorded
            return lambda _: ("gap", None)
        if sound is None or now > output.header.heartbeat + OUTPUT_TIMEOUT_S:
            return lambda _: ("failed", None)
        if now > deadline:
            return lambda _: ("late", None)
        playback = output.play(channel, sound, deadline)

        def follow(must_end: bool) -> tuple[Outcome | None, int | None]:
            while (state := playback.poll()) == "waiting" or (must_end and state == "playing"):
                if must_end and time.perf_counter() > self._sounds_end_by:
                    playback.stop()
                time.sleep(POLL_S)
            sample = playback.first_sample(self._ring)
            return None if state == "playing" else state, sample and max(sample, trial.decided_sample)

        return follow

    def _resample_sounds(self) -> None:
        """This is too slow for the moment of a trigger, so it is done as soon as a card's rate is known."""
        if (rates := [output.header.rate for output in self._outputs.values()]) != self._rates:
            self._rates, by_card = rates, dict(zip(self._outputs, rates, strict=True))
            self._sounds = {
                (name, target.name): at_card_rate(sound, rate)
                for name, box in self._boxes.items()
                for target, _, sound in box.targets
                if (rate := by_card.get(target.output_device or ""))
            }
