"""Measures a relabelling's new rows in the saved song."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from songbox.acoustics.measures import Measures
from songbox.errors import SongboxError
from songbox.events import SyllableEvent
from songbox.offline.bad_inputs import BadInputHandler
from songbox.offline.measure import LabelledAudio, SeriesSource, measure_song
from songbox.offline.relabel.recordings import SavedPassage
from songbox.recordings.audio import read_blocks
from songbox.song import Audio, Syllable
from songbox.store.database.passages import Passage


def measure_rows(
    saved: Mapping[Passage, SavedPassage],
    rows: Mapping[Passage, Sequence[SyllableEvent]],
    source: SeriesSource,
    bad_inputs: BadInputHandler,
) -> dict[Passage, list[Measures]]:
    """A passage that can no longer be read is left out, and its rows are stored without measures."""
    songs = {passage: _song(saved[passage], own) for passage, own in rows.items()}
    for song in songs.values():
        with suppress(SongboxError):  # The fault is reported below.
            source.learn_from(song)
    series, measures = source.series(), {}
    for passage, song in songs.items():
        with bad_inputs.catch():
            measures[passage] = measure_song(song, series)
    return measures


def _song(saved: SavedPassage, rows: Sequence[SyllableEvent]) -> LabelledAudio:
    def read() -> Iterator[Audio]:
        for recording in saved.recordings:
            yield from read_blocks(recording.path)

    start = saved.start.sample
    syllables = [
        Syllable(row.onset_sample - start, row.offset_sample - start, row.label, row.confidence)
        for row in rows
    ]
    return LabelledAudio(read, syllables, {place for place, row in enumerate(rows) if row.masked})
