"""The ALSA writer on a simulated stream, under a simulated clock."""

import math
import time
from types import SimpleNamespace

import numpy as np
import pytest

from songbox.capture.alsa import PERIOD_S, _Writer
from songbox.capture.output import OutputBuffer, SoundQueue
from songbox.capture.ring import RingBuffer

RATE, BUFFER = 32_000, 16_000


class Stream:
    """It begins to play `start_delay_s` after its first frames, and reports a position `stale_s` old."""

    read_available = 0

    def __init__(self, monkeypatch, start_delay_s=0.0):
        self.now_s, self.stale_s, self.blocks, self.frames = 1.0, 0.0, [], 0
        self.start_s = self.now_s + start_delay_s
        monkeypatch.setattr(time, "perf_counter", lambda: self.now_s)

    def write(self, block):
        self.blocks.append(block)
        self.frames += len(block)

    @property
    def write_available(self):
        return BUFFER - self.frames + max(0, round((self.now_s - self.stale_s - self.start_s) * RATE))


def play(stream, output, card_input=None, step=lambda: None):
    """Plays 1 s of sound, and returns its state and the error of its onset in ms."""
    output.header.rate, output.header.ring_id = RATE, (ring := RingBuffer(1)).id
    writer, playback = _Writer(stream, SoundQueue(output, RATE, 1), card_input), None
    for number in range(800):
        if number == 150:
            playback = output.play(1, np.ones(RATE, np.float32), math.inf)
        step()
        writer.top_up()
        stream.now_s += PERIOD_S
    onset_s = stream.start_s + np.concatenate(stream.blocks).argmax() / RATE
    return playback.poll(), 1000 * (playback.first_sample(ring) / RATE - onset_s)


@pytest.mark.parametrize(("stall_s", "state"), [(0, "played"), (0.02, "interrupted")])
def test_a_sound_servers_stale_positions_cut_no_sound_but_a_stall_does(monkeypatch, stall_s, state):
    stream, output, rng = Stream(monkeypatch), OutputBuffer(1), np.random.default_rng(0)
    output.header.max_delay_s = math.inf

    def step():
        stream.stale_s = rng.choice([0, 0.001, 0.01, 0.03]) + stall_s * (stream.now_s > 1.6)

    assert play(stream, output, step=step) == (state, pytest.approx(0, abs=0.05))


@pytest.mark.parametrize(("has_sync", "error_ms"), [(False, -0.9), (True, 0)])
def test_with_sync_pulses_a_card_with_targets_counts_where_its_output_began(monkeypatch, has_sync, error_ms):
    stream, output = Stream(monkeypatch, start_delay_s=0.0009), OutputBuffer(1)
    output.header.max_delay_s, output.header.has_sync = 0.009, has_sync
    card_input = SimpleNamespace(clock=SimpleNamespace(), ring=RingBuffer(1))

    def step():
        card_input.clock.heard_s = stream.now_s

    assert play(stream, output, card_input, step) == ("played", pytest.approx(error_ms, abs=0.05))
    assert output.header.delay_s == 0.004
