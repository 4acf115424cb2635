"""The Prometheus metrics. They are read off the boxes at each scrape, and cost nothing in between."""

import heapq
import itertools
import math
import time
from collections.abc import Iterator
from typing import get_args

from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from songbox.events import Alert, Figures, Outcome, Phase, PresentationOutcome
from songbox.live.box import LiveBox
from songbox.live.daemon import Daemon
from songbox.song import SAMPLE_RATE

QUIETEST = 1e-7  # -140 dBFS stands for digital silence
MAX_TRANSITIONS = 64  # for each box; a large repertoire has thousands
MAX_BRANCHES = 24

HELP = {
    "provider_info": "Where the network really runs.",
    "reload_failed": "1 if the latest reload was refused.",
    "disk_failing": "1 while the database or the song cannot be written, or too slowly.",
    "database_damaged": "1 while a damaged database lies beside the new one.",
    "state_displaced": "1 for a while after the database or the song's folders were moved or deleted.",
    "disk_free_bytes": "Free space in the state folder.",
    "store_backlog": "Records waiting to be written to the database.",
    "store_dropped_total": "Records never stored because the backlog was full.",
    "song_files_total": "Recordings saved.",
    "song_backlog_seconds": "Song waiting to be written.",
    "song_dropped_seconds_total": "Song never saved because the backlog was full.",
    "model_info": "The hash of the box's model.",
    "listening": "1 while the box's audio is arriving.",
    "lights_on": "1 while the box's schedule has the lights on.",
    "alert": "1 while the box has this alert.",
    "sounds_like_info": "The other bird that is heard in the box.",
    "level_dbfs": "RMS level over the last quarter second.",
    "peak_dbfs": "Peak level over the last quarter second.",
    "clipped_samples_total": "Samples at full scale.",
    "overflows_total": "Gaps in the audio, from the card or from overload.",
    "lost_seconds_total": "Audio not heard, counted when hearing resumes.",
    "lag_seconds": "Age of the oldest sample at the latest read.",
    "syllables_total": "Syllables published, in bouts or not.",
    "early_labels_total": "Early labels published.",
    "targets_armed": "1 while the box's targets can trigger and play.",
    "output_delay_seconds": "The time that the output card needs, at present, to begin a sound.",
    "triggers_total": "Triggers, by target and by what came of them.",
    "escapes_total": "Syllables that fit a target's pattern but not its pitch rule.",
    "target_phase": "1 for the dated phase that the target is in.",
    "target_on": "1 while the target's phase, hours and threshold let it give feedback.",
    "target_threshold_hertz": "The pitch threshold in force.",
    "target_pitch_hertz": "Median pitch of the target's latest 100 renditions.",
    "target_trigger_ratio": "Share of the latest 100 renditions that triggered.",
    "target_wanted_trigger_ratio": "The target's trigger_share.",
    "presentations_total": "Stimuli that a playlist began, by whether they played whole.",
    "playlist_remaining": "Presentations that a playlist has still to play; today's, if it is daily.",
    "playlist_today_seconds": "Sound that a playlist has played since midnight.",
    "bouts_total": "Bouts published.",
    "last_song_timestamp_seconds": "When the latest song ended.",
    "confidence": "Mean confidence of the latest named syllables in bouts.",
    "unknown_ratio": "Share of the latest syllables in bouts that are unknown.",
    "grammar_syllables": "Syllables in bouts in the last 60 minutes.",
    "grammar_transitions": "The commonest transitions in bouts in the last 60 minutes.",
    "syllable_entropy": "Bits of entropy of the labels in the last 60 minutes.",
    "transition_entropy": "Bits of entropy of a label given the one before, in the last 60 minutes.",
    "branch_probability": "Of a next label at the busiest branch points, in the last 60 minutes.",
    "branch_probability_low": "The lower end of its 95% interval.",
    "branch_probability_high": "The upper end of its 95% interval.",
    "run_length_mean": "Mean length of a label's runs in the last 60 minutes.",
    "bouts_per_hour": "Bouts per hour heard, in the last 60 minutes.",
    "grammar_entropy": "Bits of entropy of a label given its context, in the last 60 minutes.",
    "grammar_surprise": "Bits per syllable under the baseline, in the last 60 minutes.",
    "baseline_info": "The hash of the baseline in use.",
    "grammar_changes_total": "Changes of grammar published.",
    "grammar_change_timestamp_seconds": "When the latest change of grammar was confirmed.",
    "measure_change_timestamp_seconds": "When the latest change in the sound of a class was confirmed.",
}

Reading = tuple[str, dict[str, str], float | None]
"""A metric's name, labels and value. With no value it is left out."""


def make_registry(daemon: Daemon) -> CollectorRegistry:
    registry = CollectorRegistry()
    registry.register(_Metrics(daemon))
    registry.register(daemon.outputs.latencies.syllable)
    registry.register(daemon.outputs.latencies.playback)
    ProcessCollector(namespace="songbox", registry=registry)
    return registry


def dbfs(level: float) -> float:
    return 20 * math.log10(max(level, QUIETEST))


class _Metrics(Collector):
    def __init__(self, daemon: Daemon) -> None:
        self._daemon = daemon

    def collect(self) -> list[Metric]:
        families = {
            name: Metric(
                f"songbox_{name.removesuffix('_total')}",
                text,
                "counter" if name.endswith("_total") else "gauge",
            )
            for name, text in HELP.items()
        }
        for name, labels, value in _readings(self._daemon):
            if value is not None:
                families[name].add_sample(f"songbox_{name}", labels, value)
        return list(families.values())


def _readings(daemon: Daemon) -> Iterator[Reading]:
    database, song_writer = daemon.outputs.database, daemon.outputs.song_writer
    yield "provider_info", {"provider": daemon.provider}, 1
    yield "reload_failed", {}, bool(daemon.reload_fault)
    yield "disk_failing", {}, bool(database.fault or song_writer.fault)
    yield "database_damaged", {}, bool(database.damage)
    yield "state_displaced", {}, bool(database.rescue or song_writer.notice)
    yield "disk_free_bytes", {}, song_writer.free_bytes
    yield "store_backlog", {}, len(database.backlog)
    yield "store_dropped_total", {}, database.dropped
    yield "song_files_total", {}, song_writer.saved_files
    yield "song_backlog_seconds", {}, song_writer.waiting_samples / SAMPLE_RATE
    yield "song_dropped_seconds_total", {}, song_writer.dropped_samples / SAMPLE_RATE
    for box in daemon.boxes.values():
        for name, labels, value in (
            *_sound(box),
            *_health(box),
            *_song(box),
            *_targets(box),
            *_playlists(box),
            *_experiments(box),
        ):
            yield name, {"box": box.config.name, "bird": box.config.bird, **labels}, value


def _sound(box: LiveBox) -> Iterator[Reading]:
    source, row = box.input
    yield "listening", {}, box.state == "listening"
    yield "clipped_samples_total", {}, source.ring.clipped[row]
    yield "overflows_total", {}, box.gap_count
    yield "lost_seconds_total", {}, box.lost_samples / SAMPLE_RATE
    if box.state == "listening":
        yield "lag_seconds", {}, source.lag_s
        yield "level_dbfs", {}, dbfs(source.ring.rms[row])
        yield "peak_dbfs", {}, dbfs(source.ring.peak[row])


def _health(box: LiveBox) -> Iterator[Reading]:
    for alert in get_args(Alert):
        yield "alert", {"alert": alert}, alert in box.alerts
    if other := box.monitors.singer.sounds_like:
        yield "sounds_like_info", {"sounds_like": other}, 1
    if lights := box.monitors.lights(time.time()):
        yield "lights_on", {}, lights == "on"
    yield "last_song_timestamp_seconds", {}, box.last_song_time
    yield "confidence", {}, box.monitors.drift.confidence
    yield "unknown_ratio", {}, box.monitors.drift.unknown_share


def _song(box: LiveBox) -> Iterator[Reading]:
    if box.key.model:
        yield "model_info", {"model": box.key.model}, 1
    yield "bouts_total", {}, box.bout_count
    for label, count in box.syllable_counts.items():
        yield "syllables_total", {"label": label}, count
    yield "grammar_changes_total", {}, box.grammar.change_count
    if change := box.grammar.last_change:
        yield (
            "grammar_change_timestamp_seconds",
            {"context": change.context, "next": change.label},
            change.time,
        )
    if change := box.measure_changes.last_change:
        labels = {"label": change.label, "measure": str(change.measure)}
        yield "measure_change_timestamp_seconds", labels, change.time
    if baseline := box.grammar.baseline:
        yield "baseline_info", {"baseline": baseline.id}, 1
    if grammar := box.recent_grammar:
        yield from _figures(grammar.figures)
        for label, count in grammar.syllables.items():
            yield "grammar_syllables", {"label": label}, count
        pairs = (
            (n, label, to) for label, following in grammar.transitions.items() for to, n in following.items()
        )
        for count, label, to in heapq.nlargest(MAX_TRANSITIONS, pairs):
            yield "grammar_transitions", {"label": label, "next": to}, count
        yield "syllable_entropy", {}, grammar.syllable_entropy_bits
        yield "transition_entropy", {}, grammar.transition_entropy_bits


def _targets(box: LiveBox) -> Iterator[Reading]:
    yield "early_labels_total", {}, box.events.early_count
    yield "targets_armed", {}, box.is_armed
    yield "output_delay_seconds", {}, box.target_status and box.target_status.output_delay_s
    for target in box.config.target:
        yield "escapes_total", {"target": target.name}, box.events.escapes[target.name]
        for outcome in get_args(Outcome):
            yield (
                "triggers_total",
                {"target": target.name, "outcome": outcome},
                box.events.outcomes[target.name, outcome],
            )


def _experiments(box: LiveBox) -> Iterator[Reading]:
    for summary in box.events.experiments.summaries():
        labels = {"target": summary["name"]}
        yield "target_on", labels, summary["is_on"]
        yield "target_threshold_hertz", labels, summary["threshold_hz"]
        yield "target_pitch_hertz", labels, summary["pitch_hz"]
        yield "target_trigger_ratio", labels, summary["trigger_share"]
        yield "target_wanted_trigger_ratio", labels, summary["wanted_trigger_share"]
        for phase in get_args(Phase) if summary["phase"] else ():
            yield "target_phase", labels | {"phase": phase}, phase == summary["phase"]


def _playlists(box: LiveBox) -> Iterator[Reading]:
    for name, _, done, total, seconds_today in box.player.statuses:
        yield "playlist_remaining", {"playlist": name}, total - done
        yield "playlist_today_seconds", {"playlist": name}, seconds_today
        for outcome in get_args(PresentationOutcome):
            yield (
                "presentations_total",
                {"playlist": name, "outcome": outcome},
                box.player.outcomes[name, outcome],
            )


def _figures(figures: Figures) -> Iterator[Reading]:
    yield "bouts_per_hour", {}, figures.bouts_per_hour
    yield "grammar_entropy", {}, figures.entropy_bits
    yield "grammar_surprise", {}, figures.surprise_bits
    for repeats in figures.repeats:
        yield "run_length_mean", {"label": repeats.label}, repeats.mean_length
    branches = ((point.context, branch) for point in figures.branch_points for branch in point.branches)
    for context, branch in itertools.islice(branches, MAX_BRANCHES):
        labels = {"context": context, "next": branch.label}
        yield "branch_probability", labels, branch.probability
        yield "branch_probability_low", labels, branch.low
        yield "branch_probability_high", labels, branch.high
