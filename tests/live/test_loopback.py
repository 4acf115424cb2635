"""`songbox check --loopback`, on a mock card with a cable, and on made-up recordings."""

import io
import re
import socket

import numpy as np
import pytest
import scipy.signal
from lab_files import run
from mock_card import CAPTURE, MockCard
from rig import box, songbox
from sound_servers import private_env

from songbox.capture.priority import has_real_time_priority
from songbox.config import Box, Target, load_config
from songbox.demo.launch import write_config
from songbox.errors import SongboxError
from songbox.live.loopback.measuring import measure
from songbox.live.loopback.plan import LoopbackPlan
from songbox.live.loopback.recording import CardRecording, SentSound
from songbox.live.loopback.report import make_report

TARGET = {"name": "t", "pattern": "a", "play": "noise", "output_channel": 3, "max_delay_ms": 500}
PLAN = LoopbackPlan([Box("near", "b", device="usb", channel=1)], 16, {}, Target("t", "", level_dbfs=-30))
SOUNDS = PLAN.sounds()[:6]


def recorded(delay=320, gain=0.5, leakage=0.0, change=lambda audio: audio, cut=()):
    """Input 2 has the cable, which is inverted and blocks the lowest frequencies, as real inputs may."""
    audio = np.zeros((3, 8000 * len(SOUNDS) + 32_000))
    sent = [
        SentSound(sound, 8000 * n + 1000, 8000 * n + 1256, n not in cut) for n, sound in enumerate(SOUNDS)
    ]
    for n, (sound, decided, *_) in enumerate(sent):
        audio[1, decided + delay + 32 * (n % 2) :][: len(sound)] = -gain * sound
    audio[1] = change(scipy.signal.lfilter(*scipy.signal.butter(1, 80, "high", fs=32_000), audio[1]))
    audio[0] = leakage * audio[1]
    audio += np.random.default_rng(0).normal(0, 3e-5, audio.shape)
    return [CardRecording("usb", audio.clip(-1, 1).astype(np.float32), sent, [])]


def report(recordings, plan=PLAN):
    lines, problems = make_report(plan, recordings, measure(recordings))
    return "\n".join(lines), " ".join(problems)


def test_a_good_cable_is_measured():
    lines, problems = report(recorded(leakage=0.001))
    assert "input 2 of 'usb', with a gain of -6 dB" in lines and not problems
    assert "10.5 ms for the whole loop" in lines and "2.5 ms of it" in lines
    assert "0.5 ms (standard deviation); the delays ran from 10.0 to 11.0 ms" in lines
    assert "missing: 0; sounds broken: 0; gaps in the recording: 0" in lines
    assert "Leakage:  -60 dB into input 1\n" in lines
    assert "none found" in report(recorded())[0]
    assert "400.5 ms for the whole loop" in report(recorded(delay=12_800))[0]


def hiss(audio):
    return audio + np.random.default_rng(1).normal(0, 0.01, len(audio))


def silence(first, last):
    return lambda audio: audio * ((np.arange(len(audio)) < first) | (np.arange(len(audio)) >= last))


@pytest.mark.parametrize(
    ("options", "line", "problem"),
    [
        ({"change": silence(12_000, 12_256)}, "missing: 0; sounds broken: 1", "audio was lost"),
        ({"change": silence(9000, 16_000)}, "missing: 1; sounds broken: 0", "audio was lost"),
        (
            {"change": lambda audio: np.insert(audio, 12_000, np.zeros(32))[:-32]},
            "broken: 1",
            "audio was lost",
        ),
        ({"leakage": 0.1}, "-20 dB into input 1", "box near hears the test sound at -20 dB"),
        ({"gain": 60}, "missing: 0", "clipped"),
        ({"change": hiss}, "broken: unknown", "too noisy"),
    ],
)
def test_a_fault_is_found_even_if_the_card_does_not_report_it(options, line, problem):
    lines, problems = report(recorded(**options))
    assert line in lines and problem in problems


def test_a_few_sounds_that_a_target_would_drop_are_no_problem_but_many_are():
    lines, problems = report(recorded(change=silence(12_000, 24_000), cut=[1, 2]))
    assert "2 of 6 sounds were late or interrupted" in lines and not problems
    assert "too many sounds" in report(recorded(cut=range(6)))[1]
    target = Target("t", "", output_device="usb", output_channel=1, max_delay_ms=5)
    strict = PLAN._replace(target=target, boxes=[Box("a", "b", device="usb", channel=1, target=(target,))])
    assert "raise `max_delay_ms` from 5" in report(recorded(), strict)[1]


@pytest.mark.parametrize("gain", [0, 0.002])
def test_neither_noise_nor_leakage_passes_for_a_cable(gain):
    with pytest.raises(SongboxError, match="did not come back"):
        measure(recorded(gain=gain))


def test_it_does_not_guess_the_output_or_play_beside_a_daemon(tmp_path, capsys):
    def refusal(*boxes):
        status, _, error = run(capsys, "check", write_config(tmp_path, boxes), "--loopback", "--yes")
        assert status == 1
        return error

    first = box("a", device="usb", channel=1, target=[TARGET])
    assert "--output-channel" in refusal(first | {"target": None})
    assert "--output-channel" in refusal(
        first, box("b", device="usb", channel=2, target=[TARGET | {"output_channel": 4}])
    )
    assert "no box has a `device`" in refusal(box("a", file="a.wav"))
    config = write_config(tmp_path, [first])
    with socket.create_server(("127.0.0.1", int(load_config(config).http.rpartition(":")[2]))):
        assert "a daemon is running" in run(capsys, "check", config, "--loopback", "--yes")[2]


@pytest.mark.slow
def test_a_cable_on_a_card_is_measured_only_when_asked(tmp_path, capsys, monkeypatch):
    config = write_config(tmp_path, [box("box1", device="usb", channel=1, target=[TARGET])])
    with private_env() as env:
        card = MockCard("usb", env, inputs=4, outputs=4)
        card.connect(output=3, input=2, delay_frames=4800, leakage=0.001)
        for key, value in env.items():
            monkeypatch.setenv(key, value)
        with card.busy(CAPTURE):
            status, _, error = run(capsys, "check", config, "--loopback", "--yes")
        assert status == 1 and "matches no free sound card" in error
        monkeypatch.setattr("sys.stdin", io.StringIO(""))
        status, out, error = run(capsys, "check", config, "--loopback")
        assert status == 1 and "nothing was played" in error
        assert "-30 dBFS, on output 3 of 'usb'" in out and "bird of box1" in out
        assert not card.played().any()

        result = songbox("check", config, "--loopback", env=env, input="y\n")
        peaks = np.abs(card.played()).max(axis=0)
    assert peaks.nonzero()[0].tolist() == [2] and peaks[2] < 10 ** (-29 / 20)
    assert "input 2 of 'usb', with a gain of +0 dB" in result.stdout, result.stderr
    # The cable takes 100 ms, and the card tells its position only once a millisecond.
    assert 100 <= float(re.search(r"([\d.]+) ms of it", result.stdout)[1]) <= 101.5
    assert result.stdout.count("-60 dB into input") == 3
    assert "missing: 0; sounds broken: 0; gaps in the recording: 0" in result.stdout
    # Without real-time priority, the other tests can really interrupt too many sounds.
    if has_real_time_priority() or "too many sounds" not in result.stderr:
        assert result.returncode == 0 and "The rig has passed." in result.stdout, result.stderr
