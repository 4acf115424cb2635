"""Sound boxes on a JACK server: song goes to their microphones, and their loudspeakers are recorded.

JACK offers this client to the daemon as a card named "PortAudio". It runs as a process of its own.
"""

import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

CARD = "PortAudio"
SECOND_CARD = "PortAudio-01"  # the name that JACK gives a second such client
_CABLES = """
import sys, numpy, sounddevice
rate, channels = map(int, sys.argv[1:])
with sounddevice.Stream(rate, 0, "system", channels, "float32", callback=lambda a, b, *_: numpy.copyto(b, a)):
    print(flush=True)
    sys.stdin.read()
"""


class Heard(NamedTuple):
    """Frames count from the song's start. At each of `times`, a block went out and its like came back."""

    loudspeakers: np.ndarray
    times: np.ndarray


@contextmanager
def card_process(env, script, *arguments):
    """Runs a JACK client that prints a line when it is ready, and ends when its input does."""
    command = [sys.executable, script, *map(str, arguments)]
    with subprocess.Popen(
        command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
    ) as process:
        try:
            assert process.stdout.readline()
            yield process
            process.stdin.close()
            process.wait(30)
        finally:
            process.kill()


@contextmanager
def booth(folder, env, songs, rate, period, echo=0.0):
    """`songs` has a column for each box. `echo` of each loudspeaker's sound reaches its microphone.

    Yields a function that plays the songs once and returns what was `Heard`. Before that, there is silence.
    If it is given a function, it plays only while that runs.
    """
    np.save(folder / "songs.npy", songs.astype(np.float32))
    with card_process(env, __file__, folder, rate, period, echo) as process:

        def sing(during=None):
            process.stdin.write(b"until told\n" if during else b"go\n")
            if during:
                during()
                process.stdin.write(b"stop\n")
            assert process.stdout.readline()
            with np.load(folder / "heard.npz") as heard:
                return Heard(**heard)

        yield sing


@contextmanager
def cables(env, rate, channels):
    """A card whose outputs come straight back to its inputs. A booth's own blocks add one period to that."""
    command = [sys.executable, "-c", _CABLES, str(rate), str(channels)]
    with subprocess.Popen(command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline()
            yield
            process.stdin.close()
            process.wait(30)
        finally:
            process.kill()


def sound_starts(loudspeaker, silence=320):
    """The first frame of each sound."""
    sounding = np.flatnonzero(loudspeaker)
    return sounding[np.diff(sounding, prepend=-silence) >= silence]


def _serve(folder, rate, period, echo):
    import sounddevice

    songs = np.load(f"{folder}/songs.npy")
    blocks = len(songs) // period
    loudspeakers, times, number = np.zeros_like(songs), np.zeros(blocks), blocks

    over = threading.Event()

    def exchange(played, microphones, *_):
        nonlocal number
        microphones[:] = echo * played
        if number < blocks:
            span = slice(number * period, (number + 1) * period)
            microphones += songs[span]
            loudspeakers[span], times[number] = played, time.time()
            number += 1
            if number == blocks:
                over.set()

    with sounddevice.Stream(rate, period, "system", songs.shape[1], "float32", callback=exchange):
        print(flush=True)
        while line := sys.stdin.readline():
            number = 0
            over.wait() if line == "go\n" else sys.stdin.readline()
            heard, number = number, blocks
            over.clear()
            np.savez(f"{folder}/heard.npz", loudspeakers=loudspeakers[: heard * period], times=times[:heard])
            print(flush=True)


if __name__ == "__main__":
    _serve(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), float(sys.argv[4]))
