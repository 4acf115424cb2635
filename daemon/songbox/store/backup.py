"""Copies a state folder while its daemon runs. A daemon can go on from the copy."""

import logging
import os
import shutil
import sqlite3
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout

from songbox.errors import SongboxError
from songbox.store.database import schema
from songbox.store.database.damage import damage_notice, find_damage
from songbox.store.database.records import FILE_NAME, reading
from songbox.store.folder import FOLDER_MODE, LOCK_NAME
from songbox.store.models import MODELS_FOLDER
from songbox.store.song.names import FINISHED_NAME, SONG_FOLDER, UNLABELLED
from songbox.support.atomic import atomic_write

STEP_PAGES = 4096  # Ctrl-C works between steps.
MTIME_STEP_S = 2  # FAT, which many USB disks have, keeps times no better.
PARTIAL_PATTERN = f".{'[0-9a-f]' * 32}.partial*"  # SQLite may add a log.

log = logging.getLogger(__name__)


class Copied(NamedTuple):
    syllables: int
    models: int  # This and the next count only the files that were new or changed.
    song_files: int


def back_up(database: Path, backup: Path, with_song: bool = True) -> Copied:
    """Brings the folder `backup` up to date. No failure costs it anything that it held before."""
    state_dir = database.parent
    own_folders = [(state_dir / name).resolve() for name in (SONG_FOLDER, MODELS_FOLDER)]
    if backup.resolve() == state_dir.resolve() or any(map(backup.resolve().is_relative_to, own_folders)):
        raise SongboxError(f"{backup}: is a folder that the daemon writes to; choose another")
    with reading(database):  # Without a database, no folder is made.
        pass
    try:
        backup.mkdir(FOLDER_MODE, parents=True, exist_ok=True)
        with FileLock(backup / LOCK_NAME, timeout=0):
            if (backup / f"{FILE_NAME}-wal").exists():
                raise SongboxError(
                    f"{backup}: holds a daemon's database, not a backup; choose another folder"
                )
            _remove_partial_files(backup)
            with atomic_write(backup / FILE_NAME) as partial:
                syllables = _copy_database(database, partial, earlier=backup / FILE_NAME)
                # After the snapshot, so that every model that it names is there.
                new = _copy_new_files(state_dir / MODELS_FOLDER, backup / MODELS_FOLDER)
                models = sum(path.suffix == ".songbox" for path in new)  # Harmonic series lie there too.
            new = _copy_new_files(state_dir / SONG_FOLDER, backup / SONG_FOLDER) if with_song else iter(())
            song_files = sum(1 for _ in new)
    except Timeout:
        raise SongboxError(f"{backup}: a daemon or another backup is using this folder") from None
    except (OSError, sqlite3.Error) as error:
        raise SongboxError(
            f"{backup}: the backup is not complete: {error}; nothing of an earlier backup was lost"
        ) from error
    if notice := damage_notice(database):
        log.warning("%s. It is not in the backup", notice)
    return Copied(syllables, models, song_files)


def _copy_database(source: Path, copy: Path, earlier: Path) -> int:
    """Returns how many syllables it has."""
    copy.touch(FOLDER_MODE & 0o666)
    with closing(schema.connect(copy)) as target:
        target.execute("PRAGMA locking_mode = EXCLUSIVE")  # This needs no shared memory, which a share lacks.
        target.execute("PRAGMA journal_mode = OFF")
        # In one read, so that the daemon's writes neither wait nor make the copy start again.
        with closing(schema.connect(source, "ro")) as database:
            database.execute("BEGIN")
            schema.version_of(database, source, oldest=1)
            database.backup(target, pages=STEP_PAGES, progress=lambda *_: None)
        target.execute("PRAGMA journal_mode = DELETE")  # One file, which can be read on a read-only disk.
    if fault := find_damage(copy):
        raise SongboxError(
            f"{source}: is damaged ({fault}), so it was not copied; the daemon repairs it when it starts"
        )
    if earlier.exists():
        try:
            before = _extent(earlier)
        except SongboxError as error:
            raise SongboxError(
                f"{earlier}: is no readable backup; move it, or choose another folder"
            ) from error
        if before - _extent(copy):
            raise SongboxError(
                f"{earlier}: has records that {source} lacks, so it was left alone; choose another folder"
            )
    with reading(copy) as database:
        return int(database.execute("SELECT count(*) FROM syllables").fetchone()[0])


def _extent(path: Path) -> Counter[str]:
    """Counts that never fall: one for each run, and the rows of each kind that the daemon itself stored.

    A relabelling moves those rows to another table. Its own rows have negative serials, and may be deleted.
    """
    with reading(path) as database:
        extent = Counter(run for (run,) in database.execute("SELECT run FROM runs WHERE latest_time"))
        originals = {replaced: table for table, replaced in schema.REPLACED_TABLES.items()}
        for table in schema.INDEXED_TABLES:
            (rows,) = database.execute(f"SELECT count(*) FROM {table} WHERE serial >= 0").fetchone()
            extent[originals.get(table, table)] += rows
        return extent


def _copy_new_files(source: Path, target: Path) -> Iterator[Path]:
    """Yields each file that was new or changed. Files that only `target` has are kept."""
    try:
        paths = sorted(source.iterdir())  # A label file comes before its audio, as when they were saved.
    except FileNotFoundError:
        return
    target.mkdir(FOLDER_MODE, exist_ok=True)
    _remove_partial_files(target)
    for path in paths:
        if path.is_dir():
            yield from _copy_new_files(path, target / path.name)
        elif not path.name.endswith(".partial") and _copy_if_new(path, target / path.name):
            yield path
    _remove_withdrawn_labels({path.name for path in paths}, target)


def _copy_if_new(source: Path, target: Path) -> bool:
    try:
        new, old = source.stat(), target.stat() if target.exists() else None
        if old and old.st_size == new.st_size and abs(old.st_mtime - new.st_mtime) <= MTIME_STEP_S:
            return False
        with atomic_write(target) as partial:
            shutil.copyfile(source, partial)
            with partial.open("r+b") as file:
                os.fsync(file.fileno())
            os.utime(partial, ns=(new.st_atime_ns, new.st_mtime_ns))
    except FileNotFoundError:
        if source.exists():
            raise
        return False  # The daemon has just deleted or renamed it.
    return True


def _remove_withdrawn_labels(names: set[str], target: Path) -> None:
    """The daemon renames another bird's song to unlabelled. Its old name must not come back in a restore."""
    copies = {path.name for path in target.iterdir()}
    kept = copies & names
    for old in copies - names:
        if (match := FINISHED_NAME.fullmatch(old)) and f"{match['name']}{UNLABELLED}.wav" in kept:
            (target / old).unlink()


def _remove_partial_files(folder: Path) -> None:
    """A backup that was killed leaves one."""
    for path in folder.glob(PARTIAL_PATTERN):
        path.unlink()
