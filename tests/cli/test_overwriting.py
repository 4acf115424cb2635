"""A command replaces its own earlier output, and nothing of the user's."""

import pytest
from known_grammars import days_of_song, table_text
from lab_files import run
from systems import require_linux

from songbox.demo import MODEL_PATH, synth


@pytest.fixture
def command(capsys, tmp_path):
    table = tmp_path / "song.csv"
    table.write_text(table_text(days_of_song(1, songs_a_day=8)))
    synth.write_recording(tmp_path / "song/a.wav", *synth.sing(0, 4, 7))
    commands = {
        "report": ["grammar", table, "--out"],
        "traces": ["grammar", table, "--traces"],
        "cases": ["rehearse", MODEL_PATH, tmp_path / "song", "--pattern", "e", "--out"],
    }
    return lambda kind, *rest: run(capsys, *commands[kind], *rest)


@pytest.mark.parametrize("kind", ["report", "traces", "cases"])
@pytest.mark.slow
def test_earlier_output_is_replaced_until_somebody_changes_it(command, tmp_path, kind):
    assert [command(kind, tmp_path / "out")[0] for _ in range(2)] == [0, 0]
    lines = (tmp_path / "out").read_bytes().splitlines(keepends=True)
    (tmp_path / "out").write_bytes(edited := b"".join(lines[:-2] + lines[-1:]))
    status, _, err = command(kind, tmp_path / "out")
    assert (status, (tmp_path / "out").read_bytes()) == (1, edited)
    assert "out: left as it is" in err


def test_one_file_cannot_be_both_report_and_traces(command, tmp_path):
    status, _, err = command("report", tmp_path / "out", "--traces", tmp_path / "out")
    assert status == 1 and "both --out and --traces" in err


def test_a_link_to_a_disk_that_is_away_is_left(command, capsys, tmp_path):
    require_linux("symbolic links")
    (out := tmp_path / "out").mkdir()
    for link in (links := [out / "report.html", out / "a.csv", out / "a_forward.wav"]):
        link.symlink_to(tmp_path / "away" / link.name)
    assert command("report", links[0])[0] == 1
    assert run(capsys, "label", MODEL_PATH, tmp_path / "song", "--out", out)[0] == 1
    assert run(capsys, "stimuli", tmp_path / "song/a.wav", "--out", out)[0] == 1
    assert all(link.is_symlink() for link in links)
