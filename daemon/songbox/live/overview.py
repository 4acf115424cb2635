"""What `/status` serves and `songbox status` shows."""

import time
from datetime import date
from typing import Any

from songbox.live.box import LiveBox
from songbox.live.daemon import Daemon
from songbox.live.metrics import dbfs


def overview(daemon: Daemon) -> dict[str, Any]:
    reload = [f"not reloaded: {daemon.reload_fault}"] if daemon.reload_fault else []
    return {
        "run": daemon.outlets.store.run,
        "provider": daemon.recogniser.provider,
        "disk_free_bytes": daemon.outlets.archive.free_bytes,
        "problems": daemon.problems() + reload,
        "boxes": [_row(box) for box in daemon.boxes.values()],
    }


def _row(box: LiveBox) -> dict[str, Any]:
    source, row = box.feed
    baseline, change = box.counting.baseline, box.counting.last_change
    return {
        **box.subject._asdict(),
        "state": box.state,
        "armed": box.is_armed,
        "lights": box.health.lights(time.time()),
        "level_dbfs": dbfs(source.ring.rms[row]) if box.state == "listening" else None,
        "bouts_today": box.counting.hours.bouts_since(time.mktime(date.today().timetuple())),
        "last_song_time": box.last_song_time,
        "confidence": box.health.drift.confidence,
        "unknown_share": box.health.drift.unknown_share,
        "alerts": box.alerts,
        "sounds_like": box.health.singer.sounds_like,
        "baseline": baseline and baseline.id,
        "last_change": change and {"time": change.time, "message": change.message},
    }
