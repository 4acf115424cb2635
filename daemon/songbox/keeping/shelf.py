"""Finds a box's recordings again, finished or not, by the times in their names."""

import re
from datetime import date, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

import numpy as np

from songbox.keeping.archive import DRAFTS_FOLDER, HEADER_BYTES, SONG_FOLDER, safe_name
from songbox.keeping.tape import FULL_SCALE
from songbox.song import SAMPLE_RATE, Audio


class Recording(NamedTuple):
    start_time: float
    end_time: float
    path: Path

    def read(self, start_time: float, end_time: float) -> Audio:
        """As much of this stretch as the recording has. Raises OSError if it has just been moved."""
        first, last = (max(0, round((at - self.start_time) * SAMPLE_RATE)) for at in (start_time, end_time))
        with self.path.open("rb") as file:
            file.seek(HEADER_BYTES + 2 * first)
            pcm = file.read(2 * max(0, last - first))
        return np.asarray(np.frombuffer(pcm, "<i2", len(pcm) // 2) / FULL_SCALE, np.float32)


def recordings_before(state_dir: Path, box: str, bird: str, until: float, count: int) -> list[Recording]:
    """The latest that start by `until`, on its date or a neighbouring one, the newest first."""
    box, bird, day = safe_name(box), safe_name(bird), date.fromtimestamp(until)
    name = re.compile(
        rf"(?:\S+ )?{re.escape(bird)}_(\d{{4}}-\d\d-\d\dT\d{{6}}_\d{{3}}[-+]\d{{4}})_{re.escape(box)}"
        r"(?:\.part|_(?:unlabelled|model-labelled-[0-9a-f]+)\.wav)"
    )
    # Drafts first: one that is filed meanwhile is then found in its new place.
    folders = [state_dir / DRAFTS_FOLDER / bird]
    folders += [state_dir / SONG_FOLDER / bird / str(day + timedelta(days)) for days in (-1, 0, 1)]
    named = {
        match[1]: path
        for folder in folders
        for path in folder.glob("*")
        if (match := name.fullmatch(path.name))
    }
    found: list[Recording] = []
    for start_time, path in sorted(((_time(stamp), path) for stamp, path in named.items()), reverse=True):
        if 0 < start_time <= until and len(found) < count:
            try:
                samples = (path.stat().st_size - HEADER_BYTES) // 2
            except OSError:
                continue
            found.append(Recording(start_time, start_time + samples / SAMPLE_RATE, path))
    return found


def _time(stamp: str) -> float:
    try:
        return datetime.fromisoformat(stamp.replace("_", ".")).timestamp()
    except ValueError:  # not a file of ours after all
        return 0.0
