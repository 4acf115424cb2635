"""Gives each box that has a model to exactly one pipeline: the daemon's own, or its card's real-time one."""

import time
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from multiprocessing.connection import wait
from typing import NamedTuple
from weakref import WeakKeyDictionary

from songbox.capture.card_source import CardSource
from songbox.capture.inputs import Routing
from songbox.capture.output import OutputBuffer
from songbox.capture.source import Source, StateChange
from songbox.feedback.limits import PlaybackLimits
from songbox.feedback.targets import TargetRule
from songbox.live.pipeline import Pipeline, Results
from songbox.live.preflight import Prepared
from songbox.live.realtime import TargetBox
from songbox.live.realtime_client import RealTimePipeline
from songbox.song import Audio

MAX_CARD_WAIT_S = 10.0  # after this, a card is recorded although some of its boxes have no labels yet

RulesOf = Callable[[str], dict[str, TargetRule]]
"""Gives the present rule of each target of a box."""


class TargetStatus(NamedTuple):
    """How a box's targets are doing. `label_fault` says why the box has no labels, if it has none."""

    is_armed: bool
    fault: str
    label_fault: str
    output_delay_s: float | None  # the longest among its cards that are playing


class Pipelines(NamedTuple):
    """The pipelines for a config."""

    routing: Routing
    plain: Pipeline
    real_time: dict[RealTimePipeline, set[str]]
    """Each has its boxes under this config. One that is running may have more until `switch`."""


class Recognition:
    def __init__(self, pipelines: Pipelines) -> None:
        self.pipelines = pipelines
        # By source, as each counts its own samples, and then by box.
        self._limits: WeakKeyDictionary[Source, defaultdict[str, PlaybackLimits]] = WeakKeyDictionary()
        self._taken_over: dict[str, int] = {}  # where boxes stand that have just left a real-time process

    def process_plain(self, audio: Mapping[str, Audio]) -> Results:
        """The plain boxes' results. The real-time processes read their audio themselves."""
        if self._taken_over:
            audio = self._align(dict(audio))
        return self.pipelines.plain.process(audio)

    def receive(self) -> Results:
        return [result for pipeline in self.pipelines.real_time for result in pipeline.receive()]

    def sleep(self, seconds: float) -> bool:
        """For at most this long. Returns whether there is something to `receive`."""
        pipes = [pipeline.pipe for pipeline in self.pipelines.real_time if pipeline.pipe]
        if pipes and seconds > 0.001:  # waiting on pipes is rounded up to a whole millisecond
            return bool(wait(pipes, seconds - 0.001))
        time.sleep(seconds)
        return False

    def settled_samples(self) -> dict[str, int]:
        settled = self.pipelines.plain.settled_samples()
        for pipeline in self.pipelines.real_time:
            settled |= pipeline.settled
        return settled

    def restart(self, changes: Sequence[StateChange]) -> Results:
        """The last syllables before these breaks."""
        next_samples = {change.box: change.sample for change in changes}
        states = {change.box: change.state for change in changes}
        self._taken_over = {name: at for name, at in self._taken_over.items() if name not in states}
        results = self.pipelines.plain.restart(next_samples)
        for pipeline in self.pipelines.real_time:
            if own := {name: sample for name, sample in next_samples.items() if name in pipeline.boxes}:
                results += pipeline.restart(
                    own, {name for name in own if states[name] in ("listening", "gap")}
                )
        return results

    def set_rules(self, rules_of: RulesOf) -> None:
        for pipeline, names in self.pipelines.real_time.items():
            pipeline.set_rules({name: rules_of(name) for name in names})

    def start_ready(self) -> list[str]:
        """Start the real-time processes that are ready. Returns their boxes, which need a `restart`."""
        ready = [each for each in self.pipelines.real_time if each.is_ready and not each.is_started]
        for pipeline in ready:
            pipeline.start({}, self._limits_of(pipeline.source))
        return [name for pipeline in ready for name in pipeline.boxes]

    def switch(self, new: Pipelines, running: Collection[str], rules_of: RulesOf) -> tuple[Results, set[str]]:
        """Go over to other pipelines, in which the `running` boxes go on from where they stand.

        Returns the last results of the old ones, and the boxes that go on without a break.
        """
        results: Results = []
        states, unbroken = self.pipelines.plain.get_states(), set[str]()
        for pipeline in self.pipelines.real_time:
            if leaving := pipeline.boxes.keys() - new.real_time.get(pipeline, set()):
                last, own = pipeline.release(leaving)
                results, states, pipeline.source.is_held = results + last, states | own, False
                self._taken_over |= {name: state.stream.next_sample for name, state in own.items()}
        self.pipelines = new
        self.set_rules(rules_of)
        states = {name: state for name, state in states.items() if name in running}
        new.plain.set_states(states)
        for pipeline in new.real_time:
            if pipeline.is_started:
                unbroken.update(pipeline.boxes)
            elif pipeline.is_ready:
                own = {name: state for name, state in states.items() if name in pipeline.boxes}
                pipeline.start(own, self._limits_of(pipeline.source))
        self._taken_over = {name: at for name, at in self._taken_over.items() if name in new.plain.names}
        return results, unbroken | states.keys()

    def check_targets(self) -> dict[str, TargetStatus]:
        """Also holds back each source that has not started until its targets are ready, or have failed."""
        statuses: dict[str, TargetStatus] = {}
        held: set[Source] = set()
        for pipeline in self.pipelines.real_time:
            own = {name: self._status(pipeline, box) for name, box in pipeline.boxes.items()}
            # A file can wait for its loudspeakers too, so that none of its song is passed over.
            is_ready = (
                pipeline.is_started or time.perf_counter() > pipeline.created + MAX_CARD_WAIT_S
                if isinstance(pipeline.source, CardSource)
                else all(status.is_armed or status.fault for status in own.values())
            )
            if not is_ready and not pipeline.source.has_started:
                held.add(pipeline.source)
            pipeline.source.is_held = pipeline.source in held
            statuses |= own
        return statuses

    def close(self) -> Results:
        return [result for pipeline in self.pipelines.real_time for result in pipeline.stop()]

    def _status(self, pipeline: RealTimePipeline, box: TargetBox) -> TargetStatus:
        supervisor = pipeline.supervisor
        fault = label_fault = supervisor.fault and f"{supervisor.name}: {supervisor.fault}"
        is_armed, delays_s = pipeline.is_started, []
        for target, _, _ in box.targets:
            if target.output_device:
                card = self.pipelines.routing.cards[target.output_device][0]
                own = card.output_fault(target.max_delay_ms)
                is_armed = is_armed and card.is_playing and not own
                fault = fault or (own and f"playback on {card.name}: {own}")
                delays_s += [card.output_delay_s] * card.is_playing
        return TargetStatus(is_armed, fault, label_fault, max(delays_s, default=None))

    def _limits_of(self, source: Source) -> Mapping[str, PlaybackLimits]:
        return self._limits.setdefault(source, defaultdict(PlaybackLimits))

    def _align(self, audio: dict[str, Audio]) -> dict[str, Audio]:
        """Go on from where a real-time process stopped, which is seldom just where the daemon is."""
        for name, start in list(self._taken_over.items()):
            source, row = self.pipelines.routing.inputs[name]
            if audio.pop(name, None) is not None and start < source.position:
                del self._taken_over[name]
                block = source.ring.read([row], start, source.position)
                # If that audio has gone, a gap follows at once.
                audio |= {} if block is None else {name: block[0]}
        return audio


def make_pipelines(
    prepared: Prepared, routing: Routing, running: Collection[RealTimePipeline] = ()
) -> Pipelines:
    """A box whose work is the same stays in its `running` process, so that it misses no trigger.

    The other boxes of each source get a new process.
    """
    buffers = {card: settings.output for card, (_, settings) in routing.cards.items() if settings.output}

    def outputs_of(*boxes: TargetBox) -> dict[str, OutputBuffer]:
        cards = {each.target.output_device for box in boxes for each in box.targets}
        return {card: buffers[card] for card in buffers if card in cards}

    real_time: dict[RealTimePipeline, set[str]] = {}
    changed: defaultdict[Source, dict[str, TargetBox]] = defaultdict(dict)
    for name, targets in prepared.targets.items():
        source, row = routing.inputs[name]
        box = TargetBox(row, prepared.models[name], targets)
        if same := next((old for old in running if old.serves(source, name, box, outputs_of(box))), None):
            real_time.setdefault(same, set()).add(name)
        else:
            changed[source][name] = box
    for source, boxes in changed.items():
        real_time[RealTimePipeline(source, boxes, outputs_of(*boxes.values()))] = set(boxes)
    plain = [name for name in prepared.models if name not in prepared.targets]
    return Pipelines(routing, Pipeline(prepared.recogniser, plain), real_time)
