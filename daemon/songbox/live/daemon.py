"""The live loop."""

import ctypes
import logging
import math
import threading
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from songbox.capture.inputs import Inputs
from songbox.capture.source import Source, StateChange
from songbox.config import Config
from songbox.errors import SongboxError
from songbox.feedback.crew import Crew
from songbox.feedback.loop import Watched
from songbox.feedback.posts import News
from songbox.live.box import LiveBox, subject_of
from songbox.live.outputs import Outputs, record_lost_song
from songbox.live.preflight import Prepared, prepare
from songbox.song import EarlyLabel
from songbox.store.database.records import reading
from songbox.store.database.state import StoredState, read_stored_state

REPORT_INTERVAL_S = 5.0
GREETING_INTERVAL_S = 0.2
STUCK_S = 5.0
REST_AFTER_S = 2.0
REST_MS = 48
TRIM_AFTER_S = 1.0

log = logging.getLogger(__name__)


class Plan(NamedTuple):
    """A config with all that is slow to load, so that the live loop can take it up between two ticks."""

    config: Config
    prepared: Prepared
    histories: dict[str, StoredState]


def make_plan(config: Config, outputs: Outputs) -> Plan:
    prepared = prepare(config)
    for advice in prepared.advice:
        log.warning("%s", advice)
    histories = {box.name: StoredState.empty() for box in config.box}
    try:
        with reading(outputs.store.path) as database:
            for box in config.box:
                subject = subject_of(box, prepared.models.get(box.name))
                histories[box.name] = read_stored_state(database, subject, time.time())
    except SongboxError as error:
        log.error("%s; `grammar` events will lack the counts of earlier runs", error)
    return Plan(config, prepared, histories)


def _give_back_memory() -> None:
    """Loading the models leaves holes in the heap, which glibc would keep for good."""
    with suppress(OSError, AttributeError):  # a system without glibc
        ctypes.CDLL("libc.so.6").malloc_trim(0)


class Daemon:
    def __init__(self, plan: Plan, outputs: Outputs) -> None:
        self.outputs, self.inputs = outputs, Inputs(plan.config.step_ms)
        self.recogniser = plan.prepared.recogniser
        self.crew = Crew()
        self.boxes: dict[str, LiveBox] = {}
        self.reload_fault = ""
        self._labelled: list[LiveBox] = []  # those with a model, in the recogniser's order
        self._slots: dict[str, int] = {}
        self._last_tick = self._report_due = self._greeting_due = self._last_sound = time.monotonic()
        self._to_report: list[LiveBox] = []
        self.adopt(plan)

    def wait(self) -> None:
        """Until the next tick. A silent rig is ticked less often: a syllable wakes it before it has ended.

        Targets have processes of their own, which never rest. Their news is published as it comes.
        """
        if not self.recogniser.is_quiet():
            self._last_sound = self._last_tick
        self.inputs.wait(REST_MS if self._last_tick > self._last_sound + REST_AFTER_S else 0, self._sleep)

    def tick(self) -> None:
        """Take the new audio of all boxes through the recogniser and out to the subscribers."""
        self._follow_targets()
        audio, changes = self.inputs.read()
        by_slot = {slot: audio[name] for name, slot in self._slots.items() if name in audio}
        syllables = self.recogniser.hear(by_slot)
        for slot, early in self.recogniser.early:
            self._labelled[slot].named(early)
        for slot, syllable in syllables:
            self._labelled[slot].sang(syllable)
        settled = dict(zip(self._slots, self.recogniser.settled_samples().tolist(), strict=True))
        for box, sample in zip(self._labelled, settled.values(), strict=True):
            box.publish_syllables(sample)
        for name, samples in audio.items():
            self.boxes[name].heard(samples, settled.get(name))
        if changes:
            self._break_streams(changes)
        record_lost_song(self.outputs.archive, self.outputs.store)
        self._report_in_turn()

    def adopt(self, plan: Plan) -> None:
        """Go over to a config. A box with the same bird, model and input loses no sample."""
        config, (models, recogniser, *_), histories = plan
        self.outputs.store.models.keep(models.values())
        if self.boxes:  # whoever reloads has seen them
            self.outputs.store.clear_notices()
        feeds = self.inputs.connect(config.box)
        cards: dict[Source, dict[str, Watched]] = {}
        for name, aims in plan.prepared.aims.items():
            cards.setdefault(feeds[name].source, {})[name] = Watched(feeds[name].row, models[name], aims)
        self._take(self.crew.assign(cards))
        wanted = {(subject_of(box, models.get(box.name)), feeds[box.name]) for box in config.box}
        kept = {name: box for name, box in self.boxes.items() if (box.subject, box.feed) in wanted}
        self._stop([box for name, box in self.boxes.items() if name not in kept])

        slots = {name: slot for slot, name in enumerate(models)}
        states = self.recogniser.get_states()
        recogniser.set_states({slots[name]: states[self._slots[name]] for name in slots if name in kept})
        boxes, alike = {}, defaultdict(list)
        for subject, _ in wanted:
            alike[subject[1:]].append(subject.box)
        for box in config.box:
            name, source = box.name, feeds[box.name].source
            boxes[name] = live = kept.get(name) or LiveBox(
                box, models.get(name), feeds[name], histories[name], self.outputs
            )
            if (old := self.boxes.get(name)) and old.subject == live.subject:
                live.counting = old.counting  # which is newer than the store's
            live.config, live.standing = box, None
            live.health.configure(box)
            live.health.model_fault = plan.prepared.bad_models.get(name, "")
            live.health.baseline_fault = plan.prepared.bad_baselines.get(name, "")
            # Without its file, the baseline last in use is the nearest thing.
            chosen = (
                live.counting.baseline if live.health.baseline_fault else plan.prepared.baselines.get(name)
            )
            live.counting.choose(chosen, [other for other in alike[live.subject[1:]] if other != name])
            if name not in kept and source.state != "starting":
                state = source.state if name in source.rows else "ended"
                live.changed(StateChange(name, state, source.position, detail=source.fault))
        self.config, self.recogniser, self.boxes, self._slots = config, recogniser, boxes, slots
        self._labelled, self._to_report = [boxes[name] for name in slots], []
        self.outputs.archive.keep_days = config.keep_song_days
        self.outputs.identification.identifier = plan.prepared.identifier
        self._follow_targets()
        self._trim_due = time.monotonic() + TRIM_AFTER_S  # by when the plan's models are let go

    def close(self) -> None:
        self._take(self.crew.assign({}))
        self.inputs.close()
        self._stop(list(self.boxes.values()))

    def problems(self) -> list[str]:
        """Why the daemon is not healthy."""
        problems = [
            f"box {name}: {box.detail or box.state}"
            for name, box in self.boxes.items()
            if box.state in ("starting", "lost")
        ]
        store, archive = self.outputs.store, self.outputs.archive
        for path, fault in ((store.path, store.fault), (archive.folder, archive.fault)):
            if fault:
                problems.append(f"cannot write to {path}: {fault}")
        problems += filter(None, [store.damage, store.rescue, archive.notice])
        if time.monotonic() > self._last_tick + STUCK_S:
            problems.append("the recogniser is stuck")
        return problems

    def _sleep(self, seconds: float) -> None:
        if self.crew.sleep(seconds):
            self._follow_targets()

    def _follow_targets(self) -> None:
        news, standings = self.crew.read()
        self._take(news)
        for name, standing in standings.items():
            self.boxes[name].standing = standing

    def _take(self, news: list[News]) -> None:
        for name, item in news:
            box = self.boxes[name]
            if isinstance(item, EarlyLabel):
                box.naming.early(item)
            else:
                box.naming.trial(item, box.config.target[item.aim])

    def _stop(self, boxes: Sequence[LiveBox]) -> None:
        running = [box for box in boxes if box.state != "ended"]
        self._break_streams([StateChange(box.config.name, "stopped", box.position) for box in running])
        for box in boxes:
            box.report()

    def _break_streams(self, changes: Sequence[StateChange]) -> None:
        # A flush takes time. Flushing boxes that have heard nothing could itself cause the next gap.
        ending = [self._slots[box] for box, *_ in changes if box in self._slots and self.boxes[box].has_heard]
        for slot, syllable in self.recogniser.finish_together(dict.fromkeys(ending, 0)):
            self._labelled[slot].sang(syllable)
        for change in changes:
            self.boxes[change.box].changed(change)

    def _report_in_turn(self) -> None:
        now = self._last_tick = time.monotonic()
        if now > self._greeting_due:
            self._greeting_due = now + GREETING_INTERVAL_S
            if self.outputs.publisher.has_new_subscriber():  # which needs a status to find the replay channel
                next(iter(self.boxes.values())).report_status()
        if now > self._trim_due:
            self._trim_due = math.inf
            threading.Thread(target=_give_back_memory, daemon=True).start()
        # Spread out, as all boxes reporting in one tick would delay its syllables.
        self._report_due = max(self._report_due, now - REPORT_INTERVAL_S)
        while self._report_due < now:
            self._to_report = self._to_report or list(reversed(self.boxes.values()))
            self._to_report.pop().report()
            self._report_due += REPORT_INTERVAL_S / len(self.boxes)
