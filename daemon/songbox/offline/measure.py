"""Measures the syllables of recordings, as the daemon does live."""

import csv
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from functools import cache, partial
from itertools import chain, tee
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

import numpy as np

from songbox.acoustics.measures import Measures
from songbox.acoustics.measuring import (
    MARGIN,
    MAX_HELD_SAMPLES,
    AudioHistory,
    cut_syllables,
    measure_syllable,
)
from songbox.acoustics.series import ENOUGH_RENDITIONS, TRUSTED_RENDITIONS, SeriesLearner
from songbox.acoustics.sounds import SoundFinder
from songbox.acoustics.spectral import HIGH_HZ
from songbox.errors import SongboxError
from songbox.model import Model
from songbox.model.series import HarmonicSeries
from songbox.offline.bad_inputs import BadInputHandler
from songbox.offline.batch import ReadBlocks, label_files, map_files, or_fault
from songbox.offline.masked import SavedMasks, to_syllable
from songbox.recordings import clock
from songbox.recordings.audio import duration_s, read_blocks, read_header
from songbox.recordings.days import read_recordings
from songbox.recordings.folders import find_recordings
from songbox.recordings.formats import columns_of
from songbox.recordings.formats.rows import TIME_DECIMALS
from songbox.recordings.labelled import LabelledRecording
from songbox.recordings.labels import to_segment
from songbox.recordings.masks import read_metadata
from songbox.recordings.matching import list_first
from songbox.recordings.notices import file_errors, warn_once
from songbox.song import UNKNOWN, Audio, Segment, Syllable
from songbox.store.models import find_series
from songbox.support.atomic import atomic_write
from songbox.support.providers import Provider
from songbox.support.spreadsheets import text_cell

MAX_DECODED_S = 600
COLUMNS = {
    "recording": object,
    "onset_s": float,
    "offset_s": float,
    "label": object,
    **dict.fromkeys(["onset_time", *Measures._fields], float),
}


class LabelledAudio(NamedTuple):
    """Some audio and its syllables, in time order. `read` may be called more than once."""

    read: Callable[[], Iterable[Audio]]
    syllables: Sequence[Syllable]
    masked: Collection[int] = ()
    """The places of the syllables that a playback covered."""


class MeasuredRecording(NamedTuple):
    """`start_time` is in Unix seconds, if it is known. There are `measures` for each of the `segments`."""

    path: Path
    start_time: float | None
    segments: list[Segment]
    measures: list[Measures]

    def rows(self) -> Iterator[tuple[object, ...]]:
        """These have the `COLUMNS`."""
        name, start = str(self.path), self.start_time
        for segment, measures in zip(self.segments, self.measures, strict=True):
            time = None if start is None else round(start + segment.onset_s, TIME_DECIMALS)
            yield name, *segment, time, *measures


class StartTimes:
    """Finds when each of these recordings began. Together their names show how a date in them is spelt."""

    def __init__(self, paths: Iterable[Path], labelled: Iterable[LabelledRecording] = ()) -> None:
        self._dates, self._start_column = clock.dates_in(paths), cache(_start_column)
        self._labels = {each.audio: each.labels for each in labelled}

    def of(self, path: Path) -> float | None:
        metadata, labels = read_metadata(path), self._labels.get(path)
        start = metadata.start.time if metadata and metadata.start else clock.start_time(path, self._dates)
        if start is None and labels and "start" in columns_of(labels):
            return self._start_column(labels).get(path.stem)
        return start

    def is_outside(self, path: Path, since: float, until: float) -> bool:
        """Whether all of the recording is known to lie outside this range."""
        with suppress(SongboxError):  # The file's fault is reported when it is measured.
            if (start := self.of(path)) is not None:
                return start >= until or (start < since and start + duration_s(path) < since)
        return False


class SeriesSource:
    """Gives each class's harmonic series: the model's own, or else those learnt from the song at hand.

    With a model, it does as the daemon does. `paths` may be saved song, whose series the daemon has kept.
    """

    def __init__(self, model: Model | None, paths: Iterable[Path] = (), with_contours: bool = False) -> None:
        self._settled: set[str] = set()
        known: dict[str, HarmonicSeries] = {}
        enough = ENOUGH_RENDITIONS
        if model and model.manifest.harmonic_series:
            known, self._settled = model.manifest.harmonic_series, set(model.manifest.classes)
        elif model:
            known, enough = find_series(paths, model.hash), TRUSTED_RENDITIONS
        self._learner = SeriesLearner(known, enough, with_contours)

    def wants(self, label: str) -> bool:
        return label not in self._settled and self._learner.wants(label)

    def learn_from(self, song: LabelledAudio) -> None:
        """Reads the audio only as far as it has something to teach."""
        # This is lazy, as a class may have had enough long before the end of a night's file.
        wanted, to_cut = tee(
            syllable
            for place, syllable in enumerate(song.syllables)
            if self.wants(syllable.label) and place not in song.masked
        )
        for syllable, audio in zip(wanted, cut_syllables(song.read(), (s[:2] for s in to_cut)), strict=True):
            if audio is not None:
                self._learner.add(syllable.label, audio, MARGIN, len(audio) - MARGIN)

    def series(self) -> dict[str, HarmonicSeries]:
        return self._learner.series()


def measure_song(song: LabelledAudio, series: dict[str, HarmonicSeries]) -> list[Measures]:
    cuts = cut_syllables(song.read(), [syllable[:2] for syllable in song.syllables])
    are_masked = (place in song.masked for place in range(len(song.syllables)))
    return _measure_in_turn(zip(song.syllables, cuts, are_masked, strict=True), series)


def measure_sounds(blocks: Iterable[Audio], masks: SavedMasks) -> tuple[list[Segment], list[Measures]]:
    """Finds and measures them in one pass, as decoding takes longer than both."""
    history = AudioHistory()
    found, sounds = tee(masks.without_presentations(find_sounds(blocks, history)))
    cuts = ((sound, history.with_margins(*sound[:2]), masks.cover(sound)) for sound in sounds)
    measures = _measure_in_turn(cuts, {})
    return list(map(to_segment, found)), measures


def _measure_in_turn(
    cuts: Iterable[tuple[Syllable, Audio | None, bool]], series: dict[str, HarmonicSeries]
) -> list[Measures]:
    """Takes each syllable with its audio, and whether a playback covered it."""
    measured, last_offset = [], None
    for (onset, offset, label, _), audio, is_masked in cuts:
        if is_masked:
            measured.append(Measures())
            last_offset = None
        else:
            measured.append(measure_syllable(audio, (onset, offset), last_offset, series.get(label)))
            last_offset = offset
    return measured


def find_sounds(blocks: Iterable[Audio], history: AudioHistory | None = None) -> Iterator[Syllable]:
    """`history` holds each sound's audio until the next one is asked for."""
    finder, history, end = SoundFinder(), history or AudioHistory(), np.zeros(0, np.float32)
    for block in chain(blocks, [end]):
        history.forget_before(max(finder.settled_sample, history.end - MAX_HELD_SAMPLES))
        history.add(block)
        for onset, offset in finder.add(block, is_last=block is end):
            yield Syllable(onset, offset, UNKNOWN, 0.0)


def measure_recordings(
    paths: Iterable[Path],
    model: Model | None = None,
    channel: int | None = None,
    provider: Provider = "auto",
    bad_inputs: BadInputHandler | None = None,
    during: tuple[float, float] | None = None,
) -> Generator[MeasuredRecording, None, None]:
    """Measures one bird's recordings, or those under its folders, in the order of their paths.

    The syllables come from a recording's label file, or else from the model, or else they are its sounds.
    A recording that lies wholly outside the Unix times `during` is passed over.
    """
    bad_inputs = bad_inputs or BadInputHandler()
    found, unlabelled = find_recordings(paths, channel, bad_inputs.report)
    starts = StartTimes([*unlabelled, *(each.audio for each in found)], found)
    if during:
        found = [each for each in found if not starts.is_outside(each.audio, *during)]
        unlabelled = [path for path in unlabelled if not starts.is_outside(path, *during)]
    segments: dict[Path, list[Segment] | None] = {}
    for each in found:
        with bad_inputs.catch():
            segments[each.audio] = each.read().segments

    def listed(path: Path, syllables: Iterable[Syllable]) -> tuple[Path, list[Segment]]:
        return path, list(map(to_segment, SavedMasks(path).without_presentations(syllables)))

    if unlabelled and model:
        segments.update(label_files(model, unlabelled, listed, channel, provider, bad_inputs))
    elif unlabelled:
        segments.update(dict.fromkeys(unlabelled))
        if found:
            warn_once(
                f"{len(unlabelled)} recording(s) have no labels, so each of their sounds is measured as "
                f"{UNKNOWN}: {list_first(unlabelled)}; give --model to label them"
            )
    empty, has_rows = [], False
    in_order = {path: segments[path] for path in sorted(segments)}
    with closing(measure_segments(in_order, model, channel, bad_inputs, starts)) as recordings:
        for recording in recordings:
            has_rows = has_rows or bool(recording.segments)
            if not has_rows and segments[recording.path] is None:
                empty.append(recording.path)
            yield recording
    if empty and not has_rows:
        warn_once(f"no sound was found on channel {channel or 1} of {list_first(empty, 3)}")


def measure_segments(
    segments: Mapping[Path, list[Segment] | None],
    model: Model | None,
    channel: int | None,
    bad_inputs: BadInputHandler,
    starts: StartTimes | None = None,
) -> Generator[MeasuredRecording, None, None]:
    """Each recording's segments are in time order. If they are None, its sounds are measured."""
    source, start_of = SeriesSource(model, segments), (starts or StartTimes(segments)).of
    decoded: dict[Path, list[Audio]] = {}  # Decoding takes longer than measuring, so it is seldom done twice.

    def song_of(path: Path, own: list[Segment], read: ReadBlocks) -> LabelledAudio:
        masks, syllables = SavedMasks(path), list(map(to_syllable, own))
        masked = {place for place, each in enumerate(syllables) if masks.cover(each)} if masks else ()
        return LabelledAudio(lambda: decoded.get(path) or read(), syllables, masked)

    decoded_s = 0.0
    for path, own in segments.items():
        if own and any(map(source.wants, {segment.label for segment in own})):
            with suppress(SongboxError):  # The file's fault is reported when it is measured.
                if (decoded_s := decoded_s + duration_s(path)) < MAX_DECODED_S:
                    decoded[path] = list(read_blocks(path, channel=channel))
                source.learn_from(song_of(path, own, partial(read_blocks, path, channel=channel)))
    series = source.series()

    def measure_file(path: Path, read: ReadBlocks) -> MeasuredRecording:
        warn_of_low_rate(read_header(path).rate)
        if (own := segments[path]) is None:
            own, measures = measure_sounds(read(), SavedMasks(path))
        else:
            measures = measure_song(song_of(path, own, read), series)
        return MeasuredRecording(path, start_of(path), own, measures)

    yield from map_files(segments, partial(or_fault, measure_file), channel, bad_inputs)


def warn_of_low_rate(rate: float) -> None:
    if rate < 2 * HIGH_HZ:
        warn_once(
            f"audio at {rate:g} Hz lacks the top of the band that is measured, which ends at {HIGH_HZ} Hz; "
            "compare its measures only with those of audio at the same sample rate"
        )


def write_csv(path: Path, recordings: Iterable[MeasuredRecording]) -> tuple[int, int]:
    """Counts the rows and the recordings. `path` is replaced by a whole file or not at all."""
    rows = files = 0
    with (
        file_errors(path),
        atomic_write(path) as partial_path,
        partial_path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        writer, safe = csv.writer(file, lineterminator="\n"), cache(text_cell)
        writer.writerow(COLUMNS)
        for recording in recordings:
            writer.writerows(
                (safe(name), onset_s, offset_s, safe(label), *cells)
                for name, onset_s, offset_s, label, *cells in recording.rows()
            )
            rows, files = rows + len(recording.segments), files + 1
        if not files:
            raise SongboxError("no recording could be measured")
    return rows, files


def _start_column(labels: Path) -> dict[str, float | None]:
    """The clock times that a table of labels gives its recordings, by the stems of their names."""
    try:
        timed = read_recordings(labels)
    except SongboxError as error:  # It has been read as labels, so only its clock times are at fault.
        warn_once(f"{error}; `onset_time` is left empty")
        return {}
    return {clock.recording_of(Path(PureWindowsPath(name).name)).stem: start for name, start, _ in timed}
