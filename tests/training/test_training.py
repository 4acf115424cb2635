"""`songbox train`, on recordings as labs have them."""

import csv
import json

import numpy as np
import pytest
import soundfile
import soxr
import torch
from hypothesis import given
from hypothesis import strategies as st
from lab_files import run

import songbox
from songbox.demo import synth
from songbox.model import load_model
from songbox.offline.label import label_blocks
from songbox.offline.score import score
from songbox.recogniser import OFFLINE_STEP_MS, Recogniser
from songbox.recordings.folders import find_labelled
from songbox.recordings.labels import to_segment
from songbox.song import SAMPLE_RATE, Segment
from songbox_training.data.clips import Clip, hold_out, load_clips
from songbox_training.fitting import grammar
from songbox_training.fitting.default import unknown_bias
from songbox_training.train import train

pytestmark = pytest.mark.slow  # Importing torch alone takes seconds.
DEVICES = [
    "cpu",
    pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")),
]


def write(path, audio, segments, rate=SAMPLE_RATE):
    path.parent.mkdir(exist_ok=True)
    soundfile.write(path, soxr.resample(audio, SAMPLE_RATE, rate), rate)
    with path.with_suffix(".csv").open("w", newline="") as file:
        csv.writer(file).writerows([Segment._fields, *segments])


def score_on(model, audio, truth):
    recogniser = Recogniser([model], "cpu", OFFLINE_STEP_MS)
    found = label_blocks(recogniser, [audio])
    return score([(truth, [to_segment(syllable) for syllable in found], len(audio) / SAMPLE_RATE)])


@pytest.fixture(scope="module")
def little_song(tmp_path_factory):
    """A few examples of each class, recorded at 16 kHz."""
    write(path := tmp_path_factory.mktemp("little") / "low.wav", *synth.sing(0, 12, seed=1), rate=16_000)
    return find_labelled([path.parent])


@pytest.fixture(scope="module", params=DEVICES)
def device(request):
    return request.param


@pytest.fixture(scope="module")
def little_model(little_song, device):
    return train(little_song, 10, 3, device).model


def test_a_seed_repeats_itself(little_song, little_model, device):
    again, other = (train(little_song, 10, seed, device).model for seed in (3, 4))
    assert little_model.manifest.validation
    assert again.hash == little_model.hash
    assert other.network != little_model.network


def test_a_new_model_has_format_2(little_model):
    stored = json.loads(little_model.manifest.to_json())
    assert stored["format_version"] == 2 and "early_thresholds" in stored


def test_a_new_model_has_its_classes_harmonic_series(little_model):
    series, sounds = (
        little_model.manifest.harmonic_series,
        dict(zip("abcdefg", synth._repertoire(0), strict=False)),
    )
    assert not series["b"].has_pitch  # a band of noise
    for label in "ade":
        assert series[label].frames_hz[8] == pytest.approx(
            sounds[label].pitch_hz * sounds[label].sweep ** 0.5, rel=0.06
        )


def test_the_model_uses_only_the_band_that_its_recordings_hold(little_model):
    assert little_model.manifest.features.high_hz == 7200


def test_a_model_of_few_examples_is_slower_to_say_unknown(tmp_path, little_model):
    synth.write_recordings(tmp_path, bird=0, seconds=80, seed=1)
    assert (
        little_model.manifest.decoding.unknown_bias < 0 < unknown_bias(load_clips(find_labelled([tmp_path])))
    )


def test_a_mostly_silent_recording_at_another_rate_with_a_rare_class_trains_well(tmp_path, capsys):
    audio, segments = synth.sing(0, 40, seed=1)
    rare = min({s.label for s in segments}, key=[s.label for s in segments].count)
    # All but four examples of one class are left unlabelled, and 95% of the recording is background.
    masked = [s for s in segments if s.label == rare][4:]
    background = np.random.default_rng(0).normal(0, audio[:2000].std(), 380 * SAMPLE_RATE).astype(np.float32)
    rows = [(s.onset_s + 380, s.offset_s + 380, "?" if s in masked else s.label) for s in segments]
    write(tmp_path / "song" / "night.wav", np.concatenate([background, audio, background]), rows, rate=44_100)

    status, out, err = run(
        capsys, "train", tmp_path / "song", "--out", tmp_path / "new/bird.songbox", "--steps", 500
    )
    assert status == 0, err
    assert "50%" in err and f"{rare} (4)" in out and "Recall" in out

    model = load_model(tmp_path / "new" / "bird.songbox")
    assert "?" not in model.manifest.labels and model.manifest.validation.syllables > 0
    result = score_on(model, *synth.sing(0, 60, seed=2))
    assert result.syllable_error < 0.02 and result.onset_ms < 1.5
    assert next(row.recall for row in result.classes if row.label == rare) > 0.9


def test_labels_that_do_not_follow_the_sound_bring_a_warning(tmp_path, caplog):
    audio, segments = synth.sing(0, 15, seed=1)
    labels = np.random.default_rng(0).choice(list("xyz"), len(segments))
    write(tmp_path / "a.wav", audio, [(*s[:2], label) for s, label in zip(segments, labels, strict=True)])
    songbox.train(tmp_path, tmp_path / "model", steps=100)
    assert "errs far more" in caplog.text


def test_a_single_syllable_is_enough_to_run(tmp_path):
    audio, (first, *_) = synth.sing(0, 5, seed=1)
    write(tmp_path / "one.wav", audio[: round((first.offset_s + 0.01) * SAMPLE_RATE)], [first])
    trained = train(find_labelled([tmp_path]), 5)
    assert trained.validation is None and trained.model.manifest.labels == [first.label]


def test_unlabelled_calls_do_not_crowd_song_out_of_the_validation():
    audio = np.zeros(SAMPLE_RATE, np.float32)
    clips = [Clip(audio, [Segment(0.3, 0.4, label)]) for label in "?" * 90 + "a" * 9]
    assert [clip.sequence for clip in hold_out(clips, np.random.default_rng(0))] == [["a"]] * 3


def test_a_grammar_with_more_pairs_than_a_model_file_holds_keeps_the_commonest(monkeypatch):
    monkeypatch.setattr(grammar, "MAX_CONTEXTS", 5)
    hmm = grammar.fit_hmm(["abacbca", *["cba"] * 3], [*"abc", "?"])
    assert len(hmm.newest_class) == 5 and hmm.next_context[3][1] == 4


@given(st.lists(st.tuples(st.sampled_from([0, 0.001, 0.05, 0.7, 1.3, 8]), st.floats(0.001, 1)), min_size=2))
def test_clips_keep_every_syllable_with_its_audio(tmp_path_factory, gaps_and_lengths):
    edges = np.round(np.cumsum(np.ravel(gaps_and_lengths)) * SAMPLE_RATE).astype(int).reshape(-1, 2)
    audio = np.zeros(edges[-1, 1] + edges[0, 0], np.float32)
    for onset, offset in edges:
        audio[onset:offset] = 0.5
    folder = tmp_path_factory.mktemp("clips")
    write(folder / "a.wav", audio, [(*edge / SAMPLE_RATE, "ab"[n % 2]) for n, edge in enumerate(edges)])

    clips = load_clips(find_labelled([folder]))
    found = [
        clip.audio[round(s.onset_s * SAMPLE_RATE) : round(s.offset_s * SAMPLE_RATE)]
        for clip in clips.song
        for s in clip.segments
    ]
    assert [np.count_nonzero(samples) for samples in found] == np.diff(edges).ravel().tolist()
    assert not any(clip.audio.any() for clip in clips.quiet)
    held = [s.label for clip in hold_out(clips.song, np.random.default_rng(0)) for s in clip.segments]
    assert all(held.count(label) <= clips.sequences[0].count(label) / 3 for label in "ab")


@pytest.mark.parametrize(
    ("rows", "out", "cause"),
    [
        ([], "model", "no labelled syllable"),
        ([(0.1, 0.2, "?")], "model", "no labelled syllable"),
        ([(100, 200, "a")], "model", "a.csv, row 2"),
        ([(n / 300, (n + 1) / 300, n) for n in range(201)], "model", "the limit is 200"),
        ([(0.1, 0.2, "a")], "a.wav", "a.wav: exists and is not a model"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(tmp_path, capsys, rows, out, cause):
    write(tmp_path / "a.wav", np.zeros(SAMPLE_RATE, np.float32), rows)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    status, _, err = run(capsys, "train", tmp_path, "--out", tmp_path / out)
    assert status == 1 and cause in err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


# Another processor rounds differently, which changes a model much as another seed does. That moves errors
# only among the classes that the bird blends or the reference confuses, so any other mistake fails.
@pytest.mark.parametrize(
    ("bird", "similar_classes", "edits", "matching_error"),
    [("bird0", ["012", "56", "78"], 15, 0.017), ("gy6or6", ["bi"], 9, 0.011)],
)
def test_real_finches_are_recognised_after_two_minutes_of_song(
    capsys, shared, real_models, bird, similar_classes, edits, matching_error
):
    _, out, _ = run(capsys, "evaluate", real_models[bird], shared / "song" / bird / "test", "--json")
    result = json.loads(out)
    for confusion in result["confusions"]:
        pair = {confusion["reference"], confusion["predicted"]} - {None, "?"}
        assert len(pair) < 2 or any(pair <= set(classes) for classes in similar_classes), confusion
    assert result["edits"] <= edits
    assert result["matching_error"] <= matching_error
