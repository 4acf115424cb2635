"""What the daemon does with one box's audio and syllables."""

import logging
import time
import zlib
from collections import deque
from functools import partial
from typing import TYPE_CHECKING

from songbox.capture.inputs import BoxInput
from songbox.capture.source import StateChange
from songbox.config import Box
from songbox.events import Alert, BoutEvent, ChangeEvent, GrammarEvent, State, StatusEvent, SyllableEvent
from songbox.feedback.crew import Standing
from songbox.grammar.bouts import SILENCE_SAMPLES, Bout, BoutFinder, describe
from songbox.grammar.songs import song_of
from songbox.live.alerts.box import BoxAlerts
from songbox.live.alerts.wrong_bird import MIN_SOUNDS
from songbox.live.box_events import BoxEvents
from songbox.live.box_grammar import BoxGrammar
from songbox.live.outputs import Outputs
from songbox.live.pairing import Joined
from songbox.song import SAMPLE_RATE, Audio, EarlyLabel, Syllable
from songbox.store.database.counts import CountsKey
from songbox.store.database.losses import Loss
from songbox.store.database.state import StoredState
from songbox.store.song.recorder import SongRecorder
from songbox.store.song.writer import OpenRecording

if TYPE_CHECKING:
    from songbox.model import Model

SHOWN_SYLLABLES = 64  # more than the ring's seconds can hold

log = logging.getLogger(__name__)


def subject_of(box: Box, model: "Model | None") -> CountsKey:
    return CountsKey(box.name, box.bird, model.hash if model else "")


class LiveBox:
    """Publishes, stores, records and counts. The public attributes are what metrics and the page show.

    The recogniser counts samples from the latest break in the audio, and events from the start of the stream.
    """

    def __init__(
        self, config: Box, model: "Model | None", feed: BoxInput, history: StoredState, outputs: Outputs
    ) -> None:
        self.config, self.feed, self.subject = config, feed, subject_of(config, model)
        self.state: State = "starting"
        self.detail = ""
        self.alerts: dict[Alert, str] = {}
        self.syllable_counts = dict.fromkeys(model.manifest.classes if model else [], 0)
        self.bout_count = self.gap_count = self.lost_samples = 0
        self.last_song_time = history.last_song_time
        self.latest_syllables: deque[SyllableEvent] = deque(maxlen=SHOWN_SYLLABLES)
        self.recent_grammar: GrammarEvent | None = None
        self.health = BoxAlerts(config, model.manifest.validation if model else None, outputs.identification)
        publish_change = partial(outputs.publisher.publish, ChangeEvent, config)
        self.counting = BoxGrammar(self.subject, history, outputs, publish_change)
        self.naming = BoxEvents(config, self.subject.model, feed.source.time_of, outputs)
        self.standing: Standing | None = None  # of its targets
        self._outputs, self._time_of = outputs, feed.source.time_of
        self._bouts = BoutFinder()
        self._wrong_bird_since: float | None = None
        self._lost_since: tuple[float, str] | None = None  # with the cause
        self._stored_condition = self._condition
        self._recorder = SongRecorder(self._open_recording, stagger=zlib.crc32(config.name.encode()))
        self._break_sample = self._settled_sample = self._counted_sample = self._watched_sample = 0

    @property
    def position(self) -> int:
        return self._recorder.end

    @property
    def has_heard(self) -> bool:
        """Whether there has been audio since the latest break."""
        return self._recorder.end > self._break_sample

    @property
    def background(self) -> float:
        return self._recorder.detector.background

    @property
    def is_armed(self) -> bool | None:
        return self.standing.is_armed and self.state == "listening" if self.standing else None

    def named(self, early: EarlyLabel) -> None:
        """Take an early label from the daemon's recogniser, unless the box's loop gives them sooner."""
        if not self.standing or self.standing.reached_sample is None:
            onset, decided = (
                self._break_sample + early.onset_sample,
                self._break_sample + early.decided_sample,
            )
            self.naming.early(EarlyLabel(onset, decided, early.label, early.confidence, ()))

    def sang(self, syllable: Syllable) -> None:
        onset, offset = (self._break_sample + sample for sample in syllable[:2])
        self.naming.pairing.add_syllable(Syllable(onset, offset, syllable.label, syllable.confidence))

    def publish_syllables(self, settled: int) -> None:
        if self.naming.pairing.is_holding:
            reached = self.standing.reached_sample if self.standing else None
            self._publish(self.naming.pairing.release(self._break_sample + settled, reached))

    def heard(self, audio: Audio, settled: int | None) -> None:
        """Take the audio itself. No syllable still to come starts before `settled`."""
        is_due = self._recorder.add(audio)
        self._settled_sample = self._recorder.end if settled is None else self._break_sample + settled
        if self.naming.pairing.is_holding:
            self._settled_sample = int(min(self._settled_sample, self.naming.pairing.held_from))
        if self._bouts.run:
            self._count(self._bouts.silent_until(self._settled_sample))
        if is_due:
            run = self._bouts.run
            if is_singing := self._bouts.is_singing:
                self._recorder.keep_bout(run[0].onset_sample, run[-1].offset_sample)
            self._recorder.advance(run[0].onset_sample if run and not is_singing else self._settled_sample)
            self._watch()

    def changed(self, change: StateChange) -> None:
        """The audio broke off or came back, so nothing is counted or recorded across this point."""
        self._publish(self.naming.pairing.flush(self._recorder.end))
        self.naming.pairing.restart(change.sample)
        self._count(self._bouts.end())
        self._count_heard()
        self._recorder.restart(change.sample)
        self._follow_singer()
        self._record_loss(change)
        self._break_sample = self._settled_sample = self._counted_sample = self._watched_sample = (
            change.sample
        )
        self.lost_samples += change.lost_samples
        if change.state == "gap":
            self.gap_count += 1
        else:
            self.state, self.detail = change.state, change.detail
        self._update_alerts()
        self._stored_condition = self._condition
        self._outputs.store.save(self._publish_status(change))

    def report(self) -> None:
        """Publish the state and the grammar, whether or not they have changed."""
        if self.state != "listening":  # as otherwise the audio brings them up to date
            self._follow_singer()
            self._update_alerts()
        self.report_status()
        self._count_heard()
        self.counting.follow_baseline()
        now = time.time()
        waiting = self._bouts.run[0].onset_sample if self._bouts.run else self._settled_sample
        counted_until = self._time_of(waiting) if self.state == "listening" else now
        self.recent_grammar, *_ = [
            self._outputs.publisher.publish(GrammarEvent, self.config, **fields)
            for fields in self.counting.windows(now, counted_until)
        ]

    def report_status(self) -> StatusEvent:
        return self._publish_status(
            StateChange(self.config.name, self.state, self._settled_sample, 0, self.detail)
        )

    @property
    def _condition(self) -> tuple[set[Alert], bool | None]:
        return set(self.alerts), self.is_armed

    def _publish(self, syllables: list[Joined]) -> None:
        for joined in syllables:
            event = self.naming.syllable(joined)
            self._recorder.label(joined.marked.syllable, event.masked)
            self.syllable_counts[event.label] += 1
            self.latest_syllables.append(event)
            self._count(self._bouts.add(event))
            if not event.masked:
                self._outputs.delays.syllable.observe(time.time() - event.offset_time)

    def _count(self, bout: Bout | None) -> None:
        if bout:
            is_wrong = self.naming.is_wrong_bird
            event = self._outputs.publisher.publish(
                BoutEvent, self.config, **describe(bout), wrong_bird=is_wrong
            )
            self.counting.add_bout(song_of(bout), event)
            self._recorder.keep_bout(event.onset_sample, event.offset_sample)
            if clear := [syllable for syllable in bout if not syllable.masked]:
                self.health.drift.add(clear)
            self.health.sound.sang()
            self.bout_count += 1
            if not is_wrong:
                self.last_song_time = event.offset_time

    def _count_heard(self) -> None:
        if samples := self._recorder.end - self._counted_sample:
            end = self._time_of(self._recorder.end)
            if not self.naming.is_wrong_bird:  # or the own bird would seem to have been silent
                self.counting.add_heard(end - samples / SAMPLE_RATE, end)
            self._counted_sample = self._recorder.end

    def _watch(self) -> None:
        recorder, health, now = self._recorder, self.health, time.time()
        health.sound.hear(
            (recorder.end - self._watched_sample) / SAMPLE_RATE,
            recorder.detector.background,
            is_sounding=recorder.detector.stretch is not None,
            clipped=self.feed.source.ring.clipped[self.feed.row],
            is_lit=health.lights(now) != "off",
        )
        self._watched_sample = recorder.end
        self._follow_singer()
        self._update_alerts()
        # Stored between bouts, so that whoever reads the store can take every status as a break.
        if self._condition != self._stored_condition and not (
            self._bouts.run or self.naming.pairing.is_holding
        ):
            self._stored_condition = self._condition
            self._outputs.store.save(self.report_status())

    def _follow_singer(self) -> None:
        recorder, singer = self._recorder, self.health.singer
        for excerpt in recorder.excerpts:
            if self.subject.model:
                singer.hear(excerpt)
            elif excerpt.sounds >= MIN_SOUNDS:
                self.health.sound.sang()
                self.last_song_time = time.time()
        recorder.excerpts.clear()
        singer.take_answers()
        if (is_wrong := bool(singer.sounds_like)) != self.naming.is_wrong_bird:
            self._flag_wrong_bird(singer.since_sample, is_wrong)
        recorder.trust_labels = not singer.alerts
        stretch = recorder.detector.stretch
        if not (singer.is_in_doubt or (stretch and stretch.is_song_like and not stretch.examined)):
            self.counting.test_for_changes()

    def _flag_wrong_bird(self, since_sample: int, is_wrong: bool) -> None:
        # The model can put a stretch's first onset a little earlier, and a bout is flagged whole.
        onsets = [syllable.onset_time for syllable in self._bouts.run[:1]]
        since = min([self._time_of(since_sample - SILENCE_SAMPLES // 2), *onsets])
        self._count_heard()
        self.naming.is_wrong_bird, self._wrong_bird_since = is_wrong, since if is_wrong else None
        self.counting.flag_wrong_bird(since, is_wrong)
        if is_wrong:
            self._outputs.archive.remove_labels(self.config, since)

    def _record_loss(self, change: StateChange) -> None:
        now = time.time()
        start, cause = self._lost_since or (now, change.detail)
        if change.state == "lost":
            self._lost_since = start, cause
        elif self._lost_since or change.lost_samples:
            end = self._time_of(change.sample) if change.lost_samples else now
            start = end - change.lost_samples / SAMPLE_RATE if change.lost_samples else start
            self._outputs.store.save_loss(Loss(*self.subject[:2], "audio", start, end, cause))
            self._lost_since = None

    def _update_alerts(self) -> None:
        self.health.song_fault = self._outputs.archive.fault
        self.health.loss = self._outputs.store.notice(self.config.name)
        self.health.feedback_fault = self.standing.fault if self.standing else ""
        before, self.alerts = self.alerts, self.health.alerts(time.time(), self.state == "listening")
        for name in self.alerts.keys() - before.keys():
            log.warning("box %s: %s", self.config.name, self.alerts[name])

    def _open_recording(self, start_sample: int, song_sample: int) -> OpenRecording:
        times = map(self._time_of, (start_sample, song_sample))
        return self._outputs.archive.open_recording(self.config, self.subject.model, *times)

    def _publish_status(self, change: StateChange) -> StatusEvent:
        now = time.time()
        return self._outputs.publisher.publish(
            StatusEvent,
            self.config,
            state=change.state,
            detail=change.detail,
            time=now,
            sample=change.sample,
            lost_samples=change.lost_samples,
            alerts=self.alerts,
            sounds_like=self.health.singer.sounds_like if "wrong_bird" in self.alerts else None,
            lights=self.health.lights(now),
            replay_port=self._outputs.publisher.replay_port,
            armed=self.is_armed,
            wrong_bird_since_time=self._wrong_bird_since,
        )
