"""Sync pulses in the running daemon."""

import csv
import time
from types import SimpleNamespace

import numpy as np
import pytest
from booth import CARD, booth
from neural_recorder import NeuralRecorder, pulse_train, random_pulses, rising_edges
from rig import Rig, assert_match_schemas, box, songbox, stored
from scipy import signal
from sound_servers import jack_server, private_env

from songbox.analysis.align.alignment import align
from songbox.capture.output import OutputBuffer, SoundQueue
from songbox.capture.ring import RingBuffer
from songbox.config import load_config
from songbox.demo import synth
from songbox.demo.launch import write_config
from songbox.errors import SongboxError
from songbox.live.sync import PulseReceiver, PulseSender

RATE, PERIOD = 48_000, 1024
PULSE = {"name": "t", "pattern": "a", "play": "pulse"}


@pytest.mark.slow
def test_pulses_in_both_directions_put_the_card_on_a_drifting_recorders_clock(tmp_path):
    """The recorder hears box1's pulses, and sends its own to box2 through a cable that inverts them."""
    seconds, recorder = 13, NeuralRecorder()
    theirs_s = 0.5 + random_pulses(np.random.default_rng(0), seconds - 1, (0.1, 0.4))
    inputs = np.zeros((seconds * RATE, 3))
    inputs[:, 0] = inputs[:, 1] = signal.resample_poly(synth.sing(0, seconds, 3)[0], 3, 2)[: len(inputs)]
    cable = signal.butter(1, 10, "high", fs=RATE)
    inputs[:, 2] = -signal.lfilter(*cable, pulse_train(theirs_s, seconds, RATE))
    boxes = [
        box("box1", device=CARD, channel=1, sync_output_channel=3),
        box("box2", device=CARD, channel=2, sync_input_channel=3),
    ]
    with (
        private_env() as env,
        jack_server(env, RATE, PERIOD),
        booth(tmp_path, env, inputs, RATE, PERIOD) as sing,
        Rig(tmp_path, boxes, env) as rig,
    ):
        rig.expect("pulse", box="box1")
        heard = sing().loudspeakers
        assert rig.alerts("box1") | rig.alerts("box2") <= {"dead_microphone"}
        rig.stop()
    assert_match_schemas(rig.select("pulse"))
    assert not heard[:, :2].any()
    assert heard.max() == pytest.approx(0.1)
    export = songbox("export", tmp_path / "songbox.toml", "--what", "pulses").stdout
    assert sorted(float(row["onset_sample"]) for row in csv.DictReader(export.splitlines())) == sorted(
        event["onset_sample"] for event in rig.select("pulse")
    )

    np.save(tmp_path / "theirs.npy", recorder.digital_samples(theirs_s))
    received = align(tmp_path / "state", tmp_path / "theirs.npy", rate=recorder.rate)
    recorder.write_binary(tmp_path / "ours.bin", heard[:, 2], RATE)
    sent = align(tmp_path / "state", tmp_path / "ours.bin", rate=recorder.rate, channels=4, channel=4)
    assert (sent.box, received.box) == ("box1", "box2")

    # A busy computer can stall the card, which is a gap. So this goes by the longest stretch without one.
    run, pulses = rig.events[0]["run"], stored(tmp_path, "pulses")
    own = np.array([row["onset_sample"] for row in pulses if row["box"] == "box2"])
    gaps = [status["sample"] for status in rig.select("status", box="box2", state="gap")]
    own = max(np.split(own, np.searchsorted(own, gaps)), key=len)
    assert gaps or len(own) == len(theirs_s)
    first = np.abs(recorder.times(theirs_s) - received.to_neural(run, own[1])).argmin() - 1
    theirs_s = theirs_s[first:][: len(own)]
    start = own[0] - 32_000 * theirs_s[0]  # the card's sample at which the booth began
    assert own - start == pytest.approx(32_000 * theirs_s, abs=0.05)
    true_s = np.arange(theirs_s[0] + 0.01, theirs_s[-1] - 0.01, 0.01)
    assert received.to_neural(run, start + 32_000 * true_s) == pytest.approx(recorder.times(true_s), abs=5e-5)

    edges_s = rising_edges(heard[:, 2], RATE)
    edges_s = edges_s[(edges_s > theirs_s[0]) & (edges_s < theirs_s[-1])][1:-1]
    mapped = sent.to_songbox(recorder.times(edges_s), played=True).sample
    ours = np.array([row["onset_sample"] for row in pulses if row["box"] == "box1"])
    assert np.abs(mapped[:, None] - ours).min(axis=1).max() < 1
    # The way out to the booth and back takes a whole number of JACK's blocks.
    delays = (mapped - start - 32_000 * edges_s) * RATE / 32_000
    assert delays == pytest.approx(np.full(len(delays), PERIOD * round(delays[0] / PERIOD)), abs=1)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"sync_input_channel": 2}, "is the microphone's"),
        ({"sync_output_device": "card"}, "`sync_output_channel` is missing"),
        ({"sync_output_channel": 1, "sync_output_device": "hw:1"}, "`sync_output_device`"),
        ({"sync_output_channel": 1, "device": None, "file": "song.wav"}, "needs a box with a `device`"),
        ({"sync_output_channel": 4}, "box1 already plays"),
        ({"sync_output_channel": 5, "target": [PULSE | {"output_channel": 5}]}, "box2 already plays"),
        ({"target": [PULSE | {"output_channel": 4}]}, "box1 already plays"),
    ],
)
def test_pulses_need_a_channel_of_their_own(tmp_path, keys, cause):
    first = box("box1", device="card", channel=1, sync_output_channel=4)
    with pytest.raises(SongboxError, match=cause):
        load_config(write_config(tmp_path, [first, box("box2", device="card", channel=2) | keys]))


def receive(receiver, audio, start=0):
    for first in range(0, len(audio), 512):
        receiver.add(audio[first : first + 512], start + first)


def test_a_gap_makes_no_pulse_and_loses_none_beside_it():
    found, onsets_s = [], random_pulses(np.random.default_rng(0), 5, (0.1, 0.3))
    receiver, audio = (
        PulseReceiver(lambda sample, _: found.append(sample)),
        pulse_train(onsets_s, 5.1, 32_000),
    )
    cut = round(onsets_s[12] * 32_000) + 100
    receive(receiver, audio[:cut])
    receive(receiver, audio[cut + 1000 :], cut + 1000)
    receiver.flush()
    assert found == pytest.approx(onsets_s * 32_000, abs=0.05)
    assert not receiver.fault(3)


@pytest.mark.parametrize(
    ("onsets_s", "seconds", "fault"),
    [
        ([], 16, "input 3 has had none for over 15 s"),
        (np.arange(0.1, 3, 0.1), 3.1, "input 3 has regular ones"),
        (np.arange(0.1, 1, 0.004), 1.1, "input 3 has over 100 a second"),
    ],
)
def test_an_input_without_usable_pulses_is_a_fault_until_they_come(onsets_s, seconds, fault):
    rng, receiver = np.random.default_rng(0), PulseReceiver(lambda *_: None)
    audio = pulse_train(onsets_s, seconds, 32_000, 0.002)
    receive(receiver, audio + rng.normal(0, 1e-4, len(audio)).astype(np.float32))
    assert receiver.fault(3).startswith(fault)
    receive(receiver, pulse_train(random_pulses(rng, 8, (0.1, 0.3)), 8.1, 32_000, 0.002), len(audio))
    assert not receiver.fault(3)


def test_an_output_that_fails_or_is_on_another_clock_is_a_fault(monkeypatch):
    now, sent, ring, output = [0.0], [], RingBuffer(1), OutputBuffer(1)
    monkeypatch.setattr(time, "perf_counter", lambda: now[0])
    output.header.rate, output.header.ring_id = RATE, ring.id
    card = SimpleNamespace(is_playing=True, output_delay_s=0.01, settings=SimpleNamespace(output=output))
    card.is_on_clock_of = lambda own: output.header.ring_id == own.id
    sender, queue, blocks = (
        PulseSender(ring, lambda *pulse: sent.append(pulse)),
        SoundQueue(output, RATE, 1),
        [],
    )

    def run(seconds, has_underruns=False):
        for _ in range(seconds * 100):
            sender.tick(card, 1, -6)
            queue.interrupt() if has_underruns else queue.confirm(now[0])
            blocks.append(np.zeros((RATE // 100, 1), np.float32))
            queue.fill(blocks[-1], now[0], 0)
            now[0] += 0.01
        return sender.fault(card, 1)

    assert not run(5)
    edges = rising_edges(np.concatenate(blocks)[:, 0], RATE) * 32_000
    assert len(sent) >= 4
    assert sent == [(pytest.approx(edge, abs=0.01), True) for edge in edges[: len(sent)]]
    sent.clear()
    assert run(6, has_underruns=True) == "output 1 sends none: the card does not play them whole"
    assert len(sent) <= 1
    assert not run(2)
    output.header.ring_id = 0
    assert "not in the stream that records" in run(2)
    assert sent[-1][1] is False
    card.is_playing, card.output_fault = False, lambda _: "it has stopped"
    assert sender.fault(card, 1) == "output 1 sends none: it has stopped"
