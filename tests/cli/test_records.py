"""`songbox export` and `status`. The rows themselves are tested in tests/store."""

import csv
import os
import sys
from contextlib import closing

import pytest
from rig import songbox
from stored_song import state
from systems import require_linux

from songbox.cli.records import _room_address
from songbox.store.database.records import FILE_NAME, open_for_writing
from songbox.web.tokens import new_token, write_token


@pytest.mark.slow
def test_losses_are_exported_and_pointed_out(tmp_path):
    state(tmp_path, [("red", "run", "a", 0)])
    with closing(open_for_writing(tmp_path / FILE_NAME)) as database, database:
        database.execute("INSERT INTO losses VALUES ('box', 'red', 'audio', 1e9, 1e9 + 9, 'no \x1b signal')")

    losses = songbox("export", tmp_path, "--what", "losses")
    [row] = csv.DictReader(losses.stdout.splitlines())
    assert (losses.returncode, losses.stderr) == (0, "")
    assert (row["bird"], row["what"], float(row["end_time"])) == ("red", "audio", 1e9 + 9)

    syllables = songbox("export", tmp_path)
    assert (syllables.returncode, len(syllables.stdout.splitlines())) == (0, 2)
    assert syllables.stderr.startswith("songbox: warning: the data is incomplete: audio from")
    assert syllables.stderr.endswith("is missing: no \\x1b signal\n")


@pytest.mark.slow
def test_no_losses_are_no_warning_and_export_loads_no_python_tables(tmp_path):
    state(tmp_path, [("red", "run", "a", 0)])
    timed = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    losses = songbox("export", tmp_path, "--what", "losses", env=timed)
    assert (losses.returncode, len(losses.stdout.splitlines())) == (0, 1)
    assert "songbox: warning" not in losses.stderr
    loaded = set(losses.stderr.split())
    assert "sqlite3" in loaded and "songbox.offline.tables" not in loaded
    assert "warning: no triggers" in songbox("export", tmp_path, "--what", "triggers").stderr


def test_status_says_how_to_get_the_address_that_it_keeps_out_of_a_shared_file(tmp_path, monkeypatch):
    require_linux("the modes of files")
    write_token(tmp_path, token := new_token())
    with (tmp_path / "status.txt").open("w") as file, monkeypatch.context() as patch:
        (tmp_path / "status.txt").chmod(0o644)
        patch.setattr(sys, "stdout", file)
        text = _room_address("127.0.0.1:1", tmp_path)
    assert token not in text and "run `songbox status` in a terminal, without redirecting" in text
