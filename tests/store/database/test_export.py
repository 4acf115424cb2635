import csv
import io
import json
import sqlite3
from contextlib import closing
from datetime import date

import pytest
from lab_files import run
from records import exported, fill
from rig import Rig, box, song_file, stored, wait_for

from songbox.acoustics.measures import Measures
from songbox.store.database import export as exporting
from songbox.store.database.writer import DatabaseWriter
from songbox.store.song.places import PLACE_COLUMNS


@pytest.mark.slow
def test_a_running_daemon_exports_its_events(tmp_path, capfd, monkeypatch):
    def export(*options):
        status, out, err = run(capfd, "export", *options)
        assert status == 0, err
        return list(csv.DictReader(out.splitlines()))

    monkeypatch.chdir(tmp_path)
    path, formula = song_file(tmp_path / "a.wav", 2), '=1+1,"鳥'
    with Rig(
        tmp_path, [box("box1", bird="finch", file=path, loop=True), box("box2", bird=formula, file=path)]
    ) as rig:
        bout = rig.expect("bout", box="box1")[0]
        wait_for(lambda: len({row["box"] for row in stored(tmp_path, "bouts")}) == 2)
        wait_for(lambda: any(row["state"] == "ended" for row in stored(tmp_path, "statuses")))
        syllables = rig.select("syllable", box="box1")
        span = ["--since", syllables[2]["onset_time"], "--until", syllables[7]["onset_time"]]
        rows = export("--bird", "finch", *span)
        assert [
            {key: row[key] for key in row if key not in (*Measures._fields, *PLACE_COLUMNS)} for row in rows
        ] == [
            {
                key: {None: "", False: "0"}.get(value, str(value))
                for key, value in event.items()
                if key not in ("type", "version")
            }
            for event in syllables[2:7]
        ]
        day = date.fromtimestamp(bout["onset_time"])
        bouts = export("--what", "bouts", "--from", day, "--to", day)
        assert {row["bird"] for row in bouts} == {"finch", f"'{formula}"}
        assert json.loads(bouts[0]["labels"]) == bout["labels"]
        hours = export("--what", "hours", "--bird", formula, "--since", bout["onset_time"] - 0.5)
        assert sum(float(row["heard_s"]) for row in hours) == pytest.approx(2)
        assert hours[0].keys() <= rig.select("grammar")[0].keys()
        for options, message in [
            (["--bird", "Finch"], "its birds are"),
            (["--since", "1/2/2027"], "year first"),
        ]:
            status, out, err = run(capfd, "export", *options)
            assert (status, out, message in err) == (1, "", True)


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
