import time
from contextlib import closing

import psutil
import pytest
from lab_files import run
from msgspec.structs import replace
from records import NOON, history, status, syllable
from rig import Rig, assert_match_schemas, box, song_file, songbox, stored, wait_for
from systems import full_disk, require_linux

from songbox.analysis.sources import read_notes
from songbox.errors import SongboxError
from songbox.events import StatusEvent
from songbox.grammar.counts import Counts
from songbox.store.database.losses import Loss
from songbox.store.database.recovery import RECOVERED_SERIAL
from songbox.store.database.writer import DatabaseWriter


def test_a_bout_cut_off_by_a_crash_is_counted_once(tmp_path):
    with closing(DatabaseWriter(tmp_path / "state")) as store:
        store.save(
            StatusEvent(1, "box1", "bird", store.run, 1, 1, "listening", "", NOON, 0, 0, {}, None, None, None)
        )
        store.save(*(syllable(store.run, serial) for serial in range(2, 11)))
    for _ in range(2):
        DatabaseWriter(tmp_path / "state").close()
    assert [row["serial"] for row in stored(tmp_path, "bouts")] == [RECOVERED_SERIAL + 1]
    assert history(store).hours == {NOON: Counts(1, {"^": {"a": 1}, "a": {"a": 8}}, {"a": {9: 1}})}


@pytest.mark.parametrize("end", ["kill", "full disk"])
@pytest.mark.slow
def test_the_next_start_records_and_reports_what_a_bad_end_lost(tmp_path, end, capfd, monkeypatch):
    if end == "full disk":
        require_linux("a limit on the size of files stands in for a full disk")
    monkeypatch.chdir(tmp_path)
    boxes = [box("box1", file=song_file(tmp_path / "a.wav", 2), loop=True)]
    with Rig(tmp_path, boxes) as first:
        first.expect("bout")
        if end == "full disk":
            psutil.Process(first.process.pid).rlimit(psutil.RLIMIT_FSIZE, (4096, 4096))
            first.expect_more("bout")
            first.daemon.stop()
            assert first.wait() == 1
    last_stored = stored(tmp_path, "syllables")[-1]["onset_time"]
    with Rig(tmp_path, boxes) as rig:
        listening = rig.expect("status", state="listening")[0]
        code, out, _ = run(capfd, "status")
        assert code == 1 and "are missing: the daemon was killed" in out
        rig.reload(boxes)
        wait_for(lambda: rig.alerts("box1") == set())
        rig.stop()
    assert_match_schemas(rig.events)
    (loss,) = stored(tmp_path, "losses")
    assert (loss["bird"], loss["what"]) == (None, "records")
    assert last_stored <= loss["start_time"] < last_stored + 1.5 and loss["end_time"] <= listening["time"]
    (gap,) = [row for row in stored(tmp_path, "statuses") if row["state"] == "gap"]
    assert gap["lost_samples"] == round((loss["end_time"] - loss["start_time"]) * 32_000) > 0
    assert "the data is incomplete" in songbox("export").stderr
    assert "the data is incomplete" in run(capfd, "grammar", "state", "--json")[1]


def test_a_run_that_never_reached_the_disk_is_on_record_and_a_clean_one_is_not(tmp_path):
    DatabaseWriter(tmp_path / "state").close()
    start = time.time()
    with full_disk():
        store = DatabaseWriter(tmp_path / "state")
        store.save(syllable(store.run, 1))
        with pytest.raises(SongboxError):
            store.close()
    for _ in range(2):
        with closing(DatabaseWriter(tmp_path / "state")) as store:
            assert "are missing" in store.notice("any box")
    (loss,) = stored(tmp_path, "losses")
    assert loss["start_time"] == pytest.approx(start, abs=2)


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


def test_a_loss_lasts_until_a_run_really_starts(tmp_path):
    with closing(DatabaseWriter(tmp_path / "state")) as store:
        store.save(status(store.run, 1, killed := time.time() - 60))
    for _ in range(2):  # These starts fail before they have an event to store.
        DatabaseWriter(tmp_path / "state").close()
    before = time.time()
    with closing(DatabaseWriter(tmp_path / "state")) as store:
        store.save(status(store.run, 1, after := time.time(), "stopped"))
    for _ in range(2):
        DatabaseWriter(tmp_path / "state").close()
    (loss,), (_, gap, stopped, _) = stored(tmp_path, "losses"), stored(tmp_path, "statuses")
    assert loss["start_time"] == killed and before < loss["end_time"] == stopped["time"] < after
    assert gap["lost_samples"] == pytest.approx((loss["end_time"] - killed) * 32_000, abs=3)


def test_a_bird_of_which_nothing_was_stored_has_the_loss_too(tmp_path):
    with closing(DatabaseWriter(tmp_path)) as store:
        store.save(status(store.run, 1, 1000.0))
    with closing(DatabaseWriter(tmp_path)) as store:
        store.save(replace(syllable(store.run, 1), box="box2", bird="new"))
        assert "are missing" in store.notice("box2")
    assert "are missing" in read_notes(tmp_path, "new", None, None)[0]


def test_a_dismissed_loss_stays_dismissed_and_any_other_outlives_a_restart(tmp_path):
    with closing(DatabaseWriter(tmp_path / "state")) as store:
        store.save(status(store.run, 1, now := time.time()))  # No `stopped` follows, as after a kill.
    with closing(DatabaseWriter(tmp_path / "state")) as store:
        store.save(status(store.run, 1, time.time(), "stopped"))
        for age_s in (20, 10):
            store.save_loss(Loss("box1", "bird", "song", now - 60, now - age_s, "seen"))
        assert "killed" in store.notice("box1")
        store.clear_notices()
        store.save_loss(Loss("box2", "other", "song", now - 60, now - 30, "reported after the reload"))
    with closing(DatabaseWriter(tmp_path / "state")) as store:
        assert not store.notice("box1")
        assert "reported after the reload" in store.notice("box2")
    assert len(stored(tmp_path, "losses")) == 4
