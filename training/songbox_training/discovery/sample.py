"""Draws a few minutes of song from any amount of recordings."""

import heapq
import math
from collections.abc import Iterator, Sequence
from itertools import islice, pairwise
from pathlib import Path
from typing import NamedTuple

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
FURTHER_PIECES = 100


class Heard(NamedTuple):
    """A piece with its counts of sounds. The greater is the better to learn from."""

    sung: int
    voiced: int
    sounds: int
    place: int
    piece: Piece


def draw_sample(recordings: Sequence[Path], channel: int | None, rng: np.random.Generator) -> list[Piece]:
    """Reads pieces at random until they hold enough song, and gives those with the most first."""
    kept: list[Heard] = []
    pieces = _in_random_order(recordings, channel, rng)
    for heard in pieces:
        _keep(kept, heard)
        if sum(own.sung for own in kept) >= ENOUGH_SUNG:
            break
    # The network has to meet the bird's calls and the cage's noises too, or it would name them.
    for heard in islice(pieces, FURTHER_PIECES):
        if heard.sounds and not heard.sung:
            _keep(kept, heard)
    return [heard.piece for heard in sorted(kept, reverse=True)]


def _keep(kept: list[Heard], heard: Heard) -> None:
    heapq.heappush(kept, heard)
    while sum(len(own.piece.audio) for own in kept) > MAX_SECONDS * SAMPLE_RATE:
        heapq.heappop(kept)


def _in_random_order(
    recordings: Sequence[Path], channel: int | None, rng: np.random.Generator
) -> Iterator[Heard]:
    places = [
        (path, start_s, end_s)
        for path, seconds in zip(recordings, map(duration_s, recordings), strict=True)
        for start_s, end_s in pairwise(np.linspace(0, seconds, math.ceil(seconds / PIECE_S) + 1))
    ]
    shared_hz = min(map(highest_hz, recordings))
    for place in rng.permutation(len(places)).tolist():
        path, start_s, end_s = places[place]
        try:
            audio = read_stretch(path, start_s, end_s, channel)
        except SongboxError:
            continue  # The fault is reported when the whole recording is labelled.
        if len(audio) >= MIN_PIECE_S * SAMPLE_RATE:
            piece = Piece(audio, measure(audio), shared_hz)
            spans = cut(piece.loudness, Rule())
            voiced = piece.voiced(spans)
            yield Heard(int(in_song(spans, voiced).sum()), int(voiced.sum()), len(spans), place, piece)
