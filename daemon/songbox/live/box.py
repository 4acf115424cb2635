"""What the daemon does with one box's audio and labels."""

import logging
import time
import zlib
from collections import deque
from functools import partial
from typing import TYPE_CHECKING, Literal

from songbox.capture.inputs import BoxInput
from songbox.capture.source import ExtraAudio, StateChange
from songbox.config import Box
from songbox.events import (
    Alert,
    BoutEvent,
    ChangeEvent,
    GrammarEvent,
    State,
    StatusEvent,
    SyllableEvent,
    TrialKind,
)
from songbox.feedback.pending import FinalSyllable, MaskedEarlyLabel
from songbox.grammar.bouts import SILENCE_SAMPLES, BoutFinder, bout_fields, song_of
from songbox.live.alerts.box import BoxAlerts
from songbox.live.alerts.wrong_bird import MIN_SOUNDS, WrongBirdMonitor
from songbox.live.box_events import BoxEvents
from songbox.live.box_grammar import BoxGrammar
from songbox.live.box_measure_changes import BoxMeasureChanges
from songbox.live.box_measures import BoxMeasures
from songbox.live.outputs import Outputs
from songbox.live.pipeline import Result
from songbox.live.playback import PlaylistPlayer
from songbox.live.recognition import TargetStatus
from songbox.recordings.masks import StreamPosition
from songbox.song import SAMPLE_RATE, Audio
from songbox.store.database.counts import CountsKey
from songbox.store.database.losses import Loss
from songbox.store.database.state import StoredState
from songbox.store.song.recorder import SongRecorder
from songbox.store.song.writer import OpenRecording

if TYPE_CHECKING:
    from songbox.model import Model

SHOWN_SYLLABLES = 64  # more than the seconds in the ring buffer can hold

log = logging.getLogger(__name__)


def counts_key(box: Box, model: "Model | None") -> CountsKey:
    return CountsKey(box.name, box.bird, model.hash if model else "")


class LiveBox:
    """Publishes, stores, records and counts. The public attributes are what the metrics and the room show."""

    def __init__(
        self, config: Box, model: "Model | None", box_input: BoxInput, stored: StoredState, outputs: Outputs
    ) -> None:
        self.config, self.input, self.key = config, box_input, counts_key(config, model)
        self.state: State = "starting"
        self.detail = ""
        self.alerts: dict[Alert, str] = {}
        self.target_status: TargetStatus | None = None
        self.syllable_counts = dict.fromkeys(model.manifest.classes if model else [], 0)
        self.bout_count = self.gap_count = self.lost_samples = 0
        self.last_song_time = stored.last_song_time
        self.latest_syllables: deque[SyllableEvent] = deque(maxlen=SHOWN_SYLLABLES)
        self.recent_grammar: GrammarEvent | None = None
        self._outputs, self._time_of = outputs, box_input.source.time_of
        singer = WrongBirdMonitor(config.bird, outputs.identify)
        self.monitors = BoxAlerts(config, model.manifest.validation if model else None, singer)
        publish_change = partial(outputs.publisher.publish, ChangeEvent, config)
        self.grammar = BoxGrammar(self.key, stored, outputs, publish_change)
        self.measure_changes = BoxMeasureChanges(
            self.key, stored.last_measure_change, outputs, publish_change
        )
        self.events = BoxEvents(config, self.key.model, self._time_of, outputs)
        self.series = outputs.series[model.hash] if model else None
        self._bouts = BoutFinder[SyllableEvent]()
        self._bout_trial: TrialKind | None = None
        self._recorder = SongRecorder(self._open_recording, stagger=zlib.crc32(config.name.encode()))
        self.player = PlaylistPlayer(
            config, box_input, outputs, self._recorder.mask_presentation, self._is_quiet
        )
        self._measures = BoxMeasures(self.key, self.series, self._time_of, outputs, self.player.masks.covers)
        self._wrong_bird_since: float | None = None
        self._lost_since: tuple[float, str] | None = None  # with the cause
        self._stored_condition = self._condition
        self._settled_sample = self._counted_sample = self._monitored_sample = 0

    @property
    def position(self) -> int:
        return self._recorder.end

    @property
    def background(self) -> float:
        return self._recorder.detector.background

    @property
    def is_armed(self) -> bool | None:
        return self.target_status.is_armed and self.state == "listening" if self.target_status else None

    def configure(self, config: Box, model_fault: str, baseline_fault: str) -> None:
        self.config, self.target_status = config, self.target_status if config.target else None
        self._recorder.configure(config.save, config.extra_channels)
        self.monitors.configure(config)
        self.monitors.faults |= {"bad_model": model_fault, "bad_baseline": baseline_fault}

    def on_result(self, result: Result, is_last: bool = False) -> None:
        """Publish what the pipeline has decided. `is_last` says that the audio breaks off now."""
        if isinstance(result, MaskedEarlyLabel):
            if not self.player.masks.covers(result.early.onset_sample, result.early.decided_sample):
                self.events.on_early(result)
        elif not isinstance(result, FinalSyllable):
            self.events.on_trial(result)
        elif not is_last:
            self._on_syllable(result)
        # A mask, or a real-time process that is ahead of the daemon, can reach past the break.
        elif (syllable := result.syllable).onset_sample < self.position:
            end = min(syllable.offset_sample, self.position)
            self._on_syllable(result._replace(syllable=syllable._replace(offset_sample=end)))

    def on_extra_audio(self, extra: ExtraAudio) -> None:
        """Take the other inputs' samples. They start at `position`, and `on_audio` follows with the same."""
        self._recorder.add_extra(extra)

    def on_audio(self, audio: Audio, settled: int) -> None:
        """Record the audio. No syllable that is still to come starts before the sample `settled`."""
        is_due, end = self._recorder.add(audio), self._recorder.end
        # This runs for every box in every tick, so it calls as little as it can.
        if settled > end or not self.key.model:
            settled = end
        if settled > self._settled_sample:
            self._settled_sample = settled
        if self._bouts.run and (bout := self._bouts.silent_until(self._settled_sample)):
            self._on_bout(bout)
        if is_due:
            self._advance()

    def on_break(self, change: StateChange, lost: Literal["audio", "records"] = "audio") -> None:
        """The audio broke off or came back, so nothing is counted or recorded across this point."""
        self.events.on_break()
        self.player.masks.on_break()
        self._on_bout(self._bouts.end())
        self._count_heard(self.position if lost == "audio" else self._settled_sample)
        self._recorder.restart(change.sample)
        self._measures.on_break(self._recorder.latest_chunk, change.sample)
        self._identify_singer()
        self._record_loss(change, lost)
        self._settled_sample = self._counted_sample = self._monitored_sample = change.sample
        self.lost_samples += change.lost_samples
        if change.state == "gap":
            self.gap_count += 1
        else:
            self.state, self.detail = change.state, change.detail
        self._update_alerts()
        self._stored_condition = self._condition
        self._outputs.database.save(self._publish_status(change))

    def record_missing_labels(self) -> None:
        """The box's real-time process has failed, so its latest audio was recorded but not labelled."""
        if missed := self.position - self._settled_sample:
            cause = "the process that labels this box for its targets had failed"
            self.on_break(StateChange(self.config.name, "gap", self.position, missed, cause), "records")

    def report(self) -> None:
        """Publish the state and the grammar, whether or not they have changed."""
        if self.state != "listening":  # as otherwise the audio brings these up to date
            self._identify_singer()
            self._update_alerts()
        self.report_status()
        self._count_heard(self._settled_sample)
        self.grammar.follow_baseline()
        self.measure_changes.follow()
        now = time.time()
        waiting = self._bouts.run[0].onset_sample if self._bouts.run else self._settled_sample
        counted_until = self._time_of(waiting) if self.state == "listening" else now
        self.recent_grammar, *_ = [
            self._outputs.publisher.publish(GrammarEvent, self.config, **fields)
            for fields in self.grammar.windows(now, counted_until)
        ]

    def report_status(self) -> StatusEvent:
        return self._publish_status(
            StateChange(self.config.name, self.state, self._settled_sample, 0, self.detail)
        )

    @property
    def _condition(self) -> tuple[set[Alert], bool | None]:
        return set(self.alerts), self.is_armed

    def _advance(self) -> None:
        run = self._bouts.run
        if is_singing := self._bouts.is_singing:
            self._recorder.keep_bout(run[0].onset_sample, run[-1].offset_sample)
        self._recorder.advance(run[0].onset_sample if run and not is_singing else self._settled_sample)
        self._measures.advance(self._recorder.latest_chunk, self._settled_sample)
        self._monitor()

    def _is_quiet(self, seconds: float) -> bool:
        """Whether the bird has not sung for this long, and makes no sound now that may become song."""

        def seems_quiet() -> bool:
            sung_until = self._recorder.sung_until
            has_sung = sung_until is not None and self.position < sung_until + seconds * SAMPLE_RATE
            return not (has_sung or self._recorder.detector.stretch or self._bouts.run)

        if seems_quiet():  # The detectors have yet to hear up to half a second.
            self._advance()
        return seems_quiet()

    def _on_syllable(self, heard: FinalSyllable) -> None:
        for final in self.player.masks.apply(heard):
            self._on_own_syllable(final)

    def _on_own_syllable(self, final: FinalSyllable) -> None:
        event = self.events.on_syllable(final)
        self._recorder.label(final.syllable, final.masked)
        self._measures.on_syllable(event)
        self.syllable_counts[event.label] += 1
        self.latest_syllables.append(event)
        self._on_bout(self._bouts.add(event))
        # A bout during which the feedback began or ended is of neither kind.
        is_alike = len(self._bouts.run) == 1 or final.bout_trial == self._bout_trial
        self._bout_trial = final.bout_trial if is_alike else None
        if not event.masked:
            self._outputs.latencies.syllable.observe(time.time() - event.offset_time)

    def _on_bout(self, bout: list[SyllableEvent] | None) -> None:
        if not bout:
            return
        is_wrong = self.events.is_wrong_bird
        event = self._outputs.publisher.publish(
            BoutEvent, self.config, **bout_fields(bout), wrong_bird=is_wrong, trial=self._bout_trial
        )
        self.grammar.add_bout(song_of(bout), event)
        self._recorder.keep_bout(event.onset_sample, event.offset_sample)
        if unmasked := [syllable for syllable in bout if not syllable.masked]:
            self.monitors.drift.add(unmasked)
        self.monitors.sound.on_song()
        self.bout_count += 1
        if not is_wrong:
            self.last_song_time = event.offset_time

    def _count_heard(self, until: int) -> None:
        """Song under a presentation is not counted, so neither is that time, or rates would be too low."""
        for first, last in self.player.masks.uncovered(self._counted_sample, until):
            end = self._time_of(last)
            self.grammar.add_heard(end - (last - first) / SAMPLE_RATE, end, self.events.is_wrong_bird)
        self._counted_sample = max(self._counted_sample, until)

    def _monitor(self) -> None:
        source, row = self.input
        self.monitors.sound.on_audio(
            (self.position - self._monitored_sample) / SAMPLE_RATE,
            self.background,
            is_sounding=self._recorder.detector.stretch is not None,
            clipped=source.ring.clipped[row],
            is_lit=self.monitors.lights(time.time()) != "off",
        )
        self._monitored_sample = self.position
        self._identify_singer()
        self._update_alerts()
        # A status is stored between bouts only, so that a reader of the database can take each as a break.
        if self._condition != self._stored_condition and not self._bouts.run:
            self._stored_condition = self._condition
            self._outputs.database.save(self.report_status())

    def _identify_singer(self) -> None:
        recorder, singer = self._recorder, self.monitors.singer
        is_labelled = self.key.model and not (self.target_status and self.target_status.label_fault)
        for excerpt in recorder.excerpts:
            if is_labelled:
                singer.on_excerpt(excerpt)
            elif excerpt.sounds >= MIN_SOUNDS:
                self.monitors.sound.on_song()
                self.last_song_time = time.time()
        recorder.excerpts.clear()
        singer.take_answer()
        if (is_wrong := bool(singer.sounds_like)) != self.events.is_wrong_bird:
            self._flag_wrong_bird(singer.since_sample, is_wrong)
        recorder.trust_labels = not singer.alerts
        stretch = recorder.detector.stretch
        if not (singer.is_in_doubt or (stretch and stretch.is_song_like and not stretch.examined)):
            self.grammar.test_for_changes()

    def _flag_wrong_bird(self, since_sample: int, is_wrong: bool) -> None:
        # The model can put a stretch's first onset a little earlier, and a bout is flagged whole.
        onsets = [syllable.onset_time for syllable in self._bouts.run[:1]]
        since = min([self._time_of(since_sample - SILENCE_SAMPLES // 2), *onsets])
        self._count_heard(self._settled_sample)
        self.events.is_wrong_bird, self._wrong_bird_since = is_wrong, since if is_wrong else None
        self.grammar.flag_wrong_bird(since, is_wrong)
        if is_wrong:
            self._outputs.song_writer.remove_labels(self.config, since)
            self.events.experiments.forget_since(since)

    def _record_loss(self, change: StateChange, lost: Literal["audio", "records"]) -> None:
        now = time.time()
        start, cause = self._lost_since or (now, change.detail)
        if change.state == "lost":
            self._lost_since = start, cause
        elif self._lost_since or change.lost_samples:
            end = self._time_of(change.sample) if change.lost_samples else now
            start = end - change.lost_samples / SAMPLE_RATE if change.lost_samples else start
            self._outputs.database.save_loss(Loss(self.key.box, self.key.bird, lost, start, end, cause))
            self._lost_since = None

    def _update_alerts(self) -> None:
        self.monitors.faults |= {
            "song_not_saved": self._outputs.song_writer.fault,
            "data_lost": self._outputs.database.notice(self.config.name),
            "no_playback": self.player.fault,
            "no_feedback": self.target_status.fault if self.target_status else "",
        }
        before, self.alerts = self.alerts, self.monitors.alerts(time.time(), self.state == "listening")
        for name in self.alerts.keys() - before.keys():
            log.warning("box %s: %s", self.config.name, self.alerts[name])

    def _open_recording(self, start_sample: int, song_sample: int) -> OpenRecording:
        start = StreamPosition(self._outputs.database.run, start_sample, self._time_of(start_sample))
        return self._outputs.song_writer.open_recording(
            self.config, self.key.model, start.time, self._time_of(song_sample), start
        )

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
            sounds_like=self.monitors.singer.sounds_like if "wrong_bird" in self.alerts else None,
            lights=self.monitors.lights(now),
            replay_port=self._outputs.publisher.replay_port,
            armed=self.is_armed,
            wrong_bird_since_time=self._wrong_bird_since,
        )
