"""`songbox train`, on recordings as labs have them."""

import csv
import json
import subprocess
import sys

import numpy as np
import pytest
import soundfile
import soxr
import torch
from hypothesis import given
from hypothesis import strategies as st

from songbox.demo import synth
from songbox.model import load_model
from songbox.offline.label import label_blocks
from songbox.offline.score import score
from songbox.recogniser import OFFLINE_STEP_MS, Recogniser
from songbox.recordings.folders import find_labelled
from songbox.recordings.labels import to_segment
from songbox.song import SAMPLE_RATE, Segment
from songbox_training.data.clips import Clip, hold_out, load_corpus
from songbox_training.fitting import grammar
from songbox_training.train import train

DEVICES = [
    "cpu",
    pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")),
]


def write(path, audio, segments, rate=SAMPLE_RATE):
    path.parent.mkdir(exist_ok=True)
    soundfile.write(path, soxr.resample(audio, SAMPLE_RATE, rate), rate)
    with path.with_suffix(".csv").open("w", newline="") as file:
        csv.writer(file).writerows([Segment._fields, *segments])


def songbox(*arguments):
    return subprocess.run(
        [sys.executable, "-m", "songbox", *map(str, arguments)], capture_output=True, text=True
    )


def score_on(model, audio, truth):
    recogniser = Recogniser([model], "cpu", OFFLINE_STEP_MS)
    heard = label_blocks(recogniser, [audio])
    return score([(truth, [to_segment(syllable) for syllable in heard], len(audio) / SAMPLE_RATE)])


@pytest.mark.parametrize("device", DEVICES)
def test_a_seed_repeats_itself(tmp_path, device):
    synth.write_recordings(tmp_path, bird=0, seconds=15, seed=1)
    hashes = [train(find_labelled([tmp_path]), 20, seed, device).model.hash for seed in (3, 3, 4)]
    assert hashes[0] == hashes[1] != hashes[2]


def test_a_mostly_silent_recording_at_another_rate_with_a_rare_class_trains_well(tmp_path):
    audio, segments = synth.sing(0, 40, seed=1)
    rare = min({s.label for s in segments}, key=[s.label for s in segments].count)
    # All but four examples of one class are left unlabelled, and 95% of the recording is background.
    masked = [s for s in segments if s.label == rare][4:]
    background = np.random.default_rng(0).normal(0, audio[:2000].std(), 380 * SAMPLE_RATE).astype(np.float32)
    rows = [(s.onset_s + 380, s.offset_s + 380, "?" if s in masked else s.label) for s in segments]
    write(
        tmp_path / "song" / "night.flac", np.concatenate([background, audio, background]), rows, rate=44_100
    )

    run = songbox("train", tmp_path / "song", "--out", tmp_path / "new" / "bird.songbox", "--steps", 500)
    assert run.returncode == 0, run.stderr
    assert "50%" in run.stderr and f"{rare} (4)" in run.stdout and "Recall" in run.stdout

    model = load_model(tmp_path / "new" / "bird.songbox")
    assert "?" not in model.manifest.labels and model.manifest.validation.syllables > 0
    result = score_on(model, *synth.sing(0, 60, seed=2))
    assert result.syllable_error < 0.02 and result.onset_ms < 1.5
    assert next(row.recall for row in result.classes if row.label == rare) > 0.9


def test_labels_that_do_not_follow_the_sound_bring_a_warning(tmp_path):
    audio, segments = synth.sing(0, 30, seed=1)
    labels = np.random.default_rng(0).choice(list("xyz"), len(segments))
    write(tmp_path / "a.wav", audio, [(*s[:2], label) for s, label in zip(segments, labels, strict=True)])
    run = songbox("train", tmp_path, "--out", tmp_path / "model", "--steps", 100)
    assert run.returncode == 0 and "errs far more" in run.stderr


def test_the_model_listens_only_to_the_band_that_its_recordings_hold(tmp_path):
    write(tmp_path / "low.wav", *synth.sing(0, 8, seed=1), rate=16_000)
    assert train(find_labelled([tmp_path]), 20).model.manifest.features.high_hz == 7200


def test_a_model_of_few_examples_is_slower_to_say_unknown(tmp_path):
    biases = []
    for seconds in (10, 150):
        write(tmp_path / str(seconds) / "song.wav", *synth.sing(0, seconds, seed=1))
        biases.append(train(find_labelled([tmp_path / str(seconds)]), 5).model.manifest.decoding.unknown_bias)
    assert biases[0] < 0 < biases[1]


def test_a_single_syllable_is_enough_to_run(tmp_path):
    audio, (first, *_) = synth.sing(0, 5, seed=1)
    write(tmp_path / "one.wav", audio[: round((first.offset_s + 0.01) * SAMPLE_RATE)], [first])
    trained = train(find_labelled([tmp_path]), 20)
    assert trained.validation is None and trained.model.manifest.labels == [first.label]


def test_unnamed_calls_do_not_crowd_song_out_of_the_validation():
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

    corpus = load_corpus(find_labelled([folder]))
    found = [
        clip.audio[round(s.onset_s * SAMPLE_RATE) : round(s.offset_s * SAMPLE_RATE)]
        for clip in corpus.song
        for s in clip.segments
    ]
    assert [np.count_nonzero(samples) for samples in found] == np.diff(edges).ravel().tolist()
    assert not any(clip.audio.any() for clip in corpus.quiet)
    held = [s.label for clip in hold_out(corpus.song, np.random.default_rng(0)) for s in clip.segments]
    assert all(held.count(label) <= corpus.sequences[0].count(label) / 3 for label in "ab")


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
def test_bad_input_is_named_and_nothing_is_written(tmp_path, rows, out, cause):
    write(tmp_path / "a.wav", np.zeros(SAMPLE_RATE, np.float32), rows)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    run = songbox("train", tmp_path, "--out", tmp_path / out)
    assert run.returncode == 1 and cause in run.stderr and "Traceback" not in run.stderr
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


# Another processor rounds differently, which acts as another seed, so the bounds leave room for their spread.
@pytest.mark.parametrize(
    ("bird", "syllable_error", "matching_error"), [("bird0", 0.009, 0.018), ("gy6or6", 0.005, 0.012)]
)
def test_real_finches_are_recognised_after_two_minutes_of_song(
    shared, real_models, bird, syllable_error, matching_error
):
    result = json.loads(
        songbox("evaluate", real_models[bird], shared / "song" / bird / "test", "--json").stdout
    )
    assert result["syllable_error"] <= syllable_error
    assert result["matching_error"] <= matching_error
