"""What `label` carries over from a recording besides its sound, and what it says of doubtful results."""

import csv
import json
from datetime import datetime
from itertools import pairwise

import numpy as np
import pytest
import soundfile
from hypothesis import given, settings
from hypothesis import strategies as st
from lab_files import run

from songbox.demo import MODEL_PATH, synth
from songbox.offline.masked import EDGE_SAMPLES, SavedMasks
from songbox.recordings.masks import Metadata
from songbox.recordings.segments import read_segments
from songbox.song import SAMPLE_RATE, Syllable

AUDIO, TRUTH = synth.sing(0, 20, 7)
HISS = np.random.default_rng(0).normal(0, 1e-3, len(AUDIO))
REC = "File created: Thu, Mar 22, 2012, {}:01:49\n"


@pytest.fixture
def songbox(capsys, caplog):
    def command(name, *arguments, model=MODEL_PATH):
        caplog.clear()
        status, out, err = run(capsys, name, model, *arguments)
        return status, out, err + caplog.text

    return command


@pytest.mark.parametrize("first", [HISS, HISS + AUDIO / 300])
def test_song_on_another_channel_is_pointed_out(songbox, tmp_path, first):
    synth.write_recording(audio := tmp_path / "song/a.wav", AUDIO, TRUTH)
    soundfile.write(audio, np.column_stack([first, HISS, AUDIO]), SAMPLE_RATE)
    for arguments in (["label", audio, "--out", tmp_path / "out"], ["evaluate", audio]):
        assert "a.wav; give --channel 3" in songbox(*arguments)[2]
        assert songbox(*arguments, "--channel", 3)[::2] == (0, "")


def test_raven_is_told_the_channel(songbox, tmp_path):
    soundfile.write(audio := tmp_path / "a.wav", np.column_stack([HISS, AUDIO]), SAMPLE_RATE)
    songbox("label", audio, "--out", tmp_path, "--format", "raven", "--channel", 2)
    with (tmp_path / "a.Table.1.selections.txt").open() as file:
        assert {row["Channel"] for row in csv.DictReader(file, delimiter="\t")} == {"2"}


def test_a_batch_without_song_is_pointed_out_but_not_one_quiet_file(songbox, tmp_path):
    soundfile.write(tmp_path / "quiet.wav", HISS, SAMPLE_RATE)
    assert "no song was found on channel 1" in songbox("label", tmp_path, "--out", tmp_path / "out")[2]
    soundfile.write(tmp_path / "song.wav", AUDIO, SAMPLE_RATE)
    assert songbox("label", tmp_path, "--out", tmp_path / "out")[::2] == (0, "")


def test_song_that_comes_out_unknown_is_pointed_out(songbox, tmp_path, shared, real_models):
    own, other = (shared / "song" / bird / "test" for bird in ("gy6or6", "bird0"))
    own, other = sorted(own.glob("*.flac"))[:3], sorted(other.glob("*.flac"))[:6]
    assert songbox("label", *own, "--out", tmp_path, model=real_models["gy6or6"])[::2] == (0, "")
    for arguments in (["label", "--out", tmp_path], ["evaluate"]):
        assert "of the sounds came out as ?" in songbox(*arguments, *other, model=real_models["gy6or6"])[2]


@pytest.mark.parametrize("label_format", ["csv", "notmat", "audacity", "raven", "textgrid"])
def test_the_time_in_a_rec_reaches_the_grammar(songbox, capsys, tmp_path, label_format):
    (song := tmp_path / "song").mkdir()
    for hour in (10, 15):
        soundfile.write(song / f"take.{hour}.wav", AUDIO, SAMPLE_RATE)
        (song / f"take.{hour}.rec").write_text(REC.format(hour))
    for _ in range(2):
        assert songbox("label", song, "--out", tmp_path / "labels", "--format", label_format)[0] == 0
    result = json.loads(run(capsys, "grammar", tmp_path / "labels", "--json")[1])
    assert [datetime.fromtimestamp(hour["start_time"]) for hour in result["hours"]] == [
        datetime(2012, 3, 22, hour) for hour in (10, 15)
    ]


def test_labels_never_lie_beside_another_recordings_rec(songbox, tmp_path):
    soundfile.write(audio := tmp_path / "a.wav", AUDIO, SAMPLE_RATE)
    rec, copy = tmp_path / "a.rec", tmp_path / "out/a.rec"
    for hour in (10, 11):
        rec.write_text(REC.format(hour))
        assert songbox("label", audio, "--out", copy.parent)[0] == 0
        assert copy.read_text() == rec.read_text()
    rec.unlink()
    assert songbox("label", audio, "--out", copy.parent)[0] == 0
    assert not copy.exists()
    copy.write_text(REC.format(12))
    status, _, err = songbox("label", audio, "--out", copy.parent, "--overwrite")
    assert (status, copy.read_text()) == (1, REC.format(12)) and "wrong clock time" in err


def saved_song(path, audio, masks):
    soundfile.write(path, audio, SAMPLE_RATE, "PCM_16")
    path.write_bytes(path.read_bytes() + Metadata(name="", masks=masks).as_chunk())
    return path


def test_label_evaluate_and_rehearse_honour_the_masks_of_saved_song(songbox, tmp_path):
    # Each mask takes a target e and the syllable after it, which the model would name.
    pairs = [
        pair for pair in pairwise(TRUTH) if pair[0].label == "e" and pair[1].onset_s < pair[0].offset_s + 0.1
    ]
    masks = [(round(e.onset_s * SAMPLE_RATE), round(hidden.offset_s * SAMPLE_RATE)) for e, hidden in pairs]
    hidden = [segment for pair in pairs for segment in pair]
    clear = [segment.label for segment in TRUTH if segment not in hidden]
    assert len(masks) > 2
    audio = saved_song(tmp_path / "a.wav", AUDIO, masks)

    assert songbox("label", audio, "--out", tmp_path / "out")[::2] == (0, "")
    labels = [segment.label for segment in read_segments(tmp_path / "out/a.csv")]
    assert (labels.count("?"), [label for label in labels if label != "?"]) == (len(masks), clear)

    [targets] = json.loads(songbox("rehearse", audio, "--pattern", "e", "--json")[1])
    assert targets["unlabelled_triggers"] == len(masks)
    label = pairs[0][1].label
    [covered] = json.loads(songbox("rehearse", audio, "--pattern", label, "--refractory-ms", 0, "--json")[1])
    assert covered["renditions"] == covered["hits"] == clear.count(label)

    synth.write_recording(audio, AUDIO, TRUTH)
    saved_song(audio, AUDIO, masks)
    score = json.loads(songbox("evaluate", audio, "--json")[1])
    assert (score["syllables"], score["edits"]) == (len(clear), 0)


spans = st.lists(st.integers(1, 1500), max_size=24).map(
    lambda steps: list(zip(np.cumsum(steps).tolist()[::2], np.cumsum(steps).tolist()[1::2], strict=False))
)


@settings(max_examples=300)
@given(spans, spans)
def test_masked_rows_are_in_order_and_name_nothing_under_a_mask(tmp_path_factory, sung, masks):
    audio = saved_song(tmp_path_factory.getbasetemp() / "masked.wav", np.zeros(1), masks)
    rows = list(SavedMasks(audio).over_syllables(Syllable(*span, "a", 1) for span in sung))
    edges = [edge for row in rows for edge in row[:2]]
    assert edges == sorted(edges) and all(row.onset_sample < row.offset_sample for row in rows)
    named = [row[:2] for row in rows if row.label == "a"]
    unknown = {sample for row in rows if row.label == "?" for sample in range(*row[:2])}
    assert all(unknown.issuperset(range(*mask)) for mask in masks)
    for onset, offset in sung:
        overlap = sum(max(0, min(offset, end) - max(onset, start)) for start, end in masks)
        assert overlap or (onset, offset) in named
        assert overlap <= 2 * EDGE_SAMPLES or unknown.issuperset(
            range(onset + EDGE_SAMPLES, offset - EDGE_SAMPLES)
        )
