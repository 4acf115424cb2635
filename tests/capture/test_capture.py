import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from songbox.capture.clock import CardClock
from songbox.capture.devices import Device, NoSuchDeviceError, find_device, name_by_port
from songbox.capture.resampler import QuickResampler
from songbox.capture.ring import CAPACITY, MAX_BLOCK, RingBuffer
from songbox.errors import SongboxError

BLOCK_S = 0.016
START = 1000.0


@given(st.lists(st.integers(0, MAX_BLOCK), min_size=1, max_size=60), st.integers(1, 8))
def test_the_ring_gives_back_what_was_written(lengths, read_every):
    ring, position = RingBuffer(2), 0
    ring.skip_to(start := 30 * 86_400 * 32_000)
    audio = np.arange(2 * sum(lengths), dtype=np.float32).reshape(2, -1)
    for number, end in enumerate(np.cumsum(lengths).tolist()):
        ring.write(audio[:, end - lengths[number] : end])
        if number % read_every == 0:
            assert np.array_equal(ring.read([0, 1], start + position, start + end), audio[:, position:end])
            position = end


def test_the_ring_refuses_what_was_overwritten_or_lost():
    ring = RingBuffer(1)
    for _ in range(CAPACITY // MAX_BLOCK):
        ring.write(np.ones((1, MAX_BLOCK), np.float32))
    assert ring.read([0], 0, 10) is None
    assert ring.read([0], CAPACITY - 10, CAPACITY) is not None
    ring.skip_to(CAPACITY + 5)
    assert ring.read([0], CAPACITY - 10, CAPACITY + 5) is None


def run_card(seconds, rate=32_000, lost=range(0), flagged=False, delay_s=lambda _: 0.0, speed=1.0):
    """A card with a click half a second before the end. Returns its ring and the click's time error."""
    ring = RingBuffer(1)
    keeper = CardClock(ring, rate, 1)
    size = round(rate * BLOCK_S)
    audio = np.zeros((1, seconds * rate), np.float32)
    audio[0, -rate // 2] = 1
    arrival = 0.0
    for number in range(audio.shape[1] // size):
        if number not in lost:
            arrival = max(arrival, START + (number + 1) * size / rate / speed + delay_s(number))
            keeper.write(
                audio[:, number * size : (number + 1) * size], arrival, flagged and number == lost.stop
            )
    first = ring.header.end - 24_000
    click = first + ring.read([0], first, ring.header.end).argmax()
    return ring, ring.header.origin + click / 32_000 - (START + (seconds - 0.5) / speed)


@pytest.mark.parametrize("rate", [32_000, 44_100, 48_000])
@pytest.mark.parametrize("flagged", [True, False])
def test_lost_audio_shifts_no_later_time(rate, flagged):
    ring, error_s = run_card(6, rate, lost=range(70, 100), flagged=flagged)
    assert ring.header.start > 0
    assert abs(error_s) < 0.001
    assert ring.header.origin == pytest.approx(START, abs=0.001)


@given(st.integers(20, 100), st.integers(3, 60), st.integers(1, 4))
def test_no_sample_is_ever_given_a_wrong_time_by_an_unflagged_loss(first_lost, lost, burst):
    ring = RingBuffer(1)
    keeper, position = CardClock(ring, 32_000, 1), 0
    for number in range(300):
        if not first_lost <= number < first_lost + lost:
            arrival = START + (number // burst + 1) * burst * BLOCK_S
            keeper.write(np.arange(512 * number, 512 * number + 512, dtype=np.float32)[None], arrival, False)
        position = max(position, ring.header.start)
        if ring.header.end > position and number >= burst:
            (true_samples,) = ring.read([0], position, ring.header.end)
            stated_s = ring.header.origin + np.arange(position, ring.header.end) / 32_000
            assert np.abs(stated_s - START - true_samples / 32_000).max() < 0.01
            position = ring.header.end
    assert position > 295 * 512


@given(stall_at=st.integers(1, 200), stall_s=st.floats(0, 4), seed=st.integers(0, 9))
def test_late_blocks_are_not_taken_for_lost_ones(stall_at, stall_s, seed):
    jitter_s = np.random.default_rng(seed).exponential(0.01, 1000)
    ring, error_s = run_card(10, delay_s=lambda number: jitter_s[number] + stall_s * (number == stall_at))
    assert ring.header.start == 0
    assert abs(error_s) < 0.003


@pytest.mark.parametrize("speed", [0.9997, 0.9999, 1.0001, 1.0003])
def test_times_follow_a_drifting_card(speed):
    ring, error_s = run_card(120, speed=speed)
    assert ring.header.start == 0
    assert abs(error_s) < 0.002


@pytest.mark.parametrize("rate", [22_050, 44_100, 48_000, 96_000])
def test_a_card_with_targets_is_resampled_truly_and_at_once(rate):
    def tones(time_s, *pitches_hz):
        return np.stack([np.sin(2 * np.pi * hz * time_s) for hz in pitches_hz], axis=1).astype(np.float32)

    resampler, sound = QuickResampler(rate, 3), tones(np.arange(rate // 4) / rate, 700, 9000, 0.45 * rate)
    pieces = np.split(sound, np.sort(np.random.default_rng(0).integers(len(sound), size=200)))
    heard = np.concatenate([resampler.resample_chunk(piece) for piece in pieces])
    assert 0 <= 8000 - len(heard) <= 34
    assert np.abs(heard[:, :2] - tones(np.arange(len(heard)) / 32_000, 700, 9000))[64:].max() < 0.002
    assert (np.abs(heard[64:, 2]).max() < 0.002) == (rate > 32_000)  # too high for 32 kHz


def test_a_card_is_found_by_its_name_alone():
    names = [
        "OCTA (hw:1,0), ALSA",
        "OCTA (hw:2,0), ALSA",
        "mic, ALSA",
        "mic2, ALSA",
        "twin, ALSA",
        "twin, ALSA",
    ]
    devices = [Device(number, name, 8, 48_000) for number, name in enumerate(names)]
    assert [find_device(name, 8, devices).number for name in ("HW:2", "mic", "mic2, ALSA")] == [1, 2, 3]
    for name in ("OCTA", "twin"):
        with pytest.raises(SongboxError, match="several cards"):
            find_device(name, 1, devices)
    with pytest.raises(SongboxError, match="only inputs 1 to 8"):
        find_device("mic", 9, devices)
    with pytest.raises(NoSuchDeviceError):
        find_device("other", 1, devices)


def test_an_absent_card_is_not_replaced_by_one_with_a_longer_name():
    devices = [Device(0, "mic2, ALSA", 8, 48_000), Device(1, "rig_b, ALSA", 8, 48_000)]
    for name in ("mic", "rig"):
        with pytest.raises(NoSuchDeviceError):
            find_device(name, 1, devices, others=["rig_b"])


def test_twin_cards_go_by_their_usb_port_even_while_one_is_busy():
    alsa_cards = (
        " 0 [PCH            ]: HDA-Intel - HDA Intel PCH\n"
        "                      HDA Intel PCH at 0xf7f10000 irq 32\n"
        " 1 [OCTACAPTURE    ]: USB-Audio - OCTA-CAPTURE\n"
        "                      Roland OCTA-CAPTURE at usb-0000:00:14.0-2, high speed\n"
        " 2 [OCTACAPTURE_1  ]: USB-Audio - OCTA-CAPTURE\n"
        "                      Roland OCTA-CAPTURE at usb-0000:00:14.0-2.1, high speed\n"
    )
    free = ["HDA Intel PCH: Analog (hw:0,0), ALSA", "OCTA-CAPTURE: USB Audio (hw:2,0), ALSA"]
    devices = name_by_port([Device(number, name, 8, 48_000) for number, name in enumerate(free)], alsa_cards)
    assert [find_device(name, 1, devices).number for name in ("HDA Intel", "usb-0000:00:14.0-2.1")] == [0, 1]
    with pytest.raises(SongboxError, match="another card of the same make"):
        find_device("OCTA-CAPTURE", 1, devices)
    with pytest.raises(NoSuchDeviceError):
        find_device("usb-0000:00:14.0-2", 1, devices)
