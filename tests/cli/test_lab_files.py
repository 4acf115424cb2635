"""The commands on a lab's own files."""

import json
import os
import shutil
import subprocess
import sys
from datetime import datetime

import numpy as np
import pytest
import soundfile
import soxr
from lab_files import koumura, run, silence, write_cbin, write_notmat

from songbox.analysis.sources import read_songs
from songbox.capture.files import FileInput, played_blocks
from songbox.config import Box
from songbox.demo import MODEL_PATH, synth
from songbox.errors import SongboxError
from songbox.offline.score import score
from songbox.recordings.folders import find_labelled
from songbox.recordings.labelled import LabelledRecording
from songbox.recordings.segments import read_segments, write_segments
from songbox.song import SAMPLE_RATE, Segment
from songbox.store.song.writer import SongWriter
from songbox_training.data.clips import load_clips

SECONDS = 8
FILES = {
    "csv": "bout 1.csv",
    "notmat": "bout 1.cbin.not.mat",
    "audacity": "bout 1.txt",
    "raven": "bout 1.Table.1.selections.txt",
    "textgrid": "bout 1.TextGrid",
}


@pytest.fixture(scope="module")
def song():
    return synth.sing(0, SECONDS, 100)


@pytest.fixture
def lab(tmp_path, song):
    """An EvTAF recording with its song in channel 2, and spaces in its path."""
    audio, segments = song
    (folder := tmp_path / "my bird").mkdir()
    hiss = np.random.default_rng(0).normal(0, 1e-3, len(audio))
    cbin = write_cbin(folder / "bout 1.cbin", np.column_stack([hiss, audio]))
    write_segments(LabelledRecording(cbin, folder / FILES["notmat"]), segments)
    return folder


def test_label_writes_the_same_syllables_in_every_format(capsys, lab, tmp_path, song):
    for name in FILES:
        arguments = ["label", MODEL_PATH, *lab.iterdir(), "--channel", 2, "--format", name]
        assert run(capsys, *arguments, "--out", tmp_path / "out")[0] == 0
    first, *others = (read_segments(tmp_path / "out" / name) for name in FILES.values())
    assert score([(song[1], first, SECONDS)]).edits == 0
    for other in others:
        assert [(round(a, 6), round(b, 6), label) for a, b, label in other] == first


def test_a_labs_not_mat_is_replaced_only_when_asked(capsys, lab):
    before = (lab / FILES["notmat"]).read_bytes()
    arguments = ["label", MODEL_PATH, lab, "--out", lab, "--format", "notmat", "--channel", 2]
    status, _, err = run(capsys, *arguments)
    assert (status, (lab / FILES["notmat"]).read_bytes()) == (1, before)
    assert "not.mat: left as it is" in err
    assert [run(capsys, *arguments, "--overwrite")[0], run(capsys, *arguments)[0]] == [0, 0]
    assert (lab / FILES["notmat"]).read_bytes() != before


def test_label_warns_when_it_gives_a_recording_a_second_label_file(capsys, caplog, lab, tmp_path):
    for out, warned in ((tmp_path / "apart", False), (lab, True)):
        assert run(capsys, "label", MODEL_PATH, lab, "--out", out)[0] == 0
        assert (f"other labels of the same recordings ({lab / FILES['notmat']})" in caplog.text) == warned


@pytest.mark.parametrize("name", FILES)
def test_audio_that_is_empty_or_without_song_gives_no_segments(capsys, tmp_path, name):
    for seconds in (0, 0.0001, 1):
        silence(tmp_path / f"{seconds}.wav", seconds)
    assert run(capsys, "label", MODEL_PATH, tmp_path, "--out", tmp_path, "--format", name)[0] == 0
    assert [read_segments(each) for each in find_labelled([tmp_path])] == [[], [], []]


@pytest.mark.parametrize("command", ["label", "evaluate", "check"])
def test_one_missing_rec_does_not_stop_the_batch(capsys, lab, tmp_path, command):
    for suffix in (".cbin", ".cbin.not.mat"):
        shutil.copy(lab / f"bout 1{suffix}", lab / f"bout 0{suffix}")
    arguments = {"label": [MODEL_PATH, "--out", tmp_path], "evaluate": [MODEL_PATH], "check": []}[command]
    status, out, err = run(capsys, command, *arguments, lab, "--channel", 2)
    assert status == 1
    assert "bout 0.cbin: needs bout 0.rec beside it" in err
    assert {"label": "from 1 recording", "evaluate": "Syllable error", "check": "1 with labels"}[
        command
    ] in out


def test_the_corpus_holds_the_channel_that_was_asked_for(lab):
    first, second = (load_clips(find_labelled([lab], channel)).song[0].audio.std() for channel in (None, 2))
    assert second > 10 * first


def test_evaluate_does_not_count_song_outside_koumuras_sequences(capsys, tmp_path, song):
    audio, segments = song
    soundfile.write(silence(tmp_path / "Wave/0.wav"), audio, SAMPLE_RATE)
    start = round((segments[4].offset_s + segments[5].onset_s) / 2 * SAMPLE_RATE)
    end = round((segments[14].offset_s + segments[15].onset_s) / 2 * SAMPLE_RATE)
    notes = [(round(a * SAMPLE_RATE) - start, round((b - a) * SAMPLE_RATE), x) for a, b, x in segments[5:15]]
    (tmp_path / "Annotation.xml").write_text(koumura(("0.wav", start, end - start, notes)))
    result = json.loads(run(capsys, "evaluate", MODEL_PATH, tmp_path, "--json")[1])
    assert (result["syllables"], result["edits"]) == (10, 0)


@pytest.mark.parametrize("name", ["Annotation.xml", "a.wav.not.mat"])
def test_what_nobody_labelled_is_learnt_neither_as_silence_nor_as_a_class(tmp_path, name):
    audio = np.zeros(60 * SAMPLE_RATE)
    audio[304_100:307_100] = audio[10 * SAMPLE_RATE :] = 0.5
    soundfile.write(tmp_path / "a.wav", audio, SAMPLE_RATE)
    if name == "Annotation.xml":
        (tmp_path / name).write_text(koumura(("a.wav", 0, 320_000, [(304_000, 3200, "a")])))
    else:
        write_notmat(tmp_path / name, "a00", [9500, 10_000, 30_000], [9600, 10_100, 30_100])
    corpus = load_clips(find_labelled([tmp_path]))
    assert corpus.labels == ["a"]
    assert corpus.quiet
    assert not any(clip.audio.any() for clip in corpus.quiet)
    [clip] = corpus.song
    assert clip.sequence[0] == "a"
    for onset_s, offset_s, _ in clip.segments:
        clip.audio[round(onset_s * SAMPLE_RATE) : round(offset_s * SAMPLE_RATE)] = 0
    assert clip.seconds < 1
    assert not clip.audio.any()


def test_a_segment_shorter_than_a_frame_is_kept_and_scored(capsys, tmp_path, song):
    soundfile.write(tmp_path / "a.wav", song[0], SAMPLE_RATE)
    write_segments(
        LabelledRecording(tmp_path / "a.wav", tmp_path / "a.txt"), [Segment(0, 1e-4, "tick"), *song[1]]
    )
    assert "tick" in load_clips(find_labelled([tmp_path])).song[0].sequence
    assert json.loads(run(capsys, "evaluate", MODEL_PATH, tmp_path, "--json")[1])["edits"] >= 1


@pytest.mark.parametrize("rate", [44_100, 48_000])
@pytest.mark.slow
def test_times_do_not_drift_at_any_rate(capsys, tmp_path, rate):
    audio, segments = synth.sing(0, 45, 3)
    write_cbin(tmp_path / "a.cbin", soxr.resample(audio, SAMPLE_RATE, rate)[:, None], rate)
    assert run(capsys, "label", MODEL_PATH, tmp_path, "--out", tmp_path, "--format", "notmat")[0] == 0
    sides = (segments, read_segments(tmp_path / "a.cbin.not.mat"))
    result = score([(*([s for s in side if s.onset_s > 35] for side in sides), 45)])
    assert result.syllables > 10
    assert result.edits == 0
    assert result.onset_ms < 2


def test_wing_flaps_are_not_syllables(capsys, tmp_path):
    audio = np.random.default_rng(0).normal(0, 1e-3, 4 * SAMPLE_RATE)
    for start in range(SAMPLE_RATE, 3 * SAMPLE_RATE, SAMPLE_RATE // 20):
        audio[start : start + 800] *= 1 + 100 * np.hanning(800)
    soundfile.write(tmp_path / "a.wav", audio, SAMPLE_RATE)
    assert run(capsys, "label", MODEL_PATH, tmp_path, "--out", tmp_path)[0] == 0
    assert {s.label for s in read_segments(tmp_path / "a.csv")} <= {"?"}


def test_song_is_filed_under_the_day_on_which_it_began(tmp_path):
    midnight, archive = datetime(2026, 3, 2).timestamp(), SongWriter(tmp_path, None)
    for name, start_time, song_time in [("late", -3, -1), ("early", -1, 1)]:
        recording = archive.open_recording(Box(name, name), "", midnight + start_time, midnight + song_time)
        recording.add(np.ones(5 * SAMPLE_RATE, np.int16))
        recording.finish(None)
    archive.close()
    folders = {path.parts[-3:-1] for path in tmp_path.glob("song/*/*/*.wav")}
    assert folders == {("late", "2026-03-01"), ("early", "2026-03-02")}


def test_a_box_plays_a_channel_of_a_cbin(lab, song):
    played = np.concatenate(list(played_blocks(FileInput(lab / "bout 1.cbin", 2, False))), axis=1)[1]
    assert np.abs(played - song[0]).max() < 1e-4


def test_check_summarises_a_data_set(capsys, caplog, lab, song):
    status, out, _ = run(capsys, "check", lab, "--channel", 2)
    labels = [s.label for s in song[1]]
    assert status == 0
    assert f"{len(labels)} in {len(set(labels))} classes" in out
    assert "1 .cbin at 32000 Hz in 2 channel(s)" in out
    assert [labels[0], str(labels.count(labels[0]))] in [line.split()[:2] for line in out.splitlines()]
    assert "no louder" not in caplog.text


def test_check_names_what_would_spoil_a_model(capsys, caplog, lab, song):
    for name in ("loud", "copy"):
        soundfile.write(lab / f"{name}.wav", np.clip(100 * song[0], -1, 1), SAMPLE_RATE)
        write_segments(LabelledRecording(lab / f"{name}.wav", lab / f"{name}.txt"), song[1])
    silence(lab / "bare.wav")
    silence(lab / "gap.wav").with_suffix(".txt").write_text("0\t1\tSIL\n1\t2\t-")
    silence(lab / "blank.wav").with_suffix(".txt").touch()
    assert run(capsys, "check", lab)[0] == 0
    for doubt in (
        "bout 1.cbin: in channel 1 the syllables are no louder than the gaps",
        "of the song is clipped",
        "loud.wav: is a copy of",
        "1 recording(s) have no labels",
        "will be learnt as silence",
        "'SIL' will be learnt as a syllable",
        "'-' will be learnt as a syllable",
    ):
        assert doubt in caplog.text


def test_check_fails_where_there_is_nothing_to_train_on(capsys, tmp_path):
    silence(tmp_path / "a.wav")
    (tmp_path / "b.wav").write_text("not audio")
    status, _, err = run(capsys, "check", tmp_path)
    assert status == 1
    assert "b.wav: cannot be read" in err
    assert "cannot be trained on" in err


def test_grammar_reads_any_format_and_counts_a_recording_once(lab, song):
    songs = read_songs(lab)
    (lab / "notes.txt").write_text("fed at nine")
    other = LabelledRecording(lab / "bout 1.cbin", lab / FILES["textgrid"])
    write_segments(other, song[1])
    assert [s.labels for s in read_songs(lab)] == [s.labels for s in songs] != []
    write_segments(other, song[1][1:])
    with pytest.raises(SongboxError, match="differ from"):
        read_songs(lab)


def test_label_then_grammar_knows_when_each_recording_began(capsys, caplog, tmp_path, song):
    for name in ("b_43362.23322048_9_19_6_28_42", "b_43363.25200000_9_20_7_0_0"):
        soundfile.write(silence(tmp_path / "song" / f"{name}.wav"), song[0], SAMPLE_RATE)
    assert run(capsys, "label", MODEL_PATH, tmp_path / "song", "--out", tmp_path / "labels")[0] == 0
    starts = {datetime.fromtimestamp(own.origin_time) for own in read_songs(tmp_path / "labels")}
    assert starts == {datetime(2018, 9, 19, 6, 28, 42, 48_000), datetime(2018, 9, 20, 7)}
    assert json.loads(run(capsys, "grammar", tmp_path / "labels", "--json")[1])["hours"]
    (tmp_path / "labels/nameless.txt").write_text("1\t2\ta\n")
    read_songs(tmp_path / "labels")
    assert "but these have none: nameless" in caplog.text


def test_a_table_gives_clock_times_by_the_names_of_its_recordings(tmp_path):
    rows = "".join(f"C:\\b\\b_43363.25200000_9_20_7_0_0.wav,{n / 10},{n / 10 + 0.05},a\n" for n in range(9))
    (tmp_path / "all.csv").write_text("files,onsets,offsets,labels\n" + rows)
    assert [own.origin_time for own in read_songs(tmp_path)] == [datetime(2018, 9, 20, 7).timestamp()]


@pytest.mark.parametrize("command", ["check", "grammar"])
@pytest.mark.slow
def test_a_label_that_the_terminal_cannot_encode_is_escaped(tmp_path, command):
    silence(tmp_path / "a.wav")
    rows = "".join(f"zoë/a.wav,{n / 10},{n / 10 + 0.05},zoë\n" for n in range(9))
    (tmp_path / "all.csv").write_text("file,onset_s,offset_s,label\n" + rows, encoding="utf-8")
    plain = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    plain["PYTHONIOENCODING"] = "ascii"  # Windows ignores LC_ALL.
    result = subprocess.run(
        [sys.executable, "-m", "songbox", command, tmp_path], env=plain, capture_output=True
    )
    assert (result.returncode, b"zo\\xeb" in result.stdout) == (0, True), result.stderr
