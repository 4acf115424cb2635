"""The lab is told what is wrong, and is left in peace when nothing is."""

import json
from concurrent.futures import Future
from datetime import datetime, timedelta

import numpy as np
import pytest
import soundfile
from rig import Rig, assert_match_schemas, box, room, saved_song, songbox, stored, wait_for, whistles

from songbox.demo import synth
from songbox.grammar.bouts import split_bouts
from songbox.live.alerts.drift import DriftMonitor
from songbox.live.alerts.identifier import BirdIdentifier
from songbox.live.alerts.sound import SoundMonitor
from songbox.live.alerts.wrong_bird import WrongBirdMonitor
from songbox.model import load_model
from songbox.model.manifest import Validation
from songbox.offline.label import label_blocks
from songbox.recogniser import OFFLINE_STEP_MS, Recogniser
from songbox.recordings.audio import read_audio
from songbox.recordings.segments import read_segments
from songbox.song import Syllable
from songbox.store.song.recorder import Excerpt


@pytest.mark.slow
def test_each_trouble_is_told_apart(tmp_path):
    song = synth.sing(0, 2, seed=5)[0]
    quiet = np.random.default_rng(0).normal(0, 0.002, 32_000)
    sounds = {
        "well": song,
        "clipping": np.clip(20 * song, -1, 1),
        "dead": 0 * song + 0.01,
        "mute": quiet,
        "dark": quiet,
    }
    boxes = {name: box(name, file=f"{name}.wav", loop=True) for name in sounds}
    for name, audio in sounds.items():
        soundfile.write(tmp_path / f"{name}.wav", audio, 32_000)
    boxes["clipping"]["model"] = None
    boxes["dark"]["lights"] = "-".join(f"{datetime.now() + timedelta(hours=hours):%H:%M}" for hours in (3, 6))
    with Rig(tmp_path, list(boxes.values()), quiet_hours=6 / 3600) as rig:
        wait_for(lambda: rig.alerts("dead") and rig.alerts("mute"), lambda: rig.log)
        assert rig.metric("songbox_alert", box="dead", alert="dead_microphone") == 1
        assert rig.metric("songbox_lights_on", box="dark") == 0
        table, as_json = (songbox("status", *option, cwd=tmp_path) for option in ([], ["--json"]))
        rig.stop()
    expected = {
        "well": [],
        "clipping": ["clipping"],
        "dead": ["dead_microphone"],
        "mute": ["not_singing"],
        "dark": [],
    }
    assert {row["box"]: list(row["alerts"]) for row in json.loads(as_json.stdout)["boxes"]} == expected
    raised = {
        (row["box"], name) for row in stored(tmp_path, "statuses") for name in json.loads(row["alerts"])
    }
    assert raised == {(name, alert) for name, alerts in expected.items() for alert in alerts}
    lines = dict(zip(sounds, table.stdout.splitlines()[1:], strict=False))
    assert table.returncode == 1 and "lights off" in lines["dark"] and "dead microphone" in lines["dead"]
    assert_match_schemas(rig.events)
    assert "is it running?" in songbox("status", cwd=tmp_path).stderr


def test_a_microphone_that_leaves_only_hiss_is_dead_until_song_is_heard():
    monitor = SoundMonitor()
    for background, dead in [(1e-6, False), (1e-7, False), (1e-9, True)]:
        for _ in range(100):
            monitor.on_audio(0.5, background, is_sounding=False, clipped=0, is_lit=True)
        assert ("dead_microphone" in monitor.alerts(4, is_lit=True)) == dead
    monitor.on_song()
    monitor.on_audio(0.5, 1e-9, is_sounding=False, clipped=0, is_lit=True)
    assert not monitor.alerts(4, is_lit=True)


def test_drift_in_either_figure_is_raised_and_cleared():
    monitor = DriftMonitor(Validation(150, 0.0, 0.01, mean_confidence=0.99, unknown_share=0.01))
    for labels, confidence, words in [
        ("a", 0.97, ""),
        ("a", 0.9, "confidence"),
        ("aaa?", 1, "25%"),
        ("a", 1, ""),
    ]:
        monitor.add(Syllable(0, 1, label, confidence) for label in labels * 400)
        assert bool(monitor.alerts) == bool(words) and words in monitor.alerts.get("labels_drifted", "")


@pytest.mark.slow
def test_real_song_on_another_day_is_no_drift_but_changed_syllables_are(shared, real_models):
    model = load_model(real_models["gy6or6"])
    recogniser = Recogniser([model], "cpu", OFFLINE_STEP_MS)

    def ever_drifts(split, spoil=lambda audio: audio):
        monitor, drifted = DriftMonitor(model.manifest.validation), False
        for path in sorted((shared / "song/gy6or6" / split).glob("*.flac")):
            heard = list(label_blocks(recogniser, [spoil(read_audio(path))]))
            for bout in split_bouts(heard):
                monitor.add(bout)
                drifted |= bool(monitor.alerts)
        return drifted

    def reverse_in_places(audio):
        for start in range(0, len(audio), 32_000):
            audio[start : start + 12_000] = audio[start : start + 12_000][::-1].copy()
        return audio

    assert not ever_drifts("test") and not ever_drifts("test-other-day")
    assert ever_drifts("test-other-day", reverse_in_places)


def test_one_odd_stretch_asks_nothing_and_a_fitting_one_ends_the_alert():
    asked, answer = [], Future()
    monitor = WrongBirdMonitor("own", lambda _, excerpt: asked.append(excerpt) or answer)
    good, odd = (Excerpt(9, np.zeros(32_000, np.int16), [Syllable(0, 1, label, 1.0)] * 9) for label in "a?")
    for excerpt in (odd, good, odd, odd._replace(sounds=2)):
        monitor.on_excerpt(excerpt)
    assert not asked
    monitor.on_excerpt(odd)
    answer.set_result("other")
    monitor.take_answer()
    for _ in range(20):
        monitor.on_excerpt(odd)
    assert (len(asked), list(monitor.alerts), monitor.sounds_like) == (1, ["wrong_bird"], "other")
    monitor.on_excerpt(good)
    assert not monitor.alerts


@pytest.mark.slow
def test_song_that_fits_nobody_is_reported_and_saved_without_labels(tmp_path):
    bout = np.pad(whistles(1.2), (0, 16_000), "constant") + room(1.7)
    soundfile.write(tmp_path / "a.wav", np.concatenate([room(0.5), bout, bout, bout, room(1)]), 32_000)
    with Rig(tmp_path, [box("box1", file="a.wav", loop=True)]) as rig:
        wait_for(lambda: rig.alerts("box1") == {"unfamiliar_song"}, lambda: rig.log)
        rig.stop()
    assert [path.stem.rpartition("_")[2] for path in saved_song(tmp_path)] == ["unlabelled"]


@pytest.mark.slow
def test_swapped_real_birds_are_named_within_three_bouts(tmp_path, shared, real_models):
    songs = {}  # three bouts and then silence, so that no more than three can be used
    for bird in real_models:
        bouts = []
        for path in sorted((shared / "song" / bird / "test").glob("*.flac"))[:3]:
            start = round(read_segments(path.with_suffix(".csv"))[8].onset_s * 32_000) - 160
            bouts.append(np.pad(read_audio(path)[start : start + 64_000], (0, 24_000)))
        song = np.pad(np.concatenate(bouts), (16_000, 64_000))
        songs[bird] = song + np.random.default_rng(0).normal(0, 0.0003, len(song))
    (one, other), boxes = real_models, []
    for bird, song in songs.items():
        soundfile.write(tmp_path / f"{bird}.wav", song, 32_000)
    soundfile.write(tmp_path / "still.wav", np.random.default_rng(0).normal(0, 0.002, 32_000), 32_000)
    for name, bird, sung in [("left", one, other), ("right", other, one), ("proper", one, one)]:
        boxes.append(box(name, bird=bird, model=real_models[bird], file=f"{sung}.wav"))
    with Rig(tmp_path, [*boxes, box("still", model=None, file="still.wav", loop=True)]) as rig:
        rig.expect("status", box="left", sounds_like=other)
        rig.expect("status", box="right", sounds_like=one)
        assert f"sounds like {other}" in songbox("status", cwd=tmp_path).stdout.splitlines()[1]
        assert rig.metric("songbox_sounds_like_info", box="right", sounds_like=one) == 1
        rig.expect("status", box="proper", state="ended")
        rig.stop()
    assert not any(event["alerts"] for event in rig.select("status", box="proper"))
    # Labels that the wrong bird's model gave are not offered for training.
    assert [path.name.split("_")[-2] for path in (tmp_path / "state/song").rglob("*.csv")] == ["proper"]


def test_a_question_about_a_bird_that_a_reload_removed_has_no_answer():
    assert BirdIdentifier({}).sounds_like("removed", room(1)) is None


def test_a_question_is_withdrawn_when_the_own_bird_sings():
    answer = Future()
    monitor = WrongBirdMonitor("own", lambda *_: answer)
    for label in "??a":
        monitor.on_excerpt(Excerpt(9, np.zeros(32_000, np.int16), [Syllable(0, 1, label, 1.0)] * 9))
    assert answer.cancelled()
