"""First labels for the sample, from its sounds alone. What is in doubt is `?`, for the network to settle."""

import logging
import statistics
import string
from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from songbox.errors import SongboxError
from songbox.recogniser.features import Floats
from songbox.song import SAMPLE_RATE, UNKNOWN, Segment
from songbox_training.discovery.clusters import (
    NONE,
    Numbers,
    find_clusters,
    nearness,
    without_small,
)
from songbox_training.discovery.compounds import without_miscuts
from songbox_training.discovery.distances import compare
from songbox_training.discovery.segments import cut, steadiest_rule
from songbox_training.discovery.sounds import Piece, Sounds, gather
from songbox_training.discovery.variants import join_variants

log = logging.getLogger(__name__)

CALL = "call"
"""The network learns calls as a class, so that it does not name them after the nearest syllable."""
NAMES = string.ascii_lowercase + string.ascii_uppercase + "123456789"
MIN_SUNG = 50
FEWEST_CALLS = 3
USUAL_UNTYPED_SHARE = 0.2
MAX_SOUNDS = 2500  # Every two are compared.
MAX_LENGTH_SPREAD = 0.4  # Standard deviation of the log duration.
RESEMBLING_FACTOR = 2.0
DOUBT_FACTOR = 1.3


class NoSongError(SongboxError):
    pass


def draft_labels(pieces: Sequence[Piece]) -> list[tuple[Piece, list[Segment]]]:
    """The first pieces, with their segments. Cage noise has none."""
    rule = steadiest_rule([piece.loudness for piece in pieces])
    spans = [cut(piece.loudness, rule) for piece in pieces]
    if not any(map(len, spans)):
        raise NoSongError("found no song, and no sound at all that stands out of the background")
    count = sum(total <= MAX_SOUNDS for total in accumulate(map(len, spans)))
    sounds = gather(pieces[:count], spans[:count])
    if (sung := int(sounds.sung.sum())) < MIN_SUNG:
        raise NoSongError(
            f"found too little song to tell types apart: {sung} syllables where {MIN_SUNG} are needed, "
            f"beside {len(sounds.spans) - sung} calls or noises"
        )
    distances = compare(sounds.shapes, sounds.lengths)
    between = distances.between_sounds()
    clusters = without_miscuts(_of_song(find_clusters(between), sounds), sounds)
    if clusters.max() == NONE:
        raise NoSongError("found no song: no sound comes again and again, as a syllable does")
    types = join_variants(clusters, distances, sounds.follows)

    # [type, sound]
    apart = np.array([nearness(between[:, types == number]) for number in range(types.max() + 1)])
    usual = np.array([np.median(own[types == number]) for number, own in enumerate(apart)])
    # An introductory note that no song follows resembles its type, and must not be learnt as silence.
    foreign = (types == NONE) & ~sounds.sung & (RESEMBLING_FACTOR * usual < apart.T).all(axis=1)
    types = _without_doubtful(types, apart)
    if (untyped := np.mean(types[sounds.sung] == NONE)) > USUAL_UNTYPED_SHARE:
        log.warning(
            "%.0f%% of the song fits no type, so types may be missing and labels wrong; give more song, "
            "and of one bird only",
            100 * untyped,
        )
    names = _names(types, sounds.follows)
    call = CALL if np.count_nonzero(foreign & sounds.voiced) >= FEWEST_CALLS else UNKNOWN
    segments: list[list[Segment]] = [[] for _ in sounds.sources]
    for index, (onset_s, offset_s) in enumerate((sounds.spans / SAMPLE_RATE).tolist()):
        if not foreign[index] or sounds.voiced[index]:
            label = call if foreign[index] else names.get(types[index], UNKNOWN)
            segments[sounds.pieces[index]].append(Segment(onset_s, offset_s, label))
    return list(zip(sounds.sources, segments, strict=True))


def _of_song(clusters: Numbers, sounds: Sounds) -> Numbers:
    """The clusters that are mostly sung, and that have a length of their own, as noises have not."""
    kept = [
        number
        for number in range(clusters.max() + 1)
        for own in [clusters == number]
        if sounds.sung[own].mean() > 0.5 and np.log(sounds.lengths[own]).std() < MAX_LENGTH_SPREAD
    ]
    return without_small(np.where(np.isin(clusters, kept), clusters, NONE))


def _without_doubtful(types: Numbers, apart: Floats) -> Numbers:
    """Less the sounds that are nearly as close to another type. The network would learn a slip by heart."""
    contenders = (apart <= DOUBT_FACTOR * apart[types, np.arange(len(types))]).sum(axis=0)
    return np.where(contenders > 1, NONE, types)


def _names(types: Numbers, follows: NDArray[np.bool_]) -> dict[int, str]:
    """In the order in which the types usually first appear in a bout."""
    places: defaultdict[int, list[int]] = defaultdict(list)
    bouts = np.split(types, np.flatnonzero(~follows))
    for bout in bouts:
        for place, number in enumerate(dict.fromkeys(bout[bout != NONE].tolist())):
            # Whole bouts outvote scraps of song.
            places[number] += [place] * len(bout)
    order = sorted(places, key=lambda number: (statistics.median(places[number]), np.mean(places[number])))
    return {number: NAMES[rank] if rank < len(NAMES) else str(rank) for rank, number in enumerate(order)}
