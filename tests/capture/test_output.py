"""Asking a card for a sound, and what is learnt of it."""

import subprocess
import sys
import time
from unittest import mock

import numpy as np
import pytest
from mock_card import MockCard
from sound_servers import private_env

from songbox.capture import alsa
from songbox.capture.card_input import CardInput
from songbox.capture.output import BUFFER_FRAMES, OutputBuffer, SoundQueue
from songbox.capture.resampler import CardResampler
from songbox.capture.ring import RingBuffer
from songbox.capture.streams import StreamFormat

SOUND = np.arange(1, 257, dtype=np.float32)  # 8 ms


@pytest.mark.parametrize(
    ("blocks_ms", "underrun_ms", "samples", "state"),
    [
        ((0, 2, 4, 6, 8), None, 256, "played"),
        ((0, 2, 4, 6), None, 256, "playing"),  # its end is still in the card's buffer
        ((0, 2, 4, 6, 8), 8, 256, "interrupted"),
        ((0, 2, 4, 6, 8), 4, 128, "interrupted"),
        ((0, 2, 30, 32), None, 128, "interrupted"),
        ((16, 18), None, 0, "late"),
        ((), None, 0, "waiting"),
    ],
)
def test_only_a_sound_that_began_in_time_and_ran_to_its_end_is_played(blocks_ms, underrun_ms, samples, state):
    buffer, ring, origin = OutputBuffer(2), RingBuffer(1), time.perf_counter() + 100
    buffer.header.rate, ring.header.origin = 32_000, origin - 1
    sounds, playback = SoundQueue(buffer, 32_000, 3), buffer.play(2, SOUND, origin + 0.015)
    output = np.ones((len(blocks_ms), 64, 3), np.float32)
    for block, ms in zip(output, blocks_ms, strict=True):
        if ms == underrun_ms:
            sounds.interrupt()
        sounds.confirm(ms / 1000 + 1e-9)
        sounds.fill(block, ms / 1000, origin)
    assert not output[:, :, [0, 2]].any()
    assert np.trim_zeros(output[:, :, 1].ravel(), "b").tolist() == SOUND[:samples].tolist()
    assert playback.poll() == state
    assert playback.first_sample(ring) == (32_000 if samples else None)
    buffer.header.ring_id = ring.id  # the same sample clock, whatever the computer's says
    assert playback.first_sample(ring) == (0 if samples else None)


@pytest.mark.parametrize(
    ("slow_ppm", "hole_ms", "poll_every", "state"),
    [
        (0, 0, 1, "played"),
        (3000, 0, 50, "played"),  # by its end, the card is 60 ms behind the computer's clock
        (-3000, 8, 1, "interrupted"),
        (3000, 8, 1, "interrupted"),
        (0, 0, 10_000, "interrupted"),  # nobody hands over the rest
    ],
)
def test_a_long_sound_outlasts_the_buffer_and_a_drift_but_not_a_hole(slow_ppm, hole_ms, poll_every, state):
    sound = np.arange(1, 2.5 * BUFFER_FRAMES, dtype=np.float32)
    buffer, origin = OutputBuffer(1), time.perf_counter() + 100
    buffer.header.rate = 48_000
    sounds, playback = SoundQueue(buffer, 48_000, 1), buffer.play(1, sound, origin + 1)
    output = np.empty((len(sound) // 1400 + 2, 1400, 1), np.float32)
    for number, block in enumerate(output):
        start_s = number * 1400 / 48_000 * (1 + slow_ppm / 1e6) + hole_ms / 1000 * (number > 600)
        sounds.confirm(start_s)
        sounds.fill(block, start_s, origin)
        if number % poll_every == 0:
            playback.poll()
    played = np.trim_zeros(output.ravel(), "b")
    assert playback.poll() == state and not buffer.is_busy(1)
    assert np.array_equal(played, sound if state == "played" else sound[: len(played)])
    assert playback.played_s == len(played) / 48_000


def test_a_sound_ends_with_the_process_of_its_card():
    buffer, origin = OutputBuffer(1), time.perf_counter() + 100
    buffer.header.rate = 32_000
    playback = buffer.play(1, SOUND, origin)
    SoundQueue(buffer, 32_000, 1).fill(np.empty((64, 1), np.float32), 0, origin)
    assert playback.poll() == "playing" and buffer.is_busy(1)
    SoundQueue(buffer, 32_000, 1)
    assert playback.poll() == "interrupted" and not buffer.is_busy(1)


def test_the_delay_follows_the_waits_but_not_a_rare_one_and_stays_within_its_limit():
    delay, seen = alsa.OutputDelay(), []
    for start_s, end_s, wait_s in [
        (0, 2, 0.002),
        (2, 2.25, 0.05),
        (3, 5, 0.006),
        (5, 40, 0.002),
        (40, 42, 0.05),
    ]:
        for now_s in np.arange(start_s, end_s, 0.125):
            delay.add(wait_s, now_s)
        seen.append(delay.seconds(0.02))
    assert seen == [0.004, 0.004, 0.008, 0.004, 0.02]


@pytest.mark.parametrize("rate", [44_100, 48_000])
def test_a_card_loses_no_sample_when_it_goes_over_to_low_latency(rate):
    def tone(count, rate):
        return np.sin(2 * np.pi * 3000 * np.arange(count) / rate).astype(np.float32)[:, None]

    resampler, blocks = CardResampler(rate, 1), np.array_split(tone(rate // 2, rate), 250)
    heard = np.concatenate([resampler.resample_chunk(block, n >= 100) for n, block in enumerate(blocks)])
    assert 16_000 - 34 <= len(heard) <= 16_000
    assert np.abs(heard - tone(len(heard), 32_000))[500:].max() < 0.002


def test_audio_that_was_read_late_keeps_its_time(monkeypatch):
    monkeypatch.setattr(alsa, "_limit_spinning", lambda: None)
    monkeypatch.setattr(time, "perf_counter", lambda: 10.0)
    stream, ring = mock.Mock(blocksize=64, samplerate=32_000, read_available=640), RingBuffer(1)
    stream.read.side_effect = [(np.zeros((512, 1), np.float32), False), EOFError]
    with pytest.raises(EOFError):
        alsa.record_and_play(stream, CardInput(ring, StreamFormat(None, 32_000, 1, 0), 16), None)
    assert ring.monotonic_time(512) == pytest.approx(9.98)


PLAY_ON_EACH = """
import os, sys, threading, time, numpy as np
from songbox.capture.card import CardSide, run_outputs
from songbox.capture.output import OutputBuffer
for name, channel in zip(sys.argv[1::2], map(int, sys.argv[2::2])):
    output = OutputBuffer(channel)
    output.header.max_delay_s = 0.1
    threading.Thread(target=run_outputs, args=(CardSide(name, channel, []), output, None)).start()
    while not output.header.heartbeat:
        time.sleep(0.01)
    playback = output.play(channel, np.full(480, 0.5, np.float32), time.perf_counter() + 10)
    while playback.poll() in ("waiting", "playing"):
        time.sleep(0.01)
os._exit(0)
"""


@pytest.mark.slow
def test_an_odd_highest_channel_sounds_alone():
    cases = {"even": (32, 9), "odd": (9, 9), "wide": (33, 33)}  # outputs, and the channel
    with private_env() as env:
        cards = [MockCard(name, env, inputs=0, outputs=outputs) for name, (outputs, _) in cases.items()]
        arguments = [str(part) for name, (_, channel) in cases.items() for part in (name, channel)]
        subprocess.run([sys.executable, "-c", PLAY_ON_EACH, *arguments], env=env, check=True, timeout=60)
        sounding = [(np.flatnonzero(card.played().any(axis=0)) + 1).tolist() for card in cards]
    assert sounding == [[channel] for _, channel in cases.values()]
