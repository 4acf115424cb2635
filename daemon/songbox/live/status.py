"""What `/status` serves and `songbox status` and the room's page show. Asked from other threads."""

import time
from collections import Counter
from typing import Any

from songbox.grammar.periods import day_start
from songbox.live.box import LiveBox
from songbox.live.daemon import Daemon
from songbox.live.earlier import EarlierSong, EarlierSongReader, bird_of
from songbox.live.metrics import dbfs
from songbox.web.room.strip import BoxSnapshot

ROWS_AT_ONCE = 16


def overview(daemon: Daemon, earlier_song: EarlierSongReader) -> dict[str, Any]:
    reload = [f"not reloaded: {daemon.reload_fault}"] if daemon.reload_fault else []
    rows, earlier = [], earlier_song.by_box()
    for count, box in enumerate(daemon.boxes.values(), 1):
        rows.append(_row(box, earlier.get(box, EarlierSong())))
        if count % ROWS_AT_ONCE == 0:
            time.sleep(0.001)  # a tick that has begun gets the interpreter to itself
    return {
        "run": daemon.outputs.database.run,
        "provider": daemon.provider,
        "disk_free_bytes": daemon.outputs.song_writer.free_bytes,
        "problems": daemon.problems() + reload,
        "boxes": rows,
    }


def watched(daemon: Daemon, name: str) -> BoxSnapshot | None:
    if not (box := daemon.boxes.get(name)):
        return None
    return BoxSnapshot(
        bird_of(daemon, box), box.input, box.position, box.background, list(box.latest_syllables)
    )


def _row(box: LiveBox, earlier: EarlierSong) -> dict[str, Any]:
    source, row = box.input
    changes = filter(None, (box.grammar.last_change, box.measure_changes.last_change))
    baseline, change = box.grammar.baseline, max(changes, key=lambda each: each.time, default=None)
    today, song_times = day_start(time.time()), (box.last_song_time, earlier.last_recording_time)
    return {
        **box.key._asdict(),
        "state": box.state,
        "armed": box.is_armed,
        "output_delay_s": box.target_status and box.target_status.output_delay_s,
        "lights": box.monitors.lights(time.time()),
        "level_dbfs": dbfs(source.ring.rms[row]) if box.state == "listening" else None,
        "bouts_today": box.grammar.hours.bouts_since(today) + earlier.bouts * (earlier.midnight == today),
        "last_song_time": max(filter(None, song_times), default=None),
        "confidence": box.monitors.drift.confidence,
        "unknown_share": box.monitors.drift.unknown_share,
        "alerts": box.alerts,
        "sounds_like": box.monitors.singer.sounds_like,
        "baseline": baseline and baseline.id,
        "last_change": change and {"time": change.time, "message": change.message},
        "detail": box.detail,
        "heard_time": source.time_of(box.position) if box.state == "listening" else None,
        "triggers": _triggers(box),
        "playlists": [status._asdict() for status in box.player.statuses],
        "targets": box.events.experiments.summaries(),
    }


def _triggers(box: LiveBox) -> dict[str, Counter[str]]:
    """For each target, how many have had each outcome since the box started."""
    counts: dict[str, Counter[str]] = {target.name: Counter() for target in box.config.target}
    for (target, outcome), count in list(box.events.outcomes.items()):
        if target in counts:
            counts[target][outcome] = count
    return counts
