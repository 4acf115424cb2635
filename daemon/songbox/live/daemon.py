"""The live loop. `Daemon.tick` takes a syllable from the microphone to the subscriber."""

import ctypes
import logging
import math
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import date
from functools import partial
from pathlib import Path
from typing import NamedTuple

from songbox.capture.inputs import Inputs
from songbox.capture.source import StateChange
from songbox.config import Config
from songbox.errors import SongboxError
from songbox.feedback.playlist_order import PlaylistHistory
from songbox.feedback.targets import TargetRule
from songbox.live.box import LiveBox, counts_key
from songbox.live.experiment import read_experiments
from songbox.live.outputs import Outputs
from songbox.live.pipeline import Results
from songbox.live.preflight import Prepared, prepare
from songbox.live.recognition import Pipelines, Recognition, make_pipelines
from songbox.live.series import ModelSeries
from songbox.live.sync import SyncPulses
from songbox.store.database.records import reading
from songbox.store.database.renditions import StoredExperiment
from songbox.store.database.state import (
    StoredState,
    read_played_today,
    read_recent_presentations,
    read_stored_state,
)

REPORT_INTERVAL_S = 5.0
SUBSCRIBER_CHECK_INTERVAL_S = 0.2
STUCK_S = 5.0
IDLE_AFTER_S = 2.0
IDLE_STEP_MS = 48
TRIM_AFTER_S = 1.0

log = logging.getLogger(__name__)


class Plan(NamedTuple):
    """A config with all that is slow to load, so that the live loop can take it up between two ticks."""

    config: Config
    prepared: Prepared
    stored: dict[str, StoredState]
    experiments: dict[str, dict[str, StoredExperiment]]  # by box and target
    histories: dict[str, PlaylistHistory]  # by bird, where it has playlists and the database could be read


def make_plan(config: Config, outputs: Outputs) -> Plan:
    prepared = prepare(config)
    for advice in prepared.advice:
        log.warning("%s", advice)
    for model in prepared.models.values():
        if model.hash not in outputs.series:
            outputs.series[model.hash] = ModelSeries(model, Path(config.state_dir), outputs.database.models)
    stored = {box.name: StoredState.empty() for box in config.box}
    experiments = {}
    histories = {}
    try:
        with reading(outputs.database.path) as database:
            played = read_played_today(database, time.time())
            for box in config.box:
                key = counts_key(box, prepared.models.get(box.name))
                stored[box.name] = read_stored_state(database, key, time.time())
                experiments[box.name] = read_experiments(database, box, key, config.box)
                if box.playlist:
                    recent = read_recent_presentations(database, box.bird, time.time())
                    histories[box.bird] = history = PlaylistHistory(recent)
                    history.other_names[date.today()] = sum(
                        seconds for name, bird, seconds in played if name == box.name and bird != box.bird
                    )
    except SongboxError as error:
        log.error(
            "%s; `grammar` events will lack the counts of earlier runs, and thresholds start again", error
        )
    return Plan(config, prepared, stored, experiments, histories)


class Daemon:
    def __init__(self, plan: Plan, outputs: Outputs) -> None:
        self.outputs, self.inputs = outputs, Inputs(plan.config.step_ms)
        routing = self.inputs.route(plan.config.box, plan.prepared.same_cards)
        pipelines = make_pipelines(plan.prepared, routing)
        self.recognition = Recognition(pipelines)
        self.boxes: dict[str, LiveBox] = {}
        self._histories: dict[str, PlaylistHistory] = {}
        self.reload_fault, self._sync = "", SyncPulses(outputs)
        self._last_tick = self._report_due = self._subscribers_due = self._last_sound = time.monotonic()
        self.adopt(plan, pipelines)

    @property
    def provider(self) -> str:
        return self.recognition.pipelines.plain.recogniser.provider

    def tick(self) -> None:
        """Take the new audio through the pipeline, and out to the subscribers and the disk.

        A box with targets is recognised in a real-time process instead, and only its results come here.
        """
        audio, breaks = self.inputs.read()
        self._publish(self.recognition.process_plain(audio))
        settled = self.recognition.settled_samples()
        self._sync.tick(self.inputs.extra_audio)
        for name, extra in self.inputs.extra_audio.items():
            self.boxes[name].on_extra_audio(extra)
        for name, samples in audio.items():
            self.boxes[name].on_audio(samples, settled.get(name, 0))
        if breaks:
            self._on_breaks(breaks)
        self._receive_from_real_time()
        for box in self._with_playlists:
            box.player.step(box.state == "listening")
        self._do_periodic_work()

    def wait(self) -> None:
        """Until the next tick. A silent rig is ticked less often, and a syllable wakes it before it ends."""
        if not self.recognition.pipelines.plain.recogniser.is_quiet():
            self._last_sound = self._last_tick
        self.inputs.wait(
            IDLE_STEP_MS if self._last_tick > self._last_sound + IDLE_AFTER_S else 0, self._sleep
        )

    def adopt(self, plan: Plan, pipelines: Pipelines) -> None:
        """Go over to a config. A box with the same bird, model and input loses no sample."""
        config, prepared = plan.config, plan.prepared
        keys = {box.name: counts_key(box, prepared.models.get(box.name)) for box in config.box}
        inputs, old_boxes = pipelines.routing.inputs, self.boxes
        kept = {
            name: box
            for name, box in old_boxes.items()
            if (box.key, box.input) == (keys.get(name), inputs.get(name))
        }
        self._stop([box for name, box in old_boxes.items() if name not in kept])
        running = [name for name, box in kept.items() if box.state == "listening"]
        boxes = self._make_boxes(plan, pipelines, kept)
        last_results, unbroken = self.recognition.switch(pipelines, running, partial(_rules, boxes))
        self._publish(last_results)
        self.inputs.connect(pipelines.routing)

        self.config, self.boxes = config, boxes
        self._sync.configure(self.boxes, pipelines.routing)
        self._to_report: list[LiveBox] = []
        self._with_playlists = self._configure_playlists(plan)
        self._resume_labels(name for name in running if name in prepared.models and name not in unbroken)
        # A new box on a source that is running takes on its state.
        sources = {name: inputs[name].source for name in self.boxes if name not in kept}
        self._on_breaks(
            [source.change_for(name) for name, source in sources.items() if source.state != "starting"]
        )
        self._receive_from_real_time()
        if old_boxes:  # whoever reloads has seen the notices
            self.outputs.database.clear_notices()
        self.outputs.database.models.keep(prepared.models.values())
        self.outputs.song_writer.keep_days = config.keep_song_days
        self.outputs.identifier = prepared.identifier
        self._trim_due = time.monotonic() + TRIM_AFTER_S  # by when the plan's models have been let go

    def close(self) -> None:
        self._stop(list(self.boxes.values()))
        self._publish(self.recognition.close())
        self.inputs.close()

    def problems(self) -> list[str]:
        """Why the daemon is not healthy."""
        problems = [
            f"box {name}: {box.detail or box.state}"
            for name, box in self.boxes.items()
            if box.state in ("starting", "lost")
        ]
        database, song_writer = self.outputs.database, self.outputs.song_writer
        for path, fault in ((database.path, database.fault), (song_writer.folder, song_writer.fault)):
            if fault:
                problems.append(f"cannot write to {path}: {fault}")
        problems += filter(
            None, [database.damage, database.rescue, database.models.fault, song_writer.notice]
        )
        if time.monotonic() > self._last_tick + STUCK_S:
            problems.append("the recogniser is stuck")
        return problems

    def _make_boxes(self, plan: Plan, pipelines: Pipelines, kept: dict[str, LiveBox]) -> dict[str, LiveBox]:
        config, prepared, stored = plan.config, plan.prepared, plan.stored
        boxes, alike = {}, defaultdict(list)
        for box in config.box:
            name, model = box.name, prepared.models.get(box.name)
            boxes[name] = live = kept.get(name) or LiveBox(
                box, model, pipelines.routing.inputs[name], stored[name], self.outputs
            )
            if (old := self.boxes.get(name)) and old.key == live.key:
                live.grammar = old.grammar  # which is newer than the stored one
            live.configure(box, prepared.bad_models.get(name, ""), prepared.bad_baselines.get(name, ""))
            before = old.events.experiments if old and old.key.bird == box.bird else None
            targets = [each.target for each in prepared.targets.get(name, ())]
            live.events.experiments.configure(targets, plan.experiments.get(name, {}), before)
            alike[live.key.bird, live.key.model].append(name)
        for name, live in boxes.items():
            # Without its file, the baseline last in use is the nearest thing.
            chosen = live.grammar.baseline if name in prepared.bad_baselines else prepared.baselines.get(name)
            live.grammar.choose(
                chosen, [other for other in alike[live.key.bird, live.key.model] if other != name]
            )
        return boxes

    def _configure_playlists(self, plan: Plan) -> list[LiveBox]:
        for bird, stored in plan.histories.items():  # A history in use is newer than the stored one.
            self._histories.setdefault(bird, stored).other_names = stored.other_names
        cards = {name: card for name, (card, _) in self.inputs.routing.cards.items()}
        for name, box in self.boxes.items():
            playlists = plan.prepared.playlists.get(name, [])
            fault = plan.prepared.bad_playlists.get(name, "")
            history = self._histories.get(box.config.bird)
            if playlists and not history:  # Playing from the start could repeat an experiment.
                playlists, fault = [], "the database cannot say where they stood; reload once it can be read"
            box.player.configure(playlists, cards, history or PlaylistHistory(), fault)
        return [box for box in self.boxes.values() if box.player.playlists]

    def _publish(self, results: Results) -> None:
        for name, result in results:
            self.boxes[name].on_result(result)

    def _sleep(self, seconds: float) -> None:
        if self.outputs.measuring.run_briefly(seconds) or self.recognition.sleep(seconds):
            self._receive_from_real_time()

    def _receive_from_real_time(self) -> None:
        """Publish the results of the boxes with targets, and keep their processes running."""
        self._publish(self.recognition.receive())
        self.recognition.set_rules(partial(_rules, self.boxes))
        self._resume_labels(self.recognition.start_ready())
        for name, status in self.recognition.check_targets().items():
            self.boxes[name].target_status = status

    def _resume_labels(self, names: Iterable[str]) -> None:
        """These boxes have been recorded without a pipeline, and now have one again."""
        if boxes := [self.boxes[name] for name in names if self.boxes[name].state == "listening"]:
            self.recognition.restart(
                [StateChange(box.config.name, "listening", box.position) for box in boxes]
            )
            for box in boxes:
                box.record_missing_labels()

    def _on_breaks(self, breaks: Sequence[StateChange]) -> None:
        for name, result in self.recognition.restart(breaks):
            self.boxes[name].on_result(result, is_last=True)
        statuses = self.recognition.check_targets()
        for change in breaks:
            box = self.boxes[change.box]
            box.target_status = statuses.get(change.box)
            if box.target_status and box.target_status.label_fault:
                box.record_missing_labels()
            box.on_break(change)

    def _stop(self, boxes: Sequence[LiveBox]) -> None:
        for box in boxes:
            box.player.stop()
        self._sync.flush()
        self._on_breaks(
            [StateChange(box.config.name, "stopped", box.position) for box in boxes if box.state != "ended"]
        )
        for box in boxes:
            box.report()

    def _do_periodic_work(self) -> None:
        now = self._last_tick = time.monotonic()
        self.outputs.record_lost_song()
        self.outputs.measuring.run_overdue(max((each.lag_s for each in self.inputs.sources), default=0))
        if now > self._subscribers_due:
            self._subscribers_due = now + SUBSCRIBER_CHECK_INTERVAL_S
            if self.outputs.publisher.has_new_subscriber():  # which needs a status to find the replay channel
                next(iter(self.boxes.values())).report_status()
        if now > self._trim_due:
            self._trim_due = math.inf
            self.outputs.background.submit(_trim_heap)
        # The boxes take turns, as all of them reporting in one tick would delay its syllables.
        self._report_due = max(self._report_due, now - REPORT_INTERVAL_S)
        while self._report_due < now:
            self._to_report = self._to_report or list(reversed(self.boxes.values()))
            self._to_report.pop().report()
            self._report_due += REPORT_INTERVAL_S / len(self.boxes)


def _rules(boxes: dict[str, LiveBox], name: str) -> dict[str, TargetRule]:
    rules, series = boxes[name].events.experiments.rules(), boxes[name].series
    return {target: rule._replace(series=series.known if series else None) for target, rule in rules.items()}


def _trim_heap() -> None:
    """Loading the models leaves holes in the heap, which glibc would keep for good."""
    with suppress(OSError, AttributeError):  # a system without glibc
        ctypes.CDLL("libc.so.6").malloc_trim(0)
