"""What `songbox review` opens, what it puts first, and how it ends."""

import re
import signal
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import psutil
import pytest
import soundfile
from reviewing import Client, on_disk, reviewing, write_bird
from systems import require_linux

from songbox.errors import SongboxError
from songbox.recordings.labels import write_labels
from songbox.recordings.segments import read_segments
from songbox.song import SAMPLE_RATE, Syllable
from songbox.web.review.session import ReviewSession

pytestmark = pytest.mark.slow


@contextmanager
def command(*arguments):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        [sys.executable, "-m", "songbox", "review", *map(str, arguments)], **pipes
    ) as process:
        try:
            banner = process.stdout.readline() + process.stdout.readline()
            yield process, Client(re.search(r"http://\S+", banner)[0])
        finally:
            process.kill()


@pytest.mark.parametrize("ending", ["ctrl-c", "kill"])
def test_no_edit_is_lost_however_it_ends(tmp_path, ending):
    if ending == "ctrl-c":
        require_linux("Ctrl-C is sent to one process")
    write_bird(tmp_path)
    with command(tmp_path) as (process, client):
        if sys.platform == "linux":  # Wine does not know which process a socket belongs to.
            sockets = psutil.Process(process.pid).net_connections()
            assert [each.laddr.ip for each in sockets if each.status == "LISTEN"] == ["127.0.0.1"]
        client.edit("rename", old="a", label="intro")
        process.send_signal(signal.SIGINT) if ending == "ctrl-c" else process.kill()
        output, errors = process.communicate(timeout=30)
    assert [song[0].label for song in on_disk(tmp_path)] == ["intro", "intro"]
    if ending == "ctrl-c":
        assert (process.returncode, errors) == (0, "")
        assert f"The originals are in {tmp_path / '.songbox-originals'}" in output


def test_a_bad_file_is_reported_while_the_rest_are_shown(tmp_path):
    require_linux("SIGTERM stops it")
    write_bird(tmp_path)
    (tmp_path / "0.csv").write_text("onset_s,offset_s,label\n400,440,a\n")
    with command(tmp_path) as (process, client):
        assert [recording["name"] for recording in client.get("recordings")] == ["1.wav"]
        assert "0.csv, row 2" in client.get("state")["problems"][0]
        process.terminate()
        _, errors = process.communicate(timeout=30)
    assert process.returncode == 1 and "0.csv, row 2" in errors and "Traceback" not in errors


def test_a_models_labels_in_a_folder_of_their_own(tmp_path):
    audio, labels = tmp_path / "audio", tmp_path / "labels"
    for day, confidences in (("day1", [0.9, 0.2]), ("day2", [0.1, 0.8])):
        (segments,) = write_bird(audio / day, 1)
        (labels / day).mkdir(parents=True)
        heard = zip(segments, confidences, strict=False)
        syllables = [Syllable(round(s[0] * SAMPLE_RATE), round(s[1] * SAMPLE_RATE), "a", c) for s, c in heard]
        write_labels(labels / day / "0.csv", syllables)
    with pytest.raises(SongboxError, match="--audio"):
        ReviewSession(labels)
    with pytest.raises(SongboxError, match="no labels that can be reviewed"):
        ReviewSession(labels / "day1", audio)  # either day's 0.wav would fit
    beside = on_disk(audio)
    with reviewing(labels, audio=audio) as client:
        ids = client.get("class", label="a")["ids"]
        assert [client.get("syllables", ids=id)[0]["confidence"] for id in ids] == [0.1, 0.2, 0.8, 0.9]
        client.edit("relabel", ids=ids[:1], label="b")
    assert [segment.label for segment in read_segments(labels / "day2" / "0.csv")] == ["b", "a"]
    assert on_disk(audio) == beside


def test_the_channel_with_the_song_is_heard(tmp_path):
    ((first, *_),) = write_bird(tmp_path, 1)
    song, rate = soundfile.read(tmp_path / "0.wav")
    soundfile.write(tmp_path / "0.wav", np.column_stack([0 * song, song]), rate)
    gap = {"recording": 0, "onset_s": 0, "offset_s": first.offset_s + 0.02, "label": "a", "find": True}
    (tmp_path / "0.csv").write_text("onset_s,offset_s,label\n")
    with reviewing(tmp_path) as client:
        assert "No sound" in client.refusal("add", **gap)
    with reviewing(tmp_path, channel=2) as client:
        client.edit("add", **gap)
    assert on_disk(tmp_path)[0][0][:2] == pytest.approx(first[:2], abs=0.005)


@pytest.mark.parametrize("bird", ["bird0", "gy6or6"])
def test_without_confidences_wrong_labels_come_first_by_their_sound(shared, tmp_path, bird):
    require_linux("symbolic links")
    for path in (shared / "song" / bird / "train-2min").iterdir():
        if path.suffix == ".csv":
            (tmp_path / path.name).write_bytes(path.read_bytes())
        else:
            (tmp_path / path.name).symlink_to(path)
    truth = on_disk(tmp_path)
    with reviewing(tmp_path) as client:
        classes = sorted(client.get("state")["classes"], key=lambda own: -own["count"])
        assert not any(own["similar_to"] for own in classes)
        home, *others = (own["label"] for own in classes[:6])
        strays = [client.get("class", label=label, order="time")["ids"][5] for label in others]
        client.edit("relabel", ids=strays, label=home)
        ids = client.get("class", label=home)["ids"]
        assert set(strays) <= set(ids[:8]) and len(ids) > 100
        client.edit("accept", ids=strays)
        assert on_disk(tmp_path) == truth
        state = client.edit("relabel", ids=[id for id in ids[::2] if id not in strays], label="half")["state"]
    assert {own["label"]: own["similar_to"] for own in state["classes"] if own["similar_to"]} == {
        home: "half",
        "half": home,
    }
