import os
import shutil
import sqlite3
import threading
from contextlib import closing
from itertools import count

import pytest
from lab_files import run
from records import fill, serials, syllable

from songbox.errors import SongboxError
from songbox.store import backup as backups
from songbox.store.backup import back_up
from songbox.store.database.writer import DatabaseWriter

SONG = "song/red12/2026-03-28/red12_2026-03-28T071502_316+0100_box1"


@pytest.fixture
def store(tmp_path):
    with closing(DatabaseWriter(tmp_path / "state")) as store:
        fill(store, range(1, 6))
        yield store


def files(folder):
    paths = (path for path in folder.rglob("*") if path.is_file() and path.name != "songbox.lock")
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def put(folder, name, content):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_bytes(content)


def test_a_backup_is_one_moment_of_a_database_that_is_being_written(store, tmp_path, monkeypatch):
    monkeypatch.setattr(backups, "STEP_PAGES", 1)
    fill(store, range(6, 3000))
    done = threading.Event()

    def keep_writing():
        numbers = count(3000)
        while not done.wait(0.001):
            store.save(syllable(store.run, next(numbers)))

    (writer := threading.Thread(target=keep_writing)).start()
    try:
        copied = back_up(store.path, tmp_path / "backup")
    finally:
        done.set()
        writer.join()
    assert copied.syllables >= 2999
    assert serials(tmp_path / "backup/songbox.sqlite") == list(range(1, copied.syllables + 1))
    assert list(files(tmp_path / "backup")) == ["songbox.sqlite"]
    with closing(sqlite3.connect(tmp_path / "backup/songbox.sqlite")) as database:
        assert database.execute("PRAGMA journal_mode").fetchone() == ("delete",)  # for a read-only disk
    if os.name == "posix":
        assert os.name != "posix" or not (tmp_path / "backup/songbox.sqlite").stat().st_mode & 0o007


def test_a_later_backup_adds_what_is_new_and_keeps_deleted_song(store, tmp_path):
    state, backup = store.path.parent, tmp_path / "backup"
    labelled = f"{SONG}_model-labelled-5f3a9c01"
    for name in ("models/a.songbox", "song/old.wav", "song/edited.csv", f"{labelled}.wav", f"{labelled}.csv"):
        put(state, name, b"first")
    put(state, "models/a.series.json", b"{}")
    assert back_up(store.path, backup, with_song=False) == (5, 1, 0)
    assert files(backup / "models") == files(state / "models")
    assert back_up(store.path, backup) == (5, 0, 4)
    put(backup, f"song/.{'0' * 32}.partial", b"left by a backup that was killed")
    (state / "song/old.wav").unlink()
    put(state, "song/edited.csv", b"second")
    (state / f"{labelled}.wav").rename(state / f"{SONG}_unlabelled.wav")  # It was another bird's.
    (state / f"{labelled}.csv").unlink()
    fill(store, [6])
    assert back_up(store.path, backup) == (6, 0, 2)
    assert files(backup / "song") == files(state / "song") | {"old.wav": b"first"}


@pytest.mark.parametrize("fault", ["full disk", "damage", "new database", "deleted rows"])
def test_a_failure_leaves_the_earlier_backup_as_it_was(tmp_path, monkeypatch, fault):
    state, backup = tmp_path / "state", tmp_path / "backup"
    with closing(DatabaseWriter(state)) as store:
        fill(store, range(1, 6))
        back_up(store.path, backup)
        fill(store, [6])
    before = files(backup)
    if fault == "full disk":

        def fill_up(source, target):
            target.write_bytes(b"half")
            raise OSError("No space left on device")

        put(state, "models/a.songbox", b"model")
        monkeypatch.setattr(shutil, "copyfile", fill_up)
    elif fault == "new database":
        shutil.rmtree(state)
        with closing(DatabaseWriter(state)) as store:
            fill(store, range(1, 20))
    else:
        change = "UPDATE syllables SET onset_time = 'x'" if fault == "damage" else "DELETE FROM syllables"
        with closing(sqlite3.connect(store.path)) as database, database:
            database.execute(change)
    message = {"full disk": "not complete: No space", "damage": "is damaged"}.get(fault, "has records that")
    with pytest.raises(SongboxError, match=message):
        back_up(store.path, backup)
    assert files(backup) == before


def test_only_a_backup_is_replaced(store, tmp_path, capsys):
    state = store.path.parent
    put(tmp_path, "notes/songbox.sqlite", b"not a database, but somebody's work")
    put(tmp_path, "file", b"")
    DatabaseWriter(tmp_path / "stopped").close()
    with closing(DatabaseWriter(tmp_path / "running")):
        for folder, message in {
            state: "the daemon writes to",
            state / "song/backup": "the daemon writes to",
            tmp_path / "running": "is using this folder",
            tmp_path / "stopped": "holds a daemon's database",
            tmp_path / "notes": "is no readable backup",
            tmp_path / "file": "not complete",
        }.items():
            status, _, error = run(capsys, "backup", state, folder)
            assert status == 1 and message in error
    assert "nothing is stored" in run(capsys, "backup", tmp_path, tmp_path / "new")[2]
    assert not (tmp_path / "new").exists()
