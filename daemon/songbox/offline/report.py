"""Reads whatever `songbox report` is given, and measures it where it is audio."""

import math
from bisect import bisect_right
from pathlib import Path

from songbox.analysis.acoustic.sources import MeasuredSong, from_database, from_recordings
from songbox.analysis.acoustic.table_source import from_table, is_measure_table
from songbox.analysis.sources import database_of
from songbox.errors import SongboxError
from songbox.feedback.masking import SAME_ONSET
from songbox.offline.bad_inputs import BadInputHandler
from songbox.recordings.audio import AUDIO_SUFFIXES
from songbox.recordings.days import TimedLabels, read_folder, read_recordings
from songbox.recordings.folders import audio_under
from songbox.recordings.masks import read_masks
from songbox.song import SAMPLE_RATE, UNKNOWN, Segment
from songbox.support.providers import Provider


def read_measured_song(
    source: Path,
    bird: str | None,
    since: float,
    until: float,
    model: Path | None,
    channel: int | None,
    provider: Provider,
    bad_inputs: BadInputHandler,
) -> MeasuredSong:
    is_recording = source.suffix.lower() in AUDIO_SUFFIXES and source.is_file()
    database = None if is_recording else database_of(source)
    has_audio = is_recording or (not database and source.is_dir() and _holds_audio(source))
    if not has_audio and (model or channel):
        option = "--model" if model else "--channel"
        raise SongboxError(f"{source}: {option} applies only to a recording or a folder of recordings")
    if database:
        return from_database(database, bird, since, until)
    if is_measure_table(source):
        return from_table(source, bird, since, until)
    if bird is not None:
        raise SongboxError(
            f"{source}: is not the daemon's state or its export, so there is no bird to choose"
        )
    if not has_audio:
        labelled = read_folder(source) if source.is_dir() else read_recordings(source)
        return from_recordings(source, ((each, ()) for each in labelled), since, until)

    # These imports are slow, and only audio needs them.
    from songbox.model import load_model
    from songbox.offline.measure import measure_recordings

    during = (since, until) if math.isfinite(since) or math.isfinite(until) else None
    loaded = load_model(model) if model else None
    measured = measure_recordings([source], loaded, channel, provider, bad_inputs, during)
    recordings = (
        (TimedLabels(path.name, start_time, _with_targets(path, segments)), measures)
        for path, start_time, segments, measures in measured
    )
    song = from_recordings(source, recordings, since, until)
    if bad_inputs.count:
        return song._replace(
            notes=[f"{bad_inputs.count:,} recording(s) could not be read, and are left out."]
        )
    return song


def _with_targets(audio: Path, segments: list[Segment]) -> list[Segment]:
    """Saved song has `?` in its label file for each target under noise, and the label in its audio file."""
    segments, onsets_s = list(segments), [segment.onset_s for segment in segments]
    for mask in read_masks(audio)[0]:
        place = bisect_right(onsets_s, (mask.onset + SAME_ONSET) / SAMPLE_RATE) - 1
        if (
            place >= 0
            and segments[place].label == UNKNOWN
            and segments[place].offset_s > mask.onset / SAMPLE_RATE
        ):
            segments[place] = segments[place]._replace(label=mask.label)
    return segments


def _holds_audio(folder: Path) -> bool:
    try:
        return bool(audio_under(folder))
    except SongboxError:
        return False
