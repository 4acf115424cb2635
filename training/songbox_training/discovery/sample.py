"""Draws a few minutes of song from any amount of recordings."""

import math
from collections.abc import Iterator, Sequence
from itertools import islice, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from songbox.errors import SongboxError
from songbox.recordings.audio import highest_hz, read_header, read_stretch
from songbox.recordings.masks import read_metadata
from songbox.recordings.matching import ErrorReporter
from songbox.song import SAMPLE_RATE
from songbox_training.discovery.segments import NO_SPANS, Piece, Rule, Spans, overlaps
from songbox_training.discovery.sounds import are_song, are_voiced

PIECE_S = 15.0
MIN_PIECE_S = 0.2
ENOUGH_SYLLABLES = 1500
MAX_SECONDS = 600.0
FURTHER_PIECES = 100


class RankedPiece(NamedTuple):
    """A piece with its counts of sounds. One that sorts higher is better to learn from."""

    syllables: int
    voiced: int
    sounds: int
    place: int
    piece: Piece


def draw_sample(recordings: Sequence[Path], channel: int | None, rng: np.random.Generator) -> list[Piece]:
    """Read pieces at random until they hold enough song. Return those with the most song first."""
    kept: list[RankedPiece] = []
    # A fault is reported when the whole recording is labelled.
    pieces = pieces_in_random_order(
        recordings, channel, min(map(highest_hz, recordings)), rng, lambda _: None
    )
    for ranked in pieces:
        _keep(kept, ranked)
        if sum(other.syllables for other in kept) >= ENOUGH_SYLLABLES:
            break
    # The network must also learn the bird's calls and the cage's noises, or it would label them.
    for ranked in islice(pieces, FURTHER_PIECES):
        if ranked.sounds and not ranked.syllables:
            _keep(kept, ranked)
    return [ranked.piece for ranked in kept]


def _keep(kept: list[RankedPiece], ranked: RankedPiece) -> None:
    kept.append(ranked)
    kept.sort(reverse=True)
    while sum(len(other.piece.audio) for other in kept) > MAX_SECONDS * SAMPLE_RATE:
        kept.pop()


def pieces_in_random_order(
    recordings: Sequence[Path],
    channel: int | None,
    shared_hz: int,
    rng: np.random.Generator,
    report: ErrorReporter,
) -> Iterator[RankedPiece]:
    """`channel` is that of the recordings that have several, since saved song has only one."""
    places = []
    for path in recordings:
        try:
            _, channels, seconds = read_header(path)
        except SongboxError as error:  # The daemon may have deleted it since it was checked.
            report(error)
            continue
        edges_s = np.linspace(0, seconds, math.ceil(seconds / PIECE_S) + 1)
        places += [(path, channel if channels > 1 else None, *times_s) for times_s in pairwise(edges_s)]
    for place in rng.permutation(len(places)).tolist():
        path, song_channel, start_s, end_s = places[place]
        try:
            audio, masks = read_stretch(path, start_s, end_s, song_channel), _masks(path)
        except SongboxError as error:
            report(error)
            continue
        if len(audio) >= MIN_PIECE_S * SAMPLE_RATE:
            piece = Piece(audio, shared_hz, masks - round(start_s * SAMPLE_RATE))
            spans = piece.segment(Rule())
            voiced = are_voiced(piece, spans)
            # A tutor's song from a playlist would otherwise crowd the bird's own out of the sample.
            clear = ~overlaps(spans, piece.masks).any(axis=1)
            syllables, voices = (int(each[clear].sum()) for each in (are_song(spans, voiced), voiced))
            yield RankedPiece(syllables, voices, int(clear.sum()), place, piece)


def _masks(path: Path) -> Spans:
    metadata = read_metadata(path)
    return np.array([mask[:2] for mask in metadata.masks], np.int64).reshape(-1, 2) if metadata else NO_SPANS
