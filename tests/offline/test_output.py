"""What `label` carries over from a recording besides its sound."""

import csv
import json
from datetime import datetime
from pathlib import PureWindowsPath

import numpy as np
import pytest
import soundfile
from lab_files import run

from songbox.demo import MODEL_PATH, synth
from songbox.offline.output import _without_common_start
from songbox.song import SAMPLE_RATE

AUDIO, _ = synth.sing(0, 3, 7)
REC = "File created: Thu, Mar 22, 2012, {}:01:49\n"


def test_raven_is_told_the_channel(capsys, tmp_path):
    soundfile.write(audio := tmp_path / "a.wav", np.column_stack([0 * AUDIO, AUDIO]), SAMPLE_RATE)
    run(capsys, "label", MODEL_PATH, audio, "--out", tmp_path, "--format", "raven", "--channel", 2)
    with (tmp_path / "a.Table.1.selections.txt").open() as file:
        assert {row["Channel"] for row in csv.DictReader(file, delimiter="\t")} == {"2"}


@pytest.mark.parametrize("label_format", ["csv", "notmat", "audacity", "raven", "textgrid"])
@pytest.mark.slow
def test_the_time_in_a_rec_reaches_the_grammar(capsys, tmp_path, label_format):
    (song := tmp_path / "song").mkdir()
    for hour in (10, 15):
        soundfile.write(song / f"song.{hour}.wav", AUDIO, SAMPLE_RATE)
        (song / f"song.{hour}.rec").write_text(REC.format(hour))
    for _ in range(2):
        assert (
            run(capsys, "label", MODEL_PATH, song, "--out", tmp_path / "labels", "--format", label_format)[0]
            == 0
        )
    result = json.loads(run(capsys, "grammar", tmp_path / "labels", "--json")[1])
    assert [datetime.fromtimestamp(hour["start_time"]) for hour in result["hours"]] == [
        datetime(2012, 3, 22, hour) for hour in (10, 15)
    ]


def test_labels_never_lie_beside_another_recordings_rec(capsys, tmp_path):
    soundfile.write(audio := tmp_path / "a.wav", AUDIO, SAMPLE_RATE)
    rec, copy = tmp_path / "a.rec", tmp_path / "out/a.rec"
    for hour in (10, 11):
        rec.write_text(REC.format(hour))
        assert run(capsys, "label", MODEL_PATH, audio, "--out", copy.parent)[0] == 0
        assert copy.read_text() == rec.read_text()
    rec.unlink()
    assert run(capsys, "label", MODEL_PATH, audio, "--out", copy.parent)[0] == 0
    assert not copy.exists()
    copy.write_text(REC.format(12))
    status, _, err = run(capsys, "label", MODEL_PATH, audio, "--out", copy.parent, "--overwrite")
    assert (status, copy.read_text()) == (1, REC.format(12)) and "wrong clock time" in err


def test_recordings_on_two_windows_drives_are_told_apart_by_the_drive():
    def own_parts(*folders):
        return _without_common_start(list(map(PureWindowsPath, folders)))

    assert own_parts("D:/red/1", "D:/red/2") == [["1"], ["2"]]
    assert own_parts("D:/red", "E:/red", "//lab/song/red") == [
        ["D", "red"],
        ["E", "red"],
        ["lab", "song", "red"],
    ]
