"""Works out how fast a config will fill the disk."""

import math
import os
import shutil
import sqlite3
from contextlib import suppress
from datetime import date, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from songbox.config import Box, Config
from songbox.errors import SongboxError
from songbox.recordings.masks import read_metadata
from songbox.song import SAMPLE_RATE
from songbox.store.database.records import FILE_NAME, reading
from songbox.store.song import names
from songbox.store.song.header import read_shape

HOUR_BYTES = 2 * SAMPLE_RATE * 3600  # of one channel
ASSUMED_HOURS = {"song": 2, "sounds": 8, "continuous": 24}
ASSUMED_SYLLABLES = 30_000
SYLLABLE_BYTES = 300  # benchmarks/soak_nwb.py measures this.
PULSES_DAY_BYTES = 23_000_000  # A pulse comes every 0.65 s, and its row takes 170 bytes.
SEARCHED_DAYS = 7
MIN_HEARD_S = 20 * 3600
SAMPLED_DAYS = 8


class BoxDiskUse(NamedTuple):
    """What a box stores in a day. `day` is the one on which that was measured, or None if it is assumed."""

    box: Box
    hours: float
    syllables: int
    day: date | None = None

    @property
    def audio_bytes(self) -> float:
        return self.hours * HOUR_BYTES * (1 + len(self.box.extra_channels))

    @property
    def record_bytes(self) -> float:
        sides = bool(self.box.sync_output_channel) + bool(self.box.sync_input_channel)
        return self.syllables * SYLLABLE_BYTES + sides * PULSES_DAY_BYTES


def describe_disk_use(config: Config, today: date) -> list[str]:
    """The lines that `songbox check` prints."""
    state_dir = Path(config.state_dir)
    try:
        with reading(state_dir / FILE_NAME) as database:
            uses = [_measure(database, state_dir, box, today) or _assume(box) for box in config.box]
    except SongboxError:  # There is no database yet, or the daemon will repair it.
        uses = [_assume(box) for box in config.box]
    audio, records = sum(use.audio_bytes for use in uses), sum(use.record_bytes for use in uses)
    song_folder = state_dir / names.SONG_FOLDER  # It may be a link to another disk.
    free = shutil.disk_usage(next(each for each in (song_folder, *song_folder.parents) if each.exists())).free
    rate = f"about {_size(audio + records)} a day ({_size(audio)} of audio, {_size(records)} of records)"
    forecast = _forecast(song_folder, free, audio, records, config.keep_song_days)
    return [f"disk: {rate}, and {_size(free)} is free", f"  {forecast}", *_grounds(uses)]


def _assume(box: Box) -> BoxDiskUse:
    return BoxDiskUse(box, ASSUMED_HOURS[box.save], ASSUMED_SYLLABLES)


def _measure(database: sqlite3.Connection, state_dir: Path, box: Box, today: date) -> BoxDiskUse | None:
    """Takes the latest whole day on which the box listened to this bird, and saved as it does now."""
    for day in (today - timedelta(days) for days in range(1, SEARCHED_DAYS + 1)):
        start, end = (datetime.fromisoformat(str(day + timedelta(days))).timestamp() for days in (0, 1))
        own, values = "(box, bird) = (?1, ?2) AND {0} >= ?3 AND {0} < ?4", (box.name, box.bird, start, end)
        query = f"SELECT total(heard_s) FROM hours WHERE {own.format('start_time')}"
        if (heard_s := database.execute(query, values).fetchone()[0]) < MIN_HEARD_S:
            continue
        if (hours := _saved_hours(state_dir, box, day)) is None:
            continue
        # Without the box, the index alone gives the count. A bird in two boxes is then counted twice.
        rows = "SELECT count(*) FROM {} WHERE bird = ? AND onset_time >= ? AND onset_time < ?"
        counts = (database.execute(rows.format(table), values[1:]) for table in ("syllables", "sounds"))
        scale = 86_400 / heard_s
        syllables = round(scale * sum(count.fetchone()[0] for count in counts))
        return BoxDiskUse(box, 24 if box.save == "continuous" else scale * hours, syllables, day)
    return None


def _saved_hours(state_dir: Path, box: Box, day: date) -> float | None:
    """Returns None unless the day began and ended with the same channels, and the box's present `save`."""
    folder, own = (
        state_dir / names.SONG_FOLDER / names.safe_name(box.bird) / str(day),
        names.safe_name(box.name),
    )
    with suppress(OSError, SongboxError), os.scandir(folder) as listing:
        named = ((file, names.FINISHED_NAME.fullmatch(file.name)) for file in listing)
        sizes = {
            file.name: file.stat().st_size
            for file, name in named
            if name and (name["box"], name["suffix"]) == (own, "wav")
        }
        ends = [folder / pick(sizes) for pick in (min, max) if sizes]
        modes = {metadata.save if (metadata := read_metadata(path)) else "song" for path in ends}
        if modes == {box.save} and len(channels := {read_shape(path)[1] for path in ends}) == 1:
            return sum(sizes.values()) / channels.pop() / HOUR_BYTES
    return None


def _forecast(song_folder: Path, free: int, audio: float, records: float, keep_days: int | None) -> str:
    full_in = _duration(free / (audio + records))
    if not keep_days:
        return f"it will be full in {full_in}, as nothing is deleted without `keep_song_days`"
    kept = (keep_days + 1) * audio  # Today's song is kept too.
    room = free + _stored_bytes(song_folder) - kept
    if room < (keep_days + 1) * records:
        return f"it may be full in {full_in}, as `keep_song_days` = {keep_days} needs {_size(kept)} for audio"
    return (
        f"with `keep_song_days` = {keep_days} the audio levels off at {_size(kept)}, "
        f"and the records would fill the rest in {_duration(room / max(records, 1))}"
    )


def _stored_bytes(song_folder: Path) -> float:
    """A few of each bird's days stand for the rest, as a rig can have millions of files."""
    total = 0.0
    for bird in song_folder.glob("*"):
        if days := sorted(bird.glob("????-??-??")):
            sample, size = days[:: math.ceil(len(days) / SAMPLED_DAYS)], 0
            for day in sample:
                with suppress(OSError), os.scandir(day) as files:
                    size += sum(file.stat().st_size for file in files if file.name.endswith(".wav"))
            total += size * len(days) / len(sample)
    return total


def _grounds(uses: list[BoxDiskUse]) -> list[str]:
    """Boxes of which the same is assumed share a line."""
    alike: dict[str, list[BoxDiskUse]] = {}
    for use in uses:
        channels = f" in {1 + len(extra)} channels" if (extra := use.box.extra_channels) else ""
        ground = f"as on {use.day}" if use.day else "assumed until it has saved a whole day in this way"
        size = _size(use.audio_bytes + use.record_bytes)
        if use.box.save == "continuous":
            text = f"all its audio{channels}, and {use.syllables:,} syllables"
        else:
            text = f"{use.hours:.2g} h of {use.box.save}{channels} and {use.syllables:,} syllables"
        alike.setdefault(f"{size} a day, for {text} ({ground})", []).append(use)
    return [
        f"  {own[0].box.name if len(own) == 1 else f'each of {len(own)} boxes'}: {text}"
        for text, own in alike.items()
    ]


def _size(count: float) -> str:
    if count < 1e9:
        return f"{count / 1e6:.0f} MB"
    return f"{count / 1e9:.1f} GB" if count < 1e12 else f"{count / 1e12:.1f} TB"


def _duration(days: float) -> str:
    if days < 2:
        return f"about {24 * days:.0f} hours" if 24 * days >= 2 else "under two hours"
    if days < 730:
        return f"about {days:.0f} days"
    return f"about {days / 365:.0f} years" if days < 36_500 else "over a century"
