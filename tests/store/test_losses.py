"""Whatever befalls the state folder, the daemon goes on, and what was lost is on record."""

import csv
import io
import math
import os
import resource
import shutil
import sqlite3
import stat
import time
from contextlib import closing

import psutil
import pytest
from records import BIRD, BOUT, NOON, history, syllable
from rig import Rig, assert_match_schemas, box, saved_song, song_file, songbox, stored, wait_for

from songbox.analysis import read_songs
from songbox.demo import MODEL_PATH
from songbox.errors import SongboxError
from songbox.events import BoutEvent, StatusEvent
from songbox.grammar.bouts import describe
from songbox.model import load_model
from songbox.store.database import export as exporting
from songbox.store.database import writer
from songbox.store.database.counts import Increment
from songbox.store.database.writer import DatabaseWriter


def exported(path, what, out=None):
    out = out or io.StringIO()
    exporting.export(path, what, None, -math.inf, math.inf, out)
    return list(csv.DictReader(out.getvalue().splitlines()))


def serials(path):
    with closing(sqlite3.connect(path)) as database:
        return [serial for (serial,) in database.execute("SELECT serial FROM syllables ORDER BY rowid")]


def fill(store, numbers):
    store.save(*(syllable(store.run, serial) for serial in numbers))
    wait_for(lambda: not store.backlog, lambda: store.fault)


def test_a_new_state_folder_is_closed_to_others(tmp_path):
    usual = os.umask(0o002)
    try:
        DatabaseWriter(tmp_path / "state").close()
    finally:
        os.umask(usual)
    assert stat.S_IMODE((tmp_path / "state").stat().st_mode) == 0o770


@pytest.mark.parametrize("pattern", ["songbox.sqlite*", "songbox.sqlite", "songbox.sqlite-*", "*"])
def test_a_deleted_database_loses_nothing(tmp_path, pattern):
    with closing(DatabaseWriter(tmp_path)) as store:
        fill(store, range(1, 6))
        for path in tmp_path.glob(pattern):
            path.unlink()
        fill(store, range(6, 11))
        assert "deleted" in store.rescue and serials(store.path) == list(range(1, 11))
        with pytest.raises(SongboxError, match="another daemon"):
            DatabaseWriter(tmp_path)


@pytest.mark.parametrize("pattern", ["songbox.sqlite*", "songbox.sqlite"])
def test_a_moved_database_is_left_whole_and_a_new_one_begins(tmp_path, pattern):
    (away := tmp_path / "away").mkdir()
    with closing(DatabaseWriter(tmp_path / "state")) as store:
        fill(store, range(1, 6))
        for path in store.path.parent.glob(pattern):
            path.rename(away / path.name)
        fill(store, range(6, 11))
        assert "moved" in store.rescue
    assert (serials(away / "songbox.sqlite"), serials(store.path)) == ([1, 2, 3, 4, 5], [6, 7, 8, 9, 10])


def test_the_daemon_outlives_the_removal_of_its_folder_and_keeps_its_models(tmp_path):
    shutil.copy(MODEL_PATH, own := tmp_path / "own.songbox")
    copy = tmp_path / f"state/models/{load_model(own).hash}.songbox"
    boxes = [box("box1", model=own, file=song_file(tmp_path / "a.wav", 2), loop=True)]
    with Rig(tmp_path, boxes) as rig:
        rig.expect("bout")
        assert copy.exists()
        (tmp_path / "state").rename(tmp_path / "gone")
        wait_for(lambda: "was moved" in rig.get("/healthz")[1] and copy.exists(), lambda: rig.log)
        assert rig.metric("songbox_state_displaced") == 1
        rig.expect_more("bout")
        rig.stop()
    own.unlink()
    assert load_model(copy).hash == rig.select("syllable")[0]["model"] and saved_song(tmp_path)
    kept = serials(tmp_path / "gone/songbox.sqlite") + serials(tmp_path / "state/songbox.sqlite")
    assert kept == [event["serial"] for event in rig.select("syllable")]


@pytest.mark.parametrize("byte", [b"[", b"\xfb"])  # `{` with one bit flipped
def test_an_hour_with_a_flipped_bit_is_counted_again(tmp_path, byte):
    with closing(DatabaseWriter(tmp_path)) as store:
        sung = [syllable(store.run, serial) for serial in range(1, 9)]
        bout = BoutEvent(1, "box1", "bird", store.run, 1, 9, **describe(sung))
        store.save(*sung, bout, Increment(BIRD, NOON, BOUT))
    content = store.path.read_bytes()
    assert b'{"bouts"' in content
    store.path.write_bytes(content.replace(b'{"bouts"', byte + b'"bouts"'))
    with closing(DatabaseWriter(tmp_path)) as store:
        assert history(store).hours == {NOON: BOUT}
        store.save(Increment(BIRD, NOON, type(BOUT)(heard_s=1.0)))
    assert exported(store.path, "hours")[0]["figures"].startswith('{"bouts":1')


def test_a_zeroed_old_page_costs_only_its_own_rows(tmp_path):
    with closing(DatabaseWriter(tmp_path)) as store:
        fill(store, range(1, 3001))
    content = bytearray(store.path.read_bytes())
    pages = [
        at for at in range(0, len(content), 4096) if content[at] == 13 and b"hash" in content[at : at + 4096]
    ]
    content[(page := pages[len(pages) // 3]) : page + 4096] = bytes(4096)
    store.path.write_bytes(content)

    with pytest.raises(SongboxError, match=r"is damaged.*records from .* are missing"):
        exported(store.path, "syllables", out := io.StringIO())
    readable = [int(row["serial"]) for row in csv.DictReader(out.getvalue().splitlines())]
    missing = sorted(set(range(1, 3001)) - set(readable))
    assert readable == sorted(set(readable)) and 0 < len(missing) == missing[-1] - missing[0] + 1 < 60

    with closing(DatabaseWriter(tmp_path)) as store:
        wait_for(lambda: store.damage)
    assert serials(store.path) == readable
    (loss,) = exported(store.path, "losses")
    span = [NOON + (missing[0] - 1) / 10, NOON + (missing[-1] + 1) / 10]
    assert [float(loss["start_time"]), float(loss["end_time"])] == span


def test_an_export_whose_reader_stalls_does_not_hold_the_log(tmp_path):
    class StalledPipe(io.StringIO):
        def write(self, text):
            if text.count(",") and len(checkpoints) < 3:
                fill(store, [5000 + len(checkpoints)])
                with closing(sqlite3.connect(store.path, timeout=1)) as database:
                    checkpoints.append(database.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone())
            return super().write(text)

    checkpoints = []
    with closing(DatabaseWriter(tmp_path)) as store:
        fill(store, range(1, 101))
        exported(store.path, "syllables", StalledPipe())
    assert checkpoints == [(0, 0, 0)] * 3


def test_an_export_of_many_pages_has_each_row_once(tmp_path, monkeypatch):
    monkeypatch.setattr(exporting, "PAGE_ROWS", 1)
    with closing(DatabaseWriter(tmp_path)) as store:
        fill(store, range(1, 1700))
    assert [int(row["serial"]) for row in exported(store.path, "syllables")] == list(range(1, 1700))


@pytest.mark.parametrize("end", ["kill", "full disk"])
def test_the_next_start_records_and_reports_what_a_bad_end_lost(tmp_path, end):
    boxes = [box("box1", file=song_file(tmp_path / "a.wav", 2), loop=True)]
    with Rig(tmp_path, boxes) as first:
        first.expect("bout")
        if end == "full disk":
            psutil.Process(first.process.pid).rlimit(psutil.RLIMIT_FSIZE, (4096, 4096))
            first.expect_more("bout")
            first.process.terminate()
            assert first.wait() == 1
    last_stored = stored(tmp_path, "syllables")[-1]["onset_time"]
    with Rig(tmp_path, boxes) as rig:
        listening = rig.expect("status", state="listening")[0]
        result = songbox("status", cwd=tmp_path)
        assert result.returncode == 1 and "are missing: the daemon was killed" in result.stdout
        rig.reload(boxes)
        wait_for(lambda: rig.alerts("box1") == set())
        rig.stop()
    assert_match_schemas(rig.events)
    (loss,) = stored(tmp_path, "losses")
    assert (loss["bird"], loss["what"]) == ("bird of box1", "records")
    assert last_stored <= loss["start_time"] < last_stored + 1.5 and loss["end_time"] <= listening["time"]
    (gap,) = [row for row in stored(tmp_path, "statuses") if row["state"] == "gap"]
    assert gap["lost_samples"] == round((loss["end_time"] - loss["start_time"]) * 32_000) > 0
    assert "the data is incomplete" in songbox("export", cwd=tmp_path).stderr
    assert "the data is incomplete" in songbox("grammar", "state", "--json", cwd=tmp_path).stdout


def test_a_run_that_never_reached_the_disk_is_on_record_and_a_clean_one_is_not(tmp_path):
    DatabaseWriter(tmp_path / "state").close()
    usual, start = resource.getrlimit(resource.RLIMIT_FSIZE), time.time()
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, usual[1]))
    try:
        store = DatabaseWriter(tmp_path / "state")
        store.save(syllable(store.run, 1))
        with pytest.raises(SongboxError):
            store.close()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    for _ in range(2):
        with closing(DatabaseWriter(tmp_path / "state")) as store:
            assert "are missing" in store.notice("any box")
    (loss,) = stored(tmp_path, "losses")
    assert loss["start_time"] == pytest.approx(start, abs=2)


def test_dropped_records_are_on_record(tmp_path, monkeypatch):
    store = DatabaseWriter(tmp_path / "state")
    monkeypatch.setattr(writer, "MAX_BACKLOG", 0)
    store.save(syllable(store.run, 1))
    with pytest.raises(SongboxError):
        store.close()
    assert [(row["box"], row["what"]) for row in stored(tmp_path, "losses")] == [(None, "records")]


def test_song_that_was_waiting_for_the_disk_at_a_kill_is_on_record(tmp_path):
    with closing(DatabaseWriter(tmp_path / "state")) as store:
        for serial, alerts in enumerate([{}, {"song_not_saved": "full"}, {"song_not_saved": "full"}], 1):
            state = "listening", "", 1000.0 * serial, 0, 0, alerts, None, None, None
            store.save(StatusEvent(1, "box1", "bird", store.run, serial, serial, *state))
    DatabaseWriter(tmp_path / "state").close()
    losses = {row["what"]: row for row in stored(tmp_path, "losses")}
    assert (
        losses["song"]["start_time"] == 2000 and losses["song"]["end_time"] == losses["records"]["start_time"]
    )


def test_songs_stay_apart_when_a_reload_begins_the_samples_again(tmp_path):
    for seed in (5, 6):
        song_file(tmp_path / f"{seed}.wav", 2, seed)
    with Rig(tmp_path, [box("box1", file="5.wav", loop=True)]) as rig:
        rig.expect("bout", 2)
        rig.reload([box("box1", file="6.wav", loop=True)])
        rig.expect_more("bout", 2)
        rig.stop()
    bouts = rig.select("bout")
    assert [bout["onset_sample"] for bout in bouts] != sorted(bout["onset_sample"] for bout in bouts)
    assert [list(song.labels) for song in read_songs(tmp_path / "state")] == [
        bout["labels"] for bout in bouts
    ]
