"""How the first, middle and last third of a song differ from the whole."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from songbox.grammar.bouts import Song
from songbox.grammar.contexts import Corpus

PRIOR_COUNT = 0.5  # A label that a third lacks would make its divergence infinite.


class Third(Struct, frozen=True):
    """`divergence_bits` is KL(whole || third) of the syllable frequencies."""

    divergence_bits: float
    frequencies: dict[str, float]


def song_thirds(songs: Sequence[Song]) -> list[Third]:
    """Thirds are by syllable count; a syllable belongs to the third that holds its middle."""
    corpus = Corpus([song.labels for song in songs])
    place = corpus.places - np.flatnonzero(corpus.stream == corpus.start_code)[corpus.song] - 1
    length = np.array([len(song.labels) for song in songs])[corpus.song]
    counts = np.zeros((3, len(corpus.labels)))
    np.add.at(counts, (3 * (2 * place + 1) // (2 * length), corpus.codes), 1)
    whole = counts.sum(axis=0) / counts.sum()
    thirds = []
    for own in counts:
        smooth = (own + PRIOR_COUNT) / (own + PRIOR_COUNT).sum()
        frequencies = dict(zip(corpus.labels, (own / max(own.sum(), 1)).tolist(), strict=True))
        thirds.append(Third(float(whole @ np.log2(whole / smooth)), frequencies))
    return thirds
