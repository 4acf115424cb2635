"""The daemon learns the harmonic series of a format 1 model, and keeps them."""

from pathlib import Path

import msgspec
import numpy as np
import pytest
from rig import Rig, box, stored
from simulation import simulated_rig

import songbox
from songbox.config import load_config
from songbox.demo import synth
from songbox.demo.launch import write_config
from songbox.model import load_model
from songbox.model.series import HarmonicSeries
from songbox.store.models import read_series
from songbox.store.song.buffers import to_pcm

FORMAT_1 = Path(__file__).parent.parent / "model" / "format_1.songbox"
HASH = load_model(FORMAT_1).hash


def series_file(folder):
    (folder / "state/models").mkdir(parents=True)
    return folder / f"state/models/{HASH}.series.json"


@pytest.mark.slow
def test_a_class_is_learnt_once_it_has_been_heard_enough(tmp_path, caplog):
    series_file(tmp_path).write_text("{damaged")
    song = synth.sing(0, 12, seed=1)[0]  # 39 of c, and up to 10 of each other class
    boxes = [{"name": "box1", "bird": "red", "model": FORMAT_1, "device": "card", "channel": 1}]
    with simulated_rig(load_config(write_config(tmp_path, boxes)), 1_790_000_000) as rig:
        rig.start()
        rig.play(song[None])
    learnt = read_series(tmp_path / "state", HASH)
    assert learnt.keys() == {"c"} and np.median(learnt["c"].frames_hz) == pytest.approx(3123, rel=0.06)
    assert caplog.text.count("cannot be read") == 1
    # The first renditions and the rare classes too have the pitches that the same song has in a file.
    rows = stored(tmp_path, "syllables")
    labels = [(row["onset_sample"] / 32_000, row["offset_sample"] / 32_000, row["label"]) for row in rows]
    measured = songbox.measure(to_pcm(song) / 32_768, labels, sample_rate=32_000, model=FORMAT_1)
    assert [row["pitch_hz"] for row in rows] == [None if np.isnan(hz) else hz for hz in measured["pitch_hz"]]


@pytest.mark.slow
def test_after_a_restart_targets_and_measures_keep_to_the_series_that_was_learnt(tmp_path):
    # By this series, the whistle e is a second harmonic. Learning it afresh would not find that.
    series_file(tmp_path).write_bytes(msgspec.json.encode({"e": HarmonicSeries((3200,) * 16, (3200,))}))
    synth.write_recording(path := tmp_path / "song.wav", *synth.sing(0, 2, 4))
    target = {"name": "t", "pattern": "e", "pitch_window_ms": [10, 26], "pitch_above_hz": 500}
    with Rig(tmp_path, [box("box1", file=path, model=FORMAT_1, target=[target])]) as rig:
        rig.expect("status", box="box1", state="ended")
        rig.stop()
    triggers = [row["pitch_hz"] for row in stored(tmp_path, "triggers")]
    syllables = [row["pitch_hz"] for row in stored(tmp_path, "syllables") if row["label"] == "e"]
    assert triggers and triggers == pytest.approx(syllables, rel=0.001)
    assert triggers == pytest.approx([6455 / 2] * len(triggers), rel=0.05)
    saved = next((tmp_path / "state/song").rglob("*.wav"))
    measured = songbox.measure(saved, model=FORMAT_1)
    assert set(measured["pitch_hz"][measured["label"] == "e"]) <= set(syllables) and "e" in measured["label"]
    assert "an octave off" not in rig.log
