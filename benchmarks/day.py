"""An hour of a box's day, made of real recordings: 5% song, and 95% the room between the songs."""

import numpy as np
from common import SONG, load

from songbox.song import SAMPLE_RATE

HOUR = 3600 * SAMPLE_RATE
SONG_SHARE = 0.05
GAINS_DB = (0, 0, -20, -35)
"""The bouts take these in turn. At the last, the model finds only the louder syllables."""
MARGIN_S, PAUSE_S = 0.3, 1.0
PIECE, FADE = SAMPLE_RATE // 2, SAMPLE_RATE // 100


def make_hour(is_restless):
    """The room is pieces of gy6or6's pauses, in random order.

    Those pauses lie beside song, when the bird hops and rustles about once a second. Unless `is_restless`,
    only the quieter half of the pieces is used, which is the room while the bird sits still.
    """
    rng, (bouts, pieces) = np.random.default_rng(0), _bouts_and_pauses(load(SONG / "gy6or6" / "test"))
    if not is_restless:
        loudest = np.diff(pieces, prepend=pieces[:, :1])[:, :PIECE].reshape(len(pieces), 50, -1).std(2).max(1)
        pieces = pieces[loudest < np.median(loudest)]
    fade_in = np.sin(np.linspace(0, np.pi / 2, FADE), dtype=np.float32)
    room = pieces[rng.integers(len(pieces), size=HOUR // PIECE)]
    room[:, :FADE] = room[:, :FADE] * fade_in + np.roll(room[:, PIECE:], 1, axis=0) * fade_in[::-1]
    audio = room[:, :PIECE].ravel()

    bouts = bouts[: np.searchsorted(np.cumsum([len(bout) for bout in bouts]), SONG_SHARE * HOUR)]
    for number, (bout, place) in enumerate(zip(bouts, np.array_split(audio, len(bouts)), strict=True)):
        start = rng.integers(len(place) - len(bout))
        place[start : start + len(bout)] += 10 ** (GAINS_DB[number % len(GAINS_DB)] / 20) * bout
    return audio


def _bouts_and_pauses(recordings):
    bouts, pieces = [], []
    for audio, segments in recordings:
        onsets, offsets = np.array([segment[:2] for segment in segments]).T
        breaks = np.flatnonzero(onsets[1:] - offsets[:-1] > PAUSE_S)
        edges = np.c_[onsets[np.r_[0, breaks + 1]] - MARGIN_S, offsets[np.r_[breaks, -1]] + MARGIN_S]
        parts = np.split(audio, (edges.ravel() * SAMPLE_RATE).clip(0).astype(int))
        bouts += parts[1::2]
        for pause in parts[::2]:
            pieces += [pause[at : at + PIECE + FADE] for at in range(0, len(pause) - PIECE - FADE, PIECE)]
    return bouts, np.array(pieces)
