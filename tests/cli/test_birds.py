"""`discover` and `train` on a folder of birds, and what keeps two birds out of one model."""

import multiprocessing
import os
import shutil
import time
from contextlib import closing

import pytest
from lab_files import in_this_process, run

from songbox.demo import MODEL_PATH, synth
from songbox.errors import SongboxError
from songbox.model import load_model
from songbox.offline.birds import DISCOVERED, check_one_bird
from songbox.recordings.folders import find_labelled
from songbox.support import parallel
from songbox.web.review.edits import Confirm
from songbox.web.review.session import ReviewSession
from songbox_training.discovery import discover as discovery

pytestmark = pytest.mark.slow


def write(folder, bird, seed=0, name="0.wav"):
    synth.write_recording(folder / name, *synth.sing(bird, 6, seed))


def test_each_bird_gets_its_model_past_a_bad_bird_and_only_once(capsys, tmp_path):
    birds, models = tmp_path / "birds", tmp_path / "birds" / "models"
    write(birds / "blue.7" / "day1", 1)
    write(birds / "bad", 0)
    (birds / "bad" / "0.wav").write_text("no audio")
    arguments = ["train", birds, "--birds", "--out", models, "--steps", 100]
    status, out, err = run(capsys, *arguments)
    assert status == 1
    assert "0.wav: cannot be read" in err and err.endswith("had errors, see above: bad")
    assert load_model(models / "blue.7.songbox").manifest.labels == sorted(synth.labels(1))
    assert not (models / "bad.songbox").exists()

    shutil.rmtree(birds / "bad")
    status, out, err = run(capsys, *arguments)
    assert (status, err) == (0, "Training 0 bird(s)\n") and "left as it is" in out


def test_discovered_birds_are_kept_apart_and_not_discovered_again(capsys, tmp_path, monkeypatch):
    monkeypatch.setattr(parallel, "map_in_processes", in_this_process)
    monkeypatch.setattr(discovery, "discover", lambda *_: load_model(MODEL_PATH))
    song, out = tmp_path / "song", tmp_path / "birds"
    for seed, brother in enumerate(["red12", "red13"]):
        write(song / brother, 0, seed)
    (song / "empty").mkdir()
    status, text, err = run(capsys, "discover", song, "--birds", "--out", out)
    assert status == 1 and err.endswith("see above: empty")
    assert f"songbox train {out} --birds --out models" in text
    assert [each.labels for each in find_labelled([out])] == [out / "red12/0.csv", out / "red13/0.csv"]
    assert "add --birds" in run(capsys, "train", out, "--out", tmp_path / "one.songbox")[2]

    (song / "empty").rmdir()
    (out / "red12/0.csv").write_text(corrected := "onset_s,offset_s,label\n0.5,0.6,mine\n")
    (out / "red13" / DISCOVERED).unlink()  # as if the run had been interrupted
    status, text, _ = run(capsys, "discover", song, "--birds", "--out", out)
    assert status == 0 and "red12: already discovered" in text and "red13 (1 of 1)" in text
    assert (out / "red12/0.csv").read_text() == corrected

    with closing(ReviewSession(out / "red13")) as session, session.lock:
        session.edit(Confirm([0]))
    (out / "red13" / DISCOVERED).write_text("")  # as after a bad recording
    status, _, err = run(capsys, "discover", song, "--birds", "--out", out)
    assert status == 1 and "may be someone's work" in err


def test_days_are_one_bird_but_two_birds_with_the_same_letters_are_not(capsys, caplog, tmp_path):
    write(tmp_path / "2026-03-28", 0)
    write(tmp_path / "2026-03-29", 0, seed=1)
    check_one_bird(find_labelled([tmp_path]))
    assert "days, not birds" in run(capsys, "train", tmp_path, "--birds", "--out", tmp_path / "models")[2]
    write(tmp_path / "other", 1)
    status, _, err = run(capsys, "train", tmp_path, "--out", tmp_path / "one.songbox")
    assert status == 1 and "seem to hold different birds" in err
    run(capsys, "check", tmp_path)
    assert "seem to hold different birds" in caplog.text


@pytest.mark.parametrize("command", ["discover", "train"])
def test_song_that_the_daemon_saved_for_two_birds_is_refused(capsys, tmp_path, command):
    for bird in ("red12", "red13"):
        write(tmp_path / "song", 0, name=f"{bird}_2026-03-28T071502_316+0100_box1_unlabelled.wav")
    status, _, err = run(capsys, command, tmp_path / "song", "--out", tmp_path / "out")
    assert status == 1 and "named after different birds" in err


def test_real_birds_are_told_apart_and_their_days_are_not(shared):
    check_one_bird(find_labelled([shared / "song/gy6or6/train-2min", shared / "song/gy6or6/test-other-day"]))
    with pytest.raises(SongboxError, match="different birds"):
        check_one_bird(find_labelled([shared / "song/gy6or6/train-2min", shared / "song/zebra-G402/train"]))


def test_an_interruption_leaves_no_process_and_a_killed_one_is_an_error():
    with closing(parallel.map_in_processes(time.sleep, {"quick": 0, "slow": 600})) as outcomes:
        assert next(outcomes) == ("quick", None)
    assert not multiprocessing.active_children()
    [(_, outcome)] = parallel.map_in_processes(os._exit, {"killed": 1})
    assert "was killed" in str(outcome)
