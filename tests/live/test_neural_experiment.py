"""The whole playback experiment: stimuli, the daemon, a neural recorder, `align` and `spikes`."""

import csv
import json
from collections import Counter

import numpy as np
import pytest
import soundfile
from booth import CARD, booth, sound_starts
from neural_recorder import NeuralRecorder
from neurons import driven, locked, poisson, simulate, write_spikes
from rig import PATIENCE_S, Rig, box, songbox, stored, wait_for
from scipy import signal
from sound_servers import jack_server, private_env

from songbox.demo import synth
from songbox.recordings.segments import read_segments
from songbox.song import SAMPLE_RATE, STIMULUS_KINDS

RATE, REPEATS = 48_000, 6
PERIOD = 4096  # so long that a busy computer loses no block
NEURONS = {
    "selective": driven({"forward": 80}),
    "likes the order reversed": driven({"order-reversed": 80, "both-reversed": 80}),
    "locked": locked("b"),
    "untuned": poisson(),
}


def run(*arguments):
    result = songbox(*arguments)
    assert result.returncode == 0, result.stderr
    return result.stdout


def sounds_heard(loudspeaker, stimuli):
    """Finds each whole stimulus in the loudspeaker's signal, without a word from the daemon."""
    files = {kind: stimuli / f"song_song1_{kind}.wav" for kind in STIMULUS_KINDS}
    waves = {
        kind: signal.resample_poly(soundfile.read(file)[0], RATE, SAMPLE_RATE) for kind, file in files.items()
    }
    for start in sound_starts(loudspeaker, silence=RATE // 2) - PERIOD:
        for kind, wave in waves.items():
            part = loudspeaker[start : start + len(wave) + 2 * PERIOD]
            fit = signal.correlate(part, wave, "valid") / np.linalg.norm(part) / np.linalg.norm(wave)
            if fit.max() > 0.99:
                yield kind, (start + fit.argmax()) / RATE, read_segments(files[kind])


@pytest.mark.slow
def test_planted_tuning_is_recovered_from_a_recorder_with_a_drifting_clock(tmp_path):
    audio, segments = synth.sing(0, 4, seed=1)
    synth.write_recording(tmp_path / "song.wav", audio, segments[:10])
    run("stimuli", tmp_path / "song.wav", "--song", 1, "--out", stimuli := tmp_path / "stimuli")
    plain = box("box1", device=CARD, channel=1, sync_output_channel=2)
    playlist = {"name": "own", "files": stimuli, "output_channel": 1, "repeats": REPEATS, "gap_s": [0.8, 1.2]}

    def play():
        rig.expect_more("pulse", 2)
        rig.reload([plain | {"playlist": [playlist]}])
        wait_for(lambda: rig.metric("songbox_playlist_remaining") == 0, lambda: rig.log)
        rig.expect_more("pulse", 4)

    with (
        private_env() as env,
        jack_server(env, RATE, PERIOD, realtime=True),
        booth(tmp_path, env, np.zeros((2 * PATIENCE_S * RATE, 2), np.float32), RATE, PERIOD, echo=1) as sing,
        Rig(tmp_path, [plain], env) as rig,
    ):
        rig.expect("pulse")
        loudspeaker, pulses = sing(during=play).loudspeakers.T
        rig.stop()
    # The microphone heard the bird's own song throughout, and none of it was the bird.
    assert stored(tmp_path, "syllables") == stored(tmp_path, "bouts") == []

    sounds, recorder = list(sounds_heard(loudspeaker, stimuli)), NeuralRecorder()
    spikes = simulate(NEURONS, sounds, len(loudspeaker) / RATE)
    write_spikes(tmp_path / "spikes.csv", {name: recorder.times(times) for name, times in spikes.items()})
    options = recorder.write_binary(tmp_path / "neural.bin", pulses, RATE)

    run("align", tmp_path / "songbox.toml", tmp_path / "neural.bin", *options, "--out", tmp_path / "aligned")
    table = tmp_path / "aligned/presentations.csv"
    rows = [row for row in csv.DictReader(table.read_text().splitlines()) if row["outcome"] == "played"]
    assert Counter(row["stimulus"] for row in rows) == {
        f"song_song1_{kind}": REPEATS for kind in STIMULUS_KINDS
    }
    for row in rows:
        onsets_s = recorder.times(
            [onset_s for kind, onset_s, _ in sounds if row["stimulus"] == f"song_song1_{kind}"]
        )
        assert np.abs(onsets_s - float(row["onset_s"])).min() < 1e-4

    page = tmp_path / "spikes.html"
    report = json.loads(
        run("spikes", table, tmp_path / "spikes.csv", "--stimuli", stimuli, "--json", "--out", page)
    )
    units = report["units"]
    assert [units[name]["selective"] for name in ("selective", "likes the order reversed", "untuned")] == [
        True,
        False,
        False,
    ]
    assert min(units["selective"]["d_prime"].values()) > 3
    assert units["likes the order reversed"]["d_prime"]["song_song1_order-reversed"] < -3
    timing = {name: unit["stimuli"]["song_song1_forward"]["timing"]["z"] for name, unit in units.items()}
    assert timing["locked"] > 4 > timing["untuned"]
    assert "likes the order reversed" in page.read_text("utf-8")
