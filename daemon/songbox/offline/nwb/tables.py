"""Defines the file's tables, and reads their rows from the database a page at a time."""

import sqlite3
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from songbox.acoustics.measures import Measures
from songbox.song import SAMPLE_RATE
from songbox.store.database.export import PAGE_ROWS
from songbox.store.song.places import ROW_COLUMNS, PlaceFinder

Page = Sequence[Sequence[Any]]
"""Rows that have a start and a stop in Unix seconds, and then the table's columns."""

COLUMNS: dict[str, tuple[type, str]] = {
    "label": (str, "The class that the model gave the syllable. `?` is a sound that fits no class."),
    "confidence": (float, "How sure the model was of the label, from 0 to 1."),
    "trial": (str, "`feedback` or `catch` if this was a trial of a target."),
    "masked": (bool, "Whether a playback covered some of it."),
    "duration_ms": (float, "The duration, in ms."),
    "gap_before_ms": (float, "The time since the one before it ended, in ms."),
    "amplitude_db": (float, "The loudness, in dB. It depends on the microphone's gain."),
    "pitch_hz": (float, "The fundamental frequency, in Hz."),
    "mean_frequency_hz": (float, "The frequency around which the power lies, in Hz."),
    "wiener_entropy": (float, "How noisy it is. This is near 0 for white noise, and lower for a tone."),
    "goodness_of_pitch": (float, "How evenly the harmonics are spaced. It is high for a harmonic stack."),
    "frequency_modulation_deg": (float, "How steeply the frequency changes, in degrees."),
    "labels": (str, "The labels of the bout's syllables in order, as a JSON list."),
    "masked_places": (str, "The places of the masked syllables in `labels`, from 0, as a JSON list."),
    "target": (str, "The target's name."),
    "pattern": (str, "The labels that the target waits for."),
    "phase": (str, "`baseline`, `training` or `washout`, if the target has dated phases."),
    "outcome": (str, "What came of it. `played` means that the whole sound was played."),
    "catch": (bool, "Whether the trigger was a catch trial, in which nothing is played."),
    "played_time": (float, "When the sound began, in seconds."),
    "pitch_above_hz": (float, "The threshold in force: only a pitch above this triggered."),
    "pitch_below_hz": (float, "The threshold in force: only a pitch below this triggered."),
    "pitch_window_ms": (str, "When after the onset the pitch was measured, in ms, as a JSON list."),
    "pitch_range_hz": (str, "The range in which the pitch was looked for, in Hz, as a JSON list."),
    "playlist": (str, "The playlist's name."),
    "stimulus": (str, "The name of the file that was played, without its suffix."),
    "repeat": (int, "The round of the playlist to which it belongs."),
    "gain_db": (float, "How much the file was turned up or down, in dB."),
    "exact": (bool, "Whether the onset was counted in the microphone's own stream, and not estimated."),
    "direction": (str, "`sent` if songbox sent the pulse, or `received` if it recorded it."),
    "pulse_sample": (float, f"The onset, in samples at {SAMPLE_RATE} Hz of the box's stream in this run."),
    "what": (str, "`audio`, `records` or `song` if that was lost, or else `stopped` or `wrong_bird`."),
    "cause": (str, "Why there is a gap."),
    "box": (str, "The sound box."),
    "run": (str, "A name that is new at each start of the daemon."),
    "onset_sample": (int, f"The start, in samples at {SAMPLE_RATE} Hz of the box's stream in this run."),
    "offset_sample": (int, "The end, in the same samples."),
    "model": (str, "The hash of the model that gave the labels."),
    "recording": (str, "The recording that holds it. Its audio has this name, and its WAV file starts so."),
    "recording_onset_sample": (int, "Its first sample in that recording, from 0, or -1 if unknown."),
    "recording_offset_sample": (int, "The sample after its last in that recording, or -1 if unknown."),
}
_STREAM = ("box", "run", "onset_sample", "offset_sample")
_PLACE = ("recording", "recording_onset_sample", "recording_offset_sample")
_RENDITION = (
    "target", "label", "confidence", "pitch_hz", "phase", "pitch_above_hz", "pitch_below_hz",
    "pattern", "pitch_window_ms", "pitch_range_hz", "box", "run", "onset_sample", "model",
)  # fmt: skip


class NwbTable(NamedTuple):
    """`source` is an SQL table or query that has `bird`, `onset_time`, `offset_time` and the columns."""

    name: str
    description: str
    columns: tuple[str, ...]
    source: str = ""


def _own(table: str, cells: str = "*") -> str:
    return f"SELECT {cells} FROM {table} WHERE NOT wrong_bird"


def _renditions(table: str, outcome: str, catch: str, played_sample: str) -> str:
    played_time = f"onset_time + ({played_sample} - onset_sample) / {SAMPLE_RATE}.0"
    return _own(
        table,
        f"bird, onset_time, decided_time AS offset_time, {', '.join(_RENDITION)}, "
        f"{outcome} AS outcome, {catch} AS catch, {played_time} AS played_time",
    )


TABLES = (
    NwbTable(
        "syllables",
        "The bird's syllables, as a model found and labelled them. No person has checked them.",
        ("label", "confidence", "trial", "masked", *Measures._fields, *_STREAM, "model", *_PLACE),
        _own("syllables"),
    ),
    NwbTable(
        "sounds",
        "The sounds that were found by their level, while the bird's box had no model.",
        (*Measures._fields, *_STREAM, *_PLACE),
        _own("sounds"),
    ),
    NwbTable(
        "bouts",
        "The bird's bouts of song, from the model's syllables.",
        ("labels", "masked_places", "trial", *_STREAM, "model"),
        _own("bouts"),
    ),
    NwbTable(
        "trials",
        "Each syllable that fitted a target's pattern, from its onset until it was decided whether to "
        "trigger. The outcome is `escape` if its pitch did not meet the rule.",
        ("outcome", "catch", "played_time", *_RENDITION),
        _renditions("triggers", "outcome", "catch", "played_sample")
        + " UNION ALL "
        + _renditions("escapes", "'escape'", "0", "NULL"),
    ),
    NwbTable(
        "presentations",
        "Each stimulus that a playlist played.",
        ("stimulus", "playlist", "outcome", "repeat", "gain_db", "exact", *_STREAM),
        "SELECT * FROM presentations",
    ),
    NwbTable(
        "sync_pulses",
        "The sync pulses that the box sent or recorded. Each is given a length of one sample.",
        ("direction", "exact", "box", "run", "pulse_sample"),
        f"SELECT *, onset_time + 1.0 / {SAMPLE_RATE} AS offset_time, onset_sample AS pulse_sample "
        "FROM pulses",
    ),
)
GAPS = NwbTable(
    "invalid_times",
    "The gaps: times for which the data is incomplete, in which nothing was listening, or in which "
    "another bird sang.",
    ("what", "cause", "box"),
)
_RANGE = "WHERE bird = ? AND onset_time >= ? AND onset_time < ? ORDER BY onset_time"


def read_span(
    database: sqlite3.Connection, table: NwbTable, bird: str, since: float, until: float
) -> list[float]:
    """The onsets of the first and the last row in the range, or nothing if it has no row."""
    query = f"SELECT onset_time FROM ({table.source}) {_RANGE} {{}} LIMIT 1"
    rows = (database.execute(query.format(order), (bird, since, until)) for order in ("ASC", "DESC"))
    return [time for row in rows for (time,) in row]


def read_pages(
    database: sqlite3.Connection, table: NwbTable, bird: str, since: float, until: float, places: PlaceFinder
) -> Iterator[Page]:
    stored = ["onset_time", "offset_time", *(name for name in table.columns if name not in _PLACE)]
    keys = ROW_COLUMNS if _PLACE[0] in table.columns else ()
    query = f"SELECT {', '.join([*stored, *keys])} FROM ({table.source}) {_RANGE}"
    cursor, width = database.execute(query, (bird, since, until)), len(stored)
    while rows := cursor.fetchmany(PAGE_ROWS):
        if keys:
            found = places.find(database, [row[width:] for row in rows])
            rows = [row[:width] + place for row, place in zip(rows, found, strict=True)]
        yield rows
