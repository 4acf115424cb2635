"""A card that the real PortAudio opens as it does USB hardware. The ALSA plugin is mock_card.c.

Each direction has one user at a time. Both directions must have the same rate, period and buffer. The card
has a fixed number of channels, 24 bits, and a clock that is 100 ppm fast.

    with private_env() as env:
        card = MockCard("usb", env, inputs=2, outputs=2)  # any process with this `env` lists "usb, ALSA"

Channels count from 1. Frames count the card's own clock from its creation, whether or not it is open.
"""

import ctypes
import mmap
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import soxr
from rig import require

MAX_CHANNELS = 64
LONGEST_S = 300  # after this, the card is silent
PLAYBACK, CAPTURE = 0, 1
_Pair = ctypes.c_int64 * 2


class _State(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_double) for name in ("epoch", "speed")),
        *((name, _Pair) for name in ("rates", "channels")),
        ("max_periods", ctypes.c_int64),
        *(
            (name, ctypes.c_int64)
            for name in ("tape_frames", "cable_delay", "rate", "is_unplugged", "unplugs")
        ),
        ("is_set_up", _Pair),
        *((name, ctypes.c_int64) for name in ("period", "buffer")),
        *((name, _Pair) for name in ("forced_xruns", "xruns", "starts")),
        ("cable", ctypes.c_float * MAX_CHANNELS * MAX_CHANNELS),
    )


class MockCard:
    """`state` has the `rate`, `period` and `buffer` in use, and counts `xruns` and `starts` by direction."""

    def __init__(self, name, env, inputs=8, outputs=8, rates=(44_100, 48_000), ppm=100, max_periods=1024):
        folder = Path(env["XDG_CONFIG_HOME"])
        self._path, frames = folder / f"{name}.card", LONGEST_S * max(rates)
        with self._path.open("w+b") as file:
            file.truncate(ctypes.sizeof(_State) + 4 * frames * (inputs + outputs))  # takes no room
            memory = mmap.mmap(file.fileno(), 0)
        self.state = state = _State.from_buffer(memory)
        state.epoch, state.speed, state.tape_frames = time.monotonic(), 1 + ppm / 1e6, frames
        state.rates, state.rate, state.channels = (min(rates), max(rates)), max(rates), (outputs, inputs)
        state.max_periods = max_periods
        tapes = np.frombuffer(memory, np.float32, offset=ctypes.sizeof(_State)).reshape(-1, frames)
        self._outputs, self._inputs = tapes[:outputs], tapes[outputs:]
        (folder / "alsa").mkdir(exist_ok=True)
        with (folder / "alsa/asoundrc").open("a") as alsa:
            alsa.write(f'pcm_type.!mock_card {{ lib "{_build(folder)}" }}\n')
            alsa.write(f'pcm.!{name} {{ type mock_card file "{self._path}" }}\n')

    @property
    def frame(self):
        """The frame that is at the card's sockets now."""
        return int((time.monotonic() - self.state.epoch) * self.state.speed * self.state.rate)

    def feed(self, songs, rate=32_000):
        """Have {channel: audio} reach the inputs soon, and return its first frame. It does not wait."""
        songs = {
            channel: audio if rate == self.state.rate else soxr.resample(audio, rate, self.state.rate)
            for channel, audio in songs.items()
        }
        first = self.frame + self.state.rate // 4
        for channel, audio in songs.items():
            self._inputs[channel - 1, first : first + len(audio)] = audio
        return first

    def play(self, songs, rate=32_000):
        """Like `feed`, but returns when the songs are over."""
        first = self.feed(songs, rate)
        time.sleep((first - self.frame) / self.state.rate + max(map(len, songs.values())) / rate)
        return first

    def played(self, first=0, last=None):
        """What has left the outputs, with a column for each."""
        return self._outputs[:, first : self.frame if last is None else last].T

    def connect(self, output, input, delay_frames, leakage=0.0, gain=1.0):
        """Plug in a cable. `leakage` of its signal reaches every other input. All cables share one delay."""
        assert delay_frames > 0
        self.state.cable_delay = delay_frames
        for row in range(len(self._inputs)):
            self.state.cable[row][output - 1] = gain if row == input - 1 else gain * leakage

    def underrun(self):
        """The output stops as if it had run out of audio. What was queued is never played."""
        self.state.forced_xruns[PLAYBACK] += 1

    def overrun(self):
        self.state.forced_xruns[CAPTURE] += 1

    def unplug(self):
        """Streams that are open stay dead after `plug_in`."""
        self.state.is_unplugged = True
        self.state.unplugs += 1

    def plug_in(self):
        self.state.is_unplugged = False

    @contextmanager
    def busy(self, direction):
        """As if another program had opened this direction, and had not yet chosen a rate."""
        import fcntl  # Windows lacks it, and must still be able to collect the tests.

        with self._path.open("r+b") as file:
            fcntl.lockf(file, fcntl.LOCK_EX, 1, direction)
            self.state.is_set_up[direction] = False
            yield


def _build(folder):
    require("gcc")
    if not Path("/usr/include/alsa/pcm_external.h").exists():
        pytest.skip("libasound2-dev is not installed; `make test` says how to get it")
    if not (library := folder / "mock_card.so").exists():
        command = ["gcc", "-O1", "-shared", "-fPIC", "-DPIC", "-o", library, Path(__file__).with_suffix(".c")]
        subprocess.run([*command, "-lasound", "-lm"], check=True)
    return library
