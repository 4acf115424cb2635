"""`songbox export`. The rows themselves are tested in tests/store."""

import csv
from contextlib import closing

import pytest
from rig import songbox
from stored_song import state

from songbox.store.database.records import FILE_NAME, open_for_writing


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
