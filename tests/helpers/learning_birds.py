"""Simulated birds that sing real syllables on a JACK server, hear their loudspeakers, and learn from them.

A bird knows nothing of the daemon, or of which way it should move. It varies its song, and repeats what no
noise followed. The birds run in a process of their own, which the daemon sees as the card `booth.CARD`.
"""

import json
import math
import sys
import time
from collections import defaultdict
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path

import numpy as np
import soxr
from booth import card_process

from songbox.recordings.audio import read_audio
from songbox.recordings.folders import find_labelled
from songbox.recordings.segments import read_segments
from songbox.song import SAMPLE_RATE

LEAD_SAMPLES = 96  # A piece starts this long before its syllable.
PAUSE_SAMPLES = round(0.45 * SAMPLE_RATE)
MAX_PIECE_SAMPLES = round(0.2 * SAMPLE_RATE)  # The gap after `k` can be long.
MOTIFS = 4  # so that a bout has its eight syllables even when noise covers some
BACKGROUND_RMS = 3e-4
ECHO = 0.3  # of the loudspeaker in the microphone


class PitchBird:
    """Sings gy6or6's `h j k`, and varies the pitch of `j`. `value` is its shift, in cents."""

    EXPLORATION_CENTS = 30

    def __init__(self, rate, dice):
        self.value, self._rate, self._dice, self._usual_noise = 0.0, rate, dice, 0.0

    def motif(self, piece):
        """Returns the pieces before the choice, the pieces from it on, and the choice."""
        cents = self._dice.normal(0, self.EXPLORATION_CENTS)
        shifted = soxr.resample(piece("j k"), SAMPLE_RATE * 2 ** ((self.value + cents) / 1200), SAMPLE_RATE)
        return [piece("h j")], [shifted, piece("k i")[:MAX_PIECE_SAMPLES]], cents

    def learn(self, cents, was_noise):
        self.value -= self._rate * cents * (was_noise - self._usual_noise)
        self._usual_noise += 0.1 * (was_noise - self._usual_noise)
        if self._usual_noise < 0.001:  # Once the noise has stopped, the old song comes back.
            self.value *= 1 - self._rate


class BranchBird:
    """Sings gy6or6's `c d`, then `e` or `f`, then `g h`. `value` is the probability of `e`."""

    def __init__(self, rate, dice):
        self.value, self._rate, self._dice = 0.7, rate, dice

    def motif(self, piece):
        is_e = self._dice.random() < self.value
        rest = [piece("e f" if is_e else "f g"), piece("g h"), piece("h j")]
        return [piece("c d"), piece("d e")], rest, is_e

    def learn(self, is_e, was_noise):
        odds = self.value / (1 - self.value) * math.exp(-self._rate * was_noise * (1 if is_e else -1))
        self.value = odds / (1 + odds)


@contextmanager
def learning_birds(env, song, birds, period):
    """`song` is a folder of gy6or6's. `birds` has ("pitch" or "branch", learning rate) for each box.

    Yields a function that sings until a Unix time. It returns each bird's motifs: (time, value, noise).
    """
    with card_process(env, __file__, song, json.dumps(birds), period) as process:

        def sing(until):
            process.stdin.write(f"{until}\n".encode())
            return [np.array(motifs) for motifs in json.loads(process.stdout.readline())]

        yield sing


def _read_pieces(folder):
    """Each piece is a syllable with the gap after it, by its label and the next."""
    pieces = defaultdict(list)
    for recording in find_labelled([folder]):
        audio = read_audio(recording.audio)
        for pair in pairwise(read_segments(recording)):
            start, end = (round(each.onset_s * SAMPLE_RATE) - LEAD_SAMPLES for each in pair)
            pieces[" ".join(each.label for each in pair)].append(audio[start:end])
    return pieces


def _blocks(bird, pieces, dice, period, motifs):
    """Yields the bird's song block by block, and is sent what its loudspeaker played meanwhile."""

    def piece(pair):
        return pieces[pair][dice.integers(len(pieces[pair]))]

    while True:
        parts, onsets, choices, start_time, value = [], [], [], time.time(), bird.value
        for _ in range(MOTIFS):
            before, after, choice = bird.motif(piece)
            onsets.append(sum(map(len, parts + before)))
            choices.append(choice)
            parts += before + after
        song = np.concatenate(parts)
        song = np.pad(song, (0, PAUSE_SAMPLES + -(len(song) + PAUSE_SAMPLES) % period))
        heard = np.zeros_like(song)
        for at in range(0, len(song), period):
            heard[at : at + period] = yield song[at : at + period]
        for choice, (onset, end) in zip(choices, pairwise([*onsets, None]), strict=True):
            bird.learn(choice, was_noise := bool(heard[onset:end].any()))
            motifs.append((start_time + onset / SAMPLE_RATE, value, was_noise))


def _serve(song, birds, period):
    import sounddevice

    pieces, dice = _read_pieces(song), np.random.default_rng(0)
    motifs, singers, until = [[] for _ in birds], [], 0
    for (kind, rate), own, own_dice in zip(birds, motifs, dice.spawn(len(birds)), strict=True):
        bird = {"pitch": PitchBird, "branch": BranchBird}[kind](rate, own_dice)
        singers.append(_blocks(bird, pieces, own_dice, period, own))
        next(singers[-1])

    def exchange(loudspeakers, microphones, *_):
        microphones[:] = ECHO * loudspeakers + dice.normal(0, BACKGROUND_RMS, microphones.shape)
        if time.time() < until:
            for box, singer in enumerate(singers):
                microphones[:, box] += singer.send(loudspeakers[:, box])

    with sounddevice.Stream(SAMPLE_RATE, period, "system", len(birds), "float32", callback=exchange):
        print(flush=True)
        while line := sys.stdin.readline():
            until = float(line)
            time.sleep(max(0, until - time.time()))
            print(json.dumps(motifs), flush=True)


if __name__ == "__main__":
    _serve(Path(sys.argv[1]), json.loads(sys.argv[2]), int(sys.argv[3]))
