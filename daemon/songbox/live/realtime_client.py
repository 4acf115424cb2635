"""The daemon's side of the real-time process of one card's boxes with targets."""

import ctypes
import time
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection

from songbox.capture.output import OutputBuffer
from songbox.capture.source import Source
from songbox.errors import SongboxError
from songbox.feedback.limits import PlaybackLimits
from songbox.feedback.targets import TargetRule, without_rule
from songbox.feedback.trials import Trial
from songbox.live.pipeline import BoxState, Results
from songbox.live.realtime import (
    Message,
    ProgressMessage,
    ReleaseMessage,
    RestartMessage,
    RulesMessage,
    StartMessage,
    TargetBox,
    run_pipeline,
)
from songbox.support.processes import PROCESSES, ChildProcess, SharedPickle
from songbox.support.supervisor import Supervisor

START_TIMEOUT_S = 60.0
STUCK_S = 2.0


class RealTimePipeline:
    """Offers a pipeline's calls for one that runs in another process, and keeps that process running."""

    def __init__(self, source: Source, boxes: dict[str, TargetBox], outputs: dict[str, OutputBuffer]) -> None:
        self.source, self.boxes, self.outputs = source, boxes, outputs
        self.supervisor = Supervisor(f"the targets on {source.name}", self._start_process, START_TIMEOUT_S)
        self.created = time.perf_counter()
        self.pipe: Connection | None = None
        self.settled: dict[str, int] = {}
        self.is_ready = False  # whether it has loaded its models
        self.is_started = False  # whether it has been told to start
        self._limits: Mapping[str, PlaybackLimits] = {}
        self._rules: Mapping[str, dict[str, TargetRule]] = {}
        self._shared_boxes, self._heartbeat = SharedPickle(boxes), PROCESSES.RawValue(ctypes.c_double)

    def serves(self, source: Source, name: str, box: TargetBox, outputs: dict[str, OutputBuffer]) -> bool:
        """Whether it does just this work for a box, which plays on these outputs."""
        own = self.boxes.get(name)
        is_same = own is not None and _describe(own) == _describe(box)
        return (
            is_same
            and source is self.source
            and all(self.outputs.get(card) is outputs[card] for card in outputs)
        )

    def set_rules(self, rules: Mapping[str, dict[str, TargetRule]]) -> None:
        """Call it before `start`, and at every tick."""
        if rules != self._rules and self.is_started:
            self._send(RulesMessage(rules))
        self._rules = rules

    def start(self, states: Mapping[str, BoxState], limits: Mapping[str, PlaybackLimits]) -> None:
        """`limits` are kept up with the process's own, so that the next process can go on from them."""
        self._limits, self.is_started, self.supervisor.fault = limits, True, ""
        self._send(StartMessage(states, {name: limits[name] for name in self.boxes}, self._rules))

    def receive(self) -> Results:
        """The results so far. It never waits, and must be called at every tick."""
        self._heartbeat.value = time.perf_counter()
        results: Results = []
        # A daemon that was held up must read its audio first, since these results may lie in a gap.
        while not (self.is_started and self.source.is_behind):
            if not (progress := self._read(0)):
                self._supervise()
                break
            results += progress.results
        return results

    def restart(self, next_samples: Mapping[str, int], listening: set[str]) -> Results:
        return self._ask(RestartMessage(next_samples, listening))[0]

    def release(self, names: set[str]) -> tuple[Results, dict[str, BoxState]]:
        """These boxes' last results, so that every sound that was played has its event, and their states.

        The process ends with its last box.
        """
        answer = self._ask(ReleaseMessage(names))
        self.boxes = {name: box for name, box in self.boxes.items() if name not in names}
        self.settled = {name: sample for name, sample in self.settled.items() if name in self.boxes}
        if not self.boxes:
            self.supervisor.stop()
        return answer

    def stop(self) -> Results:
        return self.release(set(self.boxes))[0]

    def _ask(self, message: RestartMessage | ReleaseMessage) -> tuple[Results, dict[str, BoxState]]:
        results: Results = []
        if self.is_started:
            self._send(message)
            while progress := self._read(self.supervisor.seconds_left):
                results += progress.results
                if progress.is_answer:
                    return results, progress.states or {}
            self.supervisor.expect_progress(0)
            self._supervise()
        return results, {}

    def _supervise(self) -> None:
        self.supervisor.check("it is stuck", "its process died")
        if not self.supervisor.process:
            self.pipe, self.is_ready, self.is_started = None, False, False

    def _send(self, message: Message) -> None:
        with suppress(OSError):  # the supervisor will find that the process has died
            if self.pipe:
                self.pipe.send(message)

    def _read(self, timeout_s: float) -> ProgressMessage | None:
        try:
            if not (self.pipe and self.pipe.poll(timeout_s)):
                return None
            progress: ProgressMessage = self.pipe.recv()
        except (EOFError, OSError):
            self.pipe = None
            return None
        self.supervisor.expect_progress(STUCK_S)
        self.is_ready = True
        self.settled = {name: progress.settled[name] for name in self.boxes} if self.is_started else {}
        for name, trial in progress.results:
            if isinstance(trial, Trial) and not trial.is_escape:
                target = next(each for each in self.boxes[name].targets if each.target == trial.target)
                self._limits[name].add(target, trial.early, trial.decided_sample, trial.played_sample)
        return progress

    def _start_process(self) -> ChildProcess:
        self.pipe, childs_end = PROCESSES.Pipe()
        with childs_end:  # closed here, so that the pipe ends with the process
            shared = self._shared_boxes, self.source.ring, self.outputs, self._heartbeat
            return ChildProcess(partial(run_pipeline, *shared, childs_end))


def wait_until_ready(pipelines: list[RealTimePipeline]) -> None:
    """If one fails, all are stopped. This is not for the live loop."""
    while not all(pipeline.is_ready for pipeline in pipelines):
        for pipeline in pipelines:
            pipeline.receive()
            if fault := pipeline.supervisor.fault:
                for each in pipelines:
                    each.stop()
                raise SongboxError(f"{pipeline.supervisor.name}: {fault}")
        time.sleep(0.02)


def _describe(box: TargetBox) -> object:
    return (
        box.row,
        box.model.hash,
        [(without_rule(each.target), each.sound.tobytes()) for each in box.targets],
    )
