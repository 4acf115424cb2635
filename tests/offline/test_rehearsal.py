"""`songbox rehearse` and `songbox stimuli`."""

import csv
import json
from datetime import date, timedelta
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import soundfile
from rig import box
from typer.testing import CliRunner

from songbox.cli import app
from songbox.config import Target
from songbox.demo import MODEL_PATH, synth
from songbox.demo.launch import write_config
from songbox.errors import SongboxError
from songbox.offline.rehearsal.contours import Contours, RenditionAudio
from songbox.recordings.audio import read_audio
from songbox.recordings.segments import read_segments

FORMAT_1 = Path(__file__).parent.parent / "model" / "format_1.songbox"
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
    assert steady.startswith("Pattern: d e\n")
    assert "another octave; try --pitch-range-hz" in mixed and "another octave" not in steady


def test_the_steadiest_window_is_proposed():
    # These sweep down for 30 ms, hold their pitch for 24, and sweep up.
    rng, time_ms, renditions = np.random.default_rng(0), np.arange(32 * 80) / 32, []
    for hz in rng.normal(2000, 20, 20):
        phase = np.cumsum(hz * np.interp(time_ms, [0, 30, 54, 80], [1.3, 1, 1, 1.3])) * 2 * np.pi / 32_000
        renditions.append(RenditionAudio(np.sin(phase).astype(np.float32), 0, len(phase), "a"))
    best = Contours.of(renditions, {}, Target("t", "a")).steadiest()
    assert 26 <= best.window_ms[0] == best.window_ms[1] - 16 <= 38
    assert best.median_hz == pytest.approx(2000, rel=0.005) and best.spread_percent == pytest.approx(
        1, abs=0.4
    )
    assert (
        Contours.of(
            [each._replace(audio=0 * each.audio) for each in renditions], {}, Target("t", "a")
        ).steadiest()
        is None
    )


def test_the_proposed_window_does_not_span_a_leap_to_another_note():
    # A faint sweep for 30 ms, and then a loud and steady note, which outweighs it in any window with both.
    time_ms = np.arange(32 * 80) / 32
    phase = np.cumsum(np.interp(time_ms, [0, 30, 30.1], [1700, 1300, 2600])) * 2 * np.pi / 32_000
    audio = (np.where(time_ms < 30, 0.02, 1) * np.sin(phase)).astype(np.float32)
    renditions = [RenditionAudio(audio, 0, len(audio), "a")] * 5
    contours = Contours.of(renditions, {}, Target("t", "a"))
    spanning = [each for each in contours.windows() if each.window_ms == (20, 36)]
    assert spanning[0].change_percent > 50
    assert contours.steadiest().window_ms[0] >= 24


@pytest.mark.slow
def test_the_page_draws_each_target_and_the_proposed_window_measures_as_promised(tmp_path):
    synth.write_recording(tmp_path / "song/a.wav", AUDIO, TRUTH)
    patterns = {"<sweep>": "d", "noise": "b", "never": "e e e"}
    targets = [{"name": name, "pattern": pattern} for name, pattern in patterns.items()]
    config = write_config(tmp_path, [box("box1", file="none.wav", target=targets)])
    sweep, noise, never = json.loads(
        run("rehearse", config, tmp_path / "song", "--json", "--out", tmp_path / "r.HTML")
    )
    page, best = (tmp_path / "r.HTML").read_text(), sweep["steadiest"]
    assert page.count("<img") == 2 and "&lt;sweep&gt;" in page and "no hit without a playback" in page
    assert noise["steadiest"] is never["steadiest"] is None
    tried = rehearse(
        config, tmp_path / "song", "--target", "<sweep>", "--pitch-window-ms", *best["window_ms"]
    )
    assert tried["pitch"]["percentiles_hz"]["50"] == pytest.approx(best["median_hz"], abs=0.1)


def test_a_model_without_harmonic_series_learns_them_from_the_recordings(tmp_path):
    # Each e gets a faint lower octave, but one in four is too faint to be found by itself.
    audio = AUDIO.copy()
    for number, (onset_s, offset_s, _) in enumerate(each for each in TRUTH if each.label == "e"):
        own = audio[round(32_000 * onset_s) : round(32_000 * offset_s)]
        hz = np.abs(np.fft.rfft(own, 32_000)).argmax()
        own += (0.02 if number % 4 else 0) * np.sin(np.pi * hz * np.arange(len(own)) / 32_000)
    synth.write_recording(tmp_path / "song/a.wav", audio, TRUTH)
    pitch = rehearse(FORMAT_1, tmp_path / "song", "--pattern", "e")["pitch"]
    assert pitch["measured"] >= 8 and pitch["jumps"] == 0
    assert pitch["percentiles_hz"]["50"] == pytest.approx(6455 / 2, rel=0.02)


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


@pytest.mark.slow
def test_a_following_threshold_is_rehearsed_across_recordings(tmp_path):
    for number in range(3):
        synth.write_recording(tmp_path / f"song/{number}.wav", *synth.sing(0, 35, number))
    target = {"name": "t", "pattern": "d e", "pitch_window_ms": [12, 28], "hours": "03:07-03:08"}
    config = write_config(tmp_path, [box("box1", file=tmp_path / "song/0.wav", target=[target])])
    options = ["--shift", "down", "--trigger-share", 0.5]
    text = run("rehearse", config, tmp_path / "song", *options, "--out", tmp_path / "cases.csv")
    with (tmp_path / "cases.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert {(row["outcome"], row["threshold_hz"]) for row in rows[:30]} == {("withheld", "")}
    assert {row["outcome"] for row in rows[30:]} == {"silent", "escape"}
    for row in rows[30:]:
        assert (row["outcome"] == "silent") == (float(row["pitch_hz"]) > float(row["threshold_hz"]))
    assert f"Threshold       {float(rows[30]['threshold_hz']):.0f} Hz at first" in text
