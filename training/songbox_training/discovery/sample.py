"""Draws a few minutes of song from any amount of recordings."""

import heapq
import math
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np

from songbox.errors import SongboxError
from songbox.recordings.audio import duration_s, highest_hz, read_stretch
from songbox.song import SAMPLE_RATE
from songbox_training.discovery.segments import Rule, cut, measure
from songbox_training.discovery.sounds import Piece, in_song

PIECE_S = 15.0
MIN_PIECE_S = 0.2
ENOUGH_SUNG = 1500
MAX_SECONDS = 600.0


def draw_sample(recordings: Sequence[Path], channel: int | None, rng: np.random.Generator) -> list[Piece]:
    """Reads pieces at random until they hold enough song, and gives those with the most first."""
    places = [
        (path, start_s, end_s)
        for path in recordings
        for seconds in [duration_s(path)]
        for start_s, end_s in pairwise(np.linspace(0, seconds, math.ceil(seconds / PIECE_S) + 1))
    ]
    shared_hz = min(map(highest_hz, recordings))
    kept: list[tuple[int, int, int, Piece]] = []
    for index in rng.permutation(len(places)).tolist():
        path, start_s, end_s = places[index]
        try:
            audio = read_stretch(path, start_s, end_s, channel)
        except SongboxError:
            continue  # The fault is reported when the whole recording is labelled.
        if len(audio) < MIN_PIECE_S * SAMPLE_RATE:
            continue
        piece = Piece(audio, measure(audio), shared_hz)
        spans = cut(piece.loudness, Rule())
        heapq.heappush(kept, (int(in_song(spans, piece.voiced(spans)).sum()), len(spans), index, piece))
        while sum(len(own.audio) for *_, own in kept) > MAX_SECONDS * SAMPLE_RATE:
            heapq.heappop(kept)
        if sum(sung for sung, *_ in kept) >= ENOUGH_SUNG:
            break
    return [piece for *_, piece in sorted(kept, reverse=True)]
