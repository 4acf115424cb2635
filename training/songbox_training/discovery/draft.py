"""Drafts labels for the sample from its sounds alone. A doubtful sound is `?`, for the network to decide."""

import logging
import string
from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from songbox.errors import SongboxError
from songbox.recogniser.features import Floats
from songbox.song import SAMPLE_RATE, UNKNOWN, Segment
from songbox_training.discovery.clusters import NONE, Clusters, drop_small, find_clusters, neighbour_distance
from songbox_training.discovery.compounds import drop_miscuts
from songbox_training.discovery.distances import compare
from songbox_training.discovery.segments import Piece, steadiest_rule
from songbox_training.discovery.sounds import Sounds
from songbox_training.discovery.variants import join_variants

log = logging.getLogger(__name__)

CALL = "call"
"""The network learns calls as a class, so that it does not label them as the nearest syllable."""
NAMES = string.ascii_lowercase + string.ascii_uppercase + "123456789"
MIN_SYLLABLES = 50
MIN_CALLS = 3
USUAL_UNTYPED_SHARE = 0.2
MAX_SOUNDS = 2500  # Every pair is compared.
MAX_LENGTH_SPREAD = 0.4  # Standard deviation of the log duration.
RESEMBLING_FACTOR = 2.0
DOUBT_FACTOR = 1.3


class NoSongError(SongboxError):
    pass


def draft_labels(pieces: Sequence[Piece]) -> list[tuple[Piece, list[Segment]]]:
    """Return the first pieces with their segments. Cage noise gets no segment."""
    rule = steadiest_rule(pieces)
    spans = [piece.segment(rule) for piece in pieces]
    if not any(map(len, spans)):
        raise NoSongError("found no song, and no sound at all that stands out of the background")
    count = sum(total <= MAX_SOUNDS for total in accumulate(map(len, spans)))
    sounds = Sounds(pieces[:count], spans[:count])
    if (found := int(sounds.in_song.sum())) < MIN_SYLLABLES:
        raise NoSongError(
            f"found too little song to tell types apart: {found} syllables where {MIN_SYLLABLES} are needed, "
            f"beside {len(sounds.spans) - found} calls or noises"
        )
    distances = compare(sounds.cepstra, sounds.lengths)
    between = distances.between_sounds
    clusters = drop_miscuts(drop_noises(find_clusters(between), sounds), sounds)
    if clusters.max() == NONE:
        raise NoSongError("found no song: no sound comes again and again, as a syllable does")
    types = join_variants(clusters, distances, sounds.follows)

    # This is the distance from each type to each sound.
    apart = np.array([neighbour_distance(between[:, types == number]) for number in range(types.max() + 1)])
    usual = np.array([np.median(row[types == number]) for number, row in enumerate(apart)])
    # An introductory note that no song follows resembles its type, and must not be learnt as silence.
    foreign = (types == NONE) & ~sounds.in_song & (RESEMBLING_FACTOR * usual < apart.T).all(axis=1)
    types = _drop_doubtful(types, apart)
    if (untyped := np.mean(types[sounds.in_song & ~sounds.masked] == NONE)) > USUAL_UNTYPED_SHARE:
        log.warning(
            "%.0f%% of the song fits no type, so types may be missing and labels wrong; give more song, "
            "and of one bird only",
            100 * untyped,
        )
    names = _names(types, sounds.follows)
    call = CALL if np.count_nonzero(foreign & sounds.voiced) >= MIN_CALLS else UNKNOWN
    segments: list[list[Segment]] = [[] for _ in sounds.pieces]
    for index, (onset_s, offset_s) in enumerate((sounds.spans / SAMPLE_RATE).tolist()):
        if not foreign[index] or sounds.voiced[index]:
            label = call if foreign[index] else names.get(types[index], UNKNOWN)
            segments[sounds.piece_index[index]].append(Segment(onset_s, offset_s, label))
    return list(zip(sounds.pieces, segments, strict=True))


def drop_noises(clusters: Clusters, sounds: Sounds) -> Clusters:
    """Keep the clusters that are mostly in song and have a steady length, which noises lack."""
    # A syllable under a playback is much the same every time, and would become a type.
    kept = np.where(sounds.masked, NONE, clusters)
    for number in range(clusters.max() + 1):
        members = clusters == number
        spread = np.log(sounds.lengths[members]).std()
        if sounds.in_song[members].mean() <= 0.5 or spread >= MAX_LENGTH_SPREAD:
            kept[members] = NONE
    return drop_small(kept)


def _drop_doubtful(types: Clusters, apart: Floats) -> Clusters:
    """Drop the sounds that are nearly as close to another type, as the network would memorise a mistake."""
    contenders = (apart <= DOUBT_FACTOR * apart[types, np.arange(len(types))]).sum(axis=0)
    return np.where(contenders > 1, NONE, types)


def _names(types: Clusters, follows: NDArray[np.bool_]) -> dict[int, str]:
    """Name the types in the order in which they usually first appear in a bout."""
    places: defaultdict[int, list[int]] = defaultdict(list)
    for bout in np.split(types, np.flatnonzero(~follows)):
        for place, number in enumerate(dict.fromkeys(bout[bout != NONE].tolist())):
            # A long bout counts for more than a short one.
            places[number] += [place] * len(bout)
    order = sorted(places, key=lambda number: (np.median(places[number]), np.mean(places[number])))
    return {number: NAMES[rank] if rank < len(NAMES) else str(rank) for rank, number in enumerate(order)}
