"""`songbox rehearse` and `songbox stimuli`."""

import csv
import json
from datetime import date, timedelta
from itertools import pairwise

import numpy as np
import pytest
import soundfile
from rig import box
from typer.testing import CliRunner

from songbox.cli import app
from songbox.demo import MODEL_PATH, synth
from songbox.demo.launch import write_config
from songbox.errors import SongboxError
from songbox.recordings.audio import read_audio
from songbox.recordings.segments import read_segments

AUDIO, TRUTH = synth.sing(0, 20, 7)
TARGETS = [
    place for place, pair in enumerate(pairwise(TRUTH), 1) if [each.label for each in pair] == ["d", "e"]
]


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def rehearse(*arguments):
    (figures,) = json.loads(run("rehearse", *arguments, "--json"))
    return figures


def test_a_rehearsal_counts_hits_misses_and_false_triggers_against_the_labels(tmp_path):
    # By these labels, one e is something else, one is unlabelled, and two f are e.
    others = [place for place, segment in enumerate(TRUTH) if segment.label == "f"]
    changed = {TARGETS[0]: "g", TARGETS[1]: "?", others[0]: "e", others[1]: "e"}
    labels = [each._replace(label=changed.get(place, each.label)) for place, each in enumerate(TRUTH)]
    synth.write_recording(tmp_path / "song/a.wav", AUDIO, labels)
    figures = rehearse(MODEL_PATH, tmp_path / "song", "--pattern", "d e", "--out", tmp_path / "cases.csv")
    counts = [figures[key] for key in ("hits", "misses", "false_triggers", "unlabelled_triggers")]
    assert counts == [len(TARGETS) - 2, 2, 1, 1] and figures["recordings"] == {"label files": 1}
    assert figures["pitch"]["measured"] == figures["renditions"] == figures["hits"] + 1

    with (tmp_path / "cases.csv").open() as file:
        hits = [row for row in csv.DictReader(file) if row["verdict"] == "hit"]
    delays_ms = [
        1000 * (float(row["decided_s"]) - TRUTH[place].onset_s)
        for row, place in zip(hits, TARGETS[2:], strict=True)
    ]
    assert figures["delay_ms"] == pytest.approx(np.median(delays_ms), abs=0.01)
    assert figures["jitter_ms"] == pytest.approx(np.std(delays_ms, ddof=1), abs=0.01)
    assert f"Hits            {len(hits)} (" in run(
        "rehearse", MODEL_PATH, tmp_path / "song", "--pattern", "d e"
    )


def test_a_range_is_suggested_only_where_the_pitch_jumps(tmp_path):
    synth.write_recording(tmp_path / "song/a.wav", AUDIO, TRUTH)
    steady, mixed = (
        run("rehearse", MODEL_PATH, tmp_path / "song", "--pattern", each) for each in ("d e", ".")
    )
    assert "another octave; try --pitch-range-hz" in mixed and "another octave" not in steady


def test_a_threshold_is_chosen_on_yesterdays_song(tmp_path):
    target = {"name": "low", "pattern": "d e", "pitch_window_ms": [10, 26], "pitch_below_hz": 500}
    config = write_config(
        tmp_path, [box("box1", bird="a/b", file="none.wav", target=[target]), box("box2", file="x")]
    )
    folder = tmp_path / "state/song/a%2Fb" / str(date.today() - timedelta(1))
    folder.mkdir(parents=True)
    soundfile.write(folder / "song.wav", AUDIO, 32_000)

    figures = rehearse(config)
    assert figures["recordings"] == {"the model's final labels": 1}
    assert figures["hits"] == figures["escapes"] == figures["pitch"]["measured"] == len(TARGETS)
    tried = rehearse(config, "--pitch-above-hz", figures["pitch"]["percentiles_hz"]["50"])
    assert tried["escapes"] == pytest.approx(len(TARGETS) / 2, abs=0.5)

    (folder / "broken.wav").write_bytes(b"RIFF")
    for options, message in [
        ([], "1 input"),
        (["--day", "2020-01-01"], "1 input"),
        (["--target", "high"], "box1: low; box2: none"),
        (["--out", config], "left as it is"),
    ]:
        with pytest.raises(SongboxError, match=message):
            run("rehearse", config, *options)


@pytest.mark.slow
def test_real_song_is_hit_with_little_jitter(shared, real_models):
    figures = rehearse(real_models["gy6or6"], shared / "song/gy6or6/train-6more", "--pattern", "d e")
    assert figures["hits"] >= 0.99 * figures["occurrences"] > 100
    assert figures["false_triggers"] <= 0.005 * figures["other_syllables"]
    assert figures["jitter_ms"] <= 3


def test_the_four_stimuli(tmp_path):
    audio, truth = synth.sing(0, 3, 1)
    synth.write_recording(song := tmp_path / "song.wav", audio, truth)
    run("stimuli", song, "--out", tmp_path / "out")
    kinds = ("forward", "syllables-reversed", "order-reversed", "both-reversed")
    sounds = [read_audio(tmp_path / f"out/song_{kind}.wav") for kind in kinds]
    labels = [read_segments(tmp_path / f"out/song_{kind}.csv") for kind in kinds]
    forward, in_place, reordered, both = (
        [sound[round(32_000 * onset_s) : round(32_000 * offset_s)] for onset_s, offset_s, _ in own]
        for sound, own in zip(sounds, labels, strict=True)
    )
    assert [[each.label for each in own] for own in labels] == [
        [each.label for each in truth[::step]] for step in (1, 1, -1, -1)
    ]
    assert np.array_equal(sounds[3], sounds[0][::-1]) and np.array_equal(sounds[2], sounds[1][::-1])
    assert np.count_nonzero(sounds[0]) == np.count_nonzero(np.concatenate(forward))
    for place, (onset_s, _, _) in enumerate(truth):
        original = read_audio(song)[round(32_000 * onset_s) :][: len(forward[place])]
        fade = np.minimum(np.arange(len(original)) / 96, 1)
        assert forward[place] == pytest.approx(original * fade * fade[::-1], abs=1e-4)
        assert np.array_equal(in_place[place], forward[place][::-1])
        assert np.array_equal(reordered[-1 - place], forward[place])
        assert np.array_equal(both[-1 - place], in_place[place])

    for options, message in [([], "already exists"), (["--song", 9], "there is no --song 9")]:
        with pytest.raises(SongboxError, match=message):
            run("stimuli", song, "--out", tmp_path / "out", *options)
