"""Chooses what goes into a bird's NWB file, and writes it whole or not at all."""

import logging
import math
import os
import sqlite3
import time
from collections.abc import Callable, Collection, Iterable
from importlib.util import find_spec
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

from songbox.errors import SongboxError
from songbox.offline.nwb.gaps import read_gaps
from songbox.offline.nwb.subject import SubjectDetails
from songbox.offline.nwb.tables import GAPS, TABLES, NwbTable, Page, read_pages, read_span
from songbox.recordings.notices import file_errors
from songbox.store.database.records import choose_birds, reading
from songbox.store.song.index import unfinished_files
from songbox.store.song.names import safe_name
from songbox.store.song.places import PlaceFinder, SavedSong
from songbox.store.song.saved import SavedRecording
from songbox.support.atomic import atomic_write
from songbox.support.times import format_time

MAX_DAYS = 365  # nwbinspector takes a longer table for a mistake.
MAX_RECORDINGS = 100_000
_SHORTER = "export a shorter time, with --since and --until"

log = logging.getLogger(__name__)


class NwbJob(NamedTuple):
    database_path: Path
    bird: str
    out: Path
    since: float = -math.inf
    until: float = math.inf
    with_audio: bool = False
    overwrite: bool = False


def check_job(job: NwbJob) -> None:
    """Finds the faults that are quick to find, so that nobody answers questions in vain."""
    if not find_spec("pynwb"):
        raise SongboxError(
            "--nwb needs pynwb; install songbox with its `nwb` extra, by `pip install '.[nwb]'` in its folder"
        )
    if job.out.suffix.lower() != ".nwb" or job.out.is_dir():
        raise SongboxError(f"{job.out}: --nwb takes the name of a file that ends in .nwb")
    if not os.access(job.out.parent, os.W_OK) or not job.out.parent.is_dir():
        raise SongboxError(f"{job.out.parent}: is not a folder that you can write to")
    _refuse_to_replace(job)
    with reading(job.database_path) as database:
        choose_birds(database, job.database_path, job.bird)


def export_nwb(
    job: NwbJob,
    details: SubjectDetails,
    with_progress: Callable[[Collection[SavedRecording]], Iterable[SavedRecording]] = iter,
) -> dict[str, int]:
    """Returns the number of rows in each table, and of `recordings` if the job has audio."""
    from songbox.offline.nwb import file

    bird, since, until = own = job.bird, job.since, job.until
    counts = {}
    # These are listed first, so that none that is finished meanwhile goes missing without a word.
    unfinished = _unfinished_starts(job) if job.with_audio else []
    with file_errors(job.out), atomic_write(job.out) as partial:
        with reading(job.database_path) as database:
            spans = {table: span for table in TABLES if (span := read_span(database, table, *own))}
            audio = _choose_audio(database, job) if job.with_audio else []
            times = [onset for span in spans.values() for onset in span]
            times += [min(max(at, since), until) for each in audio for at in (each.start_time, each.end_time)]
            start_time, end_time = _session_span(database, job, times)
            if details.date_of_birth and details.date_of_birth.timestamp() > start_time:
                raise SongboxError(f"--date-of-birth is after the data begins, at {format_time(start_time)}")

            places = PlaceFinder(job.database_path.parent, attrgetter("name"))
            pages: dict[NwbTable, Iterable[Page]]
            pages = {table: read_pages(database, table, *own, places) for table in spans}
            if gaps := read_gaps(database, bird, max(since, start_time), end_time):
                pages[GAPS] = [gaps]
            file.lay_out(partial, file.Session(bird, details, start_time), pages, bool(audio))
            for table, rows in pages.items():
                counts[table.name] = file.fill_table(partial, table, rows, start_time)
        # The database is closed by now, because an open read makes the daemon's log grow.
        if audio:
            file.fill_audio(partial, with_progress(audio), start_time)
        with partial.open("r+b") as written:
            os.fsync(written.fileno())
        _refuse_to_replace(job)
    if unfinished:
        log.warning(
            "the audio from %s on is left out, as its recording is not finished; export again in a few "
            "minutes, and start the daemon if it is not running",
            format_time(min(unfinished)),
        )
    return counts | ({"recordings": len(audio)} if job.with_audio else {})


def _unfinished_starts(job: NwbJob) -> list[float]:
    """The start times of the recordings in the range that the daemon is still writing, or was at a crash."""
    files = unfinished_files(job.database_path.parent, job.bird)
    return [each.start_time for each in files if job.since < each.end_time and each.start_time < job.until]


def _refuse_to_replace(job: NwbJob) -> None:
    if os.path.lexists(job.out) and not job.overwrite:
        raise SongboxError(f"{job.out}: exists, and was left as it is; give another name, or --overwrite")


def _session_span(database: sqlite3.Connection, job: NwbJob, times: list[float]) -> tuple[int, float]:
    """The part of the range in which the bird has been in a box. `times` are those of the data's ends."""
    if not times:
        raise SongboxError(f"{job.database_path}: has nothing of {job.bird!r} in that time")
    query = (
        "SELECT min(time), max(time) FROM (SELECT time FROM statuses WHERE bird = ?1 "
        "UNION ALL SELECT min(max(end_time), ?2) FROM hours WHERE bird = ?1)"
    )
    times = [*times, *filter(None, database.execute(query, (job.bird, time.time())).fetchone())]
    start, end = max(job.since, min(times)), min(job.until, max(times))
    if end - start > MAX_DAYS * 86_400:
        raise SongboxError(
            f"{job.bird} has data from {format_time(start)} to {format_time(end)}, "
            f"but an NWB file holds {MAX_DAYS} days at most; {_SHORTER}"
        )
    return math.floor(start), end


def _choose_audio(database: sqlite3.Connection, job: NwbJob) -> list[SavedRecording]:
    """The recordings that overlap the range, each with the most exact start time that is known."""
    saved = SavedSong(job.database_path.parent, job.bird)
    near = saved.around(job.since, job.until)
    chosen = [
        each for each in near if each.samples and job.since < each.end_time and each.start_time < job.until
    ]
    if len(chosen) > MAX_RECORDINGS:
        raise SongboxError(
            f"{job.bird} has {len(chosen):,} recordings in that time, "
            f"but an NWB file holds {MAX_RECORDINGS:,} at most; {_SHORTER}"
        )
    query = "SELECT DISTINCT box FROM statuses WHERE bird = ?"
    boxes = {safe_name(box): box for (box,) in database.execute(query, [job.bird])}
    starts = [saved.start_of(database, each, boxes.get(each.box, each.box)) for each in chosen]
    return [
        each._replace(start_time=start.time) if start else each
        for each, start in zip(chosen, starts, strict=True)
    ]
