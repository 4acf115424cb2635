"""Decide which label file belongs to which recording."""

import logging
import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

from songbox.errors import SongboxError
from songbox.recordings import formats
from songbox.recordings.audio import AUDIO_SUFFIXES
from songbox.recordings.entries import RecordingIndex
from songbox.recordings.evtaf import is_cbin
from songbox.recordings.formats import FORMATS, columns_of, format_by_name, format_of
from songbox.recordings.formats.rows import head_lines
from songbox.recordings.formats.table import needs_file_offset, read_table
from songbox.recordings.labelled import LabelledRecording
from songbox.song import Segment

log = logging.getLogger(__name__)

ErrorReporter = Callable[[SongboxError], None]
UNKNOWN_FORMAT = (
    "is not in a format of labels that songbox knows, so it is not read; "
    "save the labels as CSV with the columns onset_s, offset_s and label"
)
_AGREEMENT_S = 1e-3  # converters round to this


def match_label_files(
    recordings: Sequence[Path], files: Sequence[Path], channel: int | None, report: ErrorReporter
) -> tuple[dict[Path, LabelledRecording | None], list[Path]]:
    """Map each labelled recording to its labels, or to None if in doubt. Also list the files used."""
    index = RecordingIndex(recordings)
    by_name: defaultdict[Path, list[Path]] = defaultdict(list)
    for audio in recordings:
        for name in (audio.name, audio.stem):
            by_name[audio.with_name(name)].append(audio)

    candidates: defaultdict[Path, list[LabelledRecording]] = defaultdict(list)
    ambiguous: list[tuple[SongboxError, list[Path]]] = []
    used, unreadable, unknown_format = [], [], {}
    for file in files:
        own = next(filter(None, (by_name.get(file.parent / name) for name in formats.named_after(file))), [])
        try:
            fits = _match_entries(file, own, index)
        except SongboxError as error:
            unreadable.append(error)
            used.append(file)
            continue
        if fits:
            used.append(file)
        elif own:
            unknown_format[file] = own
        for entry, audios in fits.items():
            # A .cbin beside a WAV of its name is the original of a converted copy.
            audios = [audio for audio in audios if not is_cbin(audio) or len(audios) == 1] or audios
            if len(audios) == 1:
                candidates[audios[0]].append(LabelledRecording(audios[0], file, entry, channel))
                continue
            one, other = (_path_from(file.parent, audio) for audio in audios[:2])
            what = f"{entry!r} fits" if entry else "fits"
            fault = SongboxError(f"{file}: {what} both {one} and {other}; keep one, or give its whole name")
            ambiguous.append((fault, audios))

    chosen: dict[Path, LabelledRecording | None] = {}
    for fault, audios in ambiguous:
        # An ambiguous name elsewhere is no reason to doubt a recording's own CSV.
        if affected := [audio for audio in audios if not any(map(_is_own_csv, candidates.get(audio, ())))]:
            report(fault)
            chosen |= dict.fromkeys(affected)
    for audio in [audio for audio in recordings if audio not in chosen]:
        copies = [other for other in by_name[audio.with_suffix("")] if other != audio and other in candidates]
        if is_cbin(audio) and copies:
            log.warning("%s: left out, as %s is taken for a copy of it", audio, copies[0].name)
            chosen[audio] = None
        elif audio in candidates:
            try:
                chosen[audio] = _choose(candidates[audio])
            except SongboxError as error:
                report(error)
                chosen[audio] = None
    for file, own in unknown_format.items():
        if not any(audio in chosen for audio in own):
            log.warning("%s: %s", file, UNKNOWN_FORMAT)
    for fault in unreadable:
        # A table matters only if it may hold labels that are missing.
        if len(chosen) < len(recordings):
            report(fault)
        else:
            log.warning("%s", fault)
    return chosen, used


def outranks(this: LabelledRecording, that: LabelledRecording) -> bool:
    """A person's NAME.csv wins over any other file. A CSV with confidences may be a model's, and does not."""
    return _is_own_csv(this) and not _is_own_csv(that) and "confidence" not in columns_of(this.labels)


def first_difference(these: Sequence[Segment], those: Sequence[Segment]) -> float | None:
    """The time in seconds at which two labellings of a recording first differ."""
    for this, that in zip(these, those, strict=False):
        apart_s = max(abs(this.onset_s - that.onset_s), abs(this.offset_s - that.offset_s))
        if this.label != that.label or apart_s > _AGREEMENT_S:
            return min(this.onset_s, that.onset_s)
    rest = [*these[len(those) :], *those[len(these) :]]
    return rest[0].onset_s if rest else None


def list_first(paths: Sequence[Path | str], shown: int = 5) -> str:
    """List the first few for a message."""
    more = f" and {len(paths) - shown} more" if len(paths) > shown else ""
    return ", ".join(map(str, paths[:shown])) + more


def _match_entries(file: Path, own: list[Path], index: RecordingIndex) -> dict[str | None, list[Path]]:
    """The recordings that each of the file's entries may mean. `own` are those that it is named after."""
    whole: dict[str | None, list[Path]] = {None: own} if own else {}
    try:
        if not formats.may_label_many(file):
            return whole if own and format_of(file) else {}
        annotations = formats.cached_annotations(file)
    except SongboxError:
        if own:
            return whole  # the fault shows when the recording's labels are read
        raise
    own = own if format_by_name(file) is not FORMATS["koumura"] else []
    is_raven = format_of(file) is FORMATS["raven"]
    labels_one = len(annotations.keys() - {""}) < 2
    if own and labels_one and not is_raven:
        return whole
    fits: dict[str | None, list[Path]] = dict(index.match(file, annotations).items())
    names_own = any(audio in audios for audio in own[:1] for audios in fits.values())
    # Raven names a table after the first file of its series, which may have no selections.
    if is_raven and fits and not names_own:
        [[audio, *_], *_] = fits.values()
        if read_table(file)[0].lacks_file_offset and (own or (labels_one and _has_neighbours(audio))):
            raise needs_file_offset(file)
    elif own and (labels_one or not names_own):
        return whole
    if fits and (unnamed := annotations.get("")) and unnamed.rows:
        raise SongboxError(f"{file}, row {unnamed.rows[0][0]}: names no recording; name one on every row")
    if fits and (absent := [entry for entry in annotations if entry not in fits]):
        log.warning(
            "%s: leaving out %d recording(s) that are not here: %s", file, len(absent), list_first(absent)
        )
    return fits


def _has_neighbours(audio: Path) -> bool:
    """The folder is searched, because the command may have been given only this recording."""
    return any(f.suffix.lower() in AUDIO_SUFFIXES and f.stem != audio.stem for f in audio.parent.iterdir())


def _choose(candidates: list[LabelledRecording]) -> LabelledRecording:
    """Choose among several label files, if they agree or if one is a CSV that a person made for songbox."""
    # An empty .txt may be Audacity's track without labels, but beside real labels it is just an empty file.
    candidates = [candidate for candidate in candidates if not _is_empty_text(candidate.labels)] or candidates
    if len(candidates) == 1:
        return candidates[0]
    order = list(FORMATS.values())
    first, *others = sorted(
        candidates,
        key=lambda c: (not _is_own_csv(c), c.entry is not None, order.index(format_by_name(c.labels))),
    )
    segments = first.read().segments
    for other in others:
        try:
            if (at_s := first_difference(segments, other.read().segments)) is None:
                continue
            fault = f"{first.labels.name} and {other.labels.name} differ from {at_s:.3f} s"
        except SongboxError as error:
            fault = f"one cannot be read ({error})"
        if not outranks(first, other):
            raise SongboxError(f"{first.audio}: has more than one label file, and {fault}; keep one")
        log.warning("%s: %s; taking %s", first.audio, fault, first.labels.name)
    return first


def _is_own_csv(candidate: LabelledRecording) -> bool:
    named = candidate.labels.stem in (candidate.audio.name, candidate.audio.stem)
    return named and candidate.entry is None and candidate.labels.suffix.lower() == ".csv"


def _is_empty_text(path: Path) -> bool:
    return format_by_name(path) is FORMATS["audacity"] and not any(map(str.strip, head_lines(path)))


def _path_from(folder: Path, path: Path) -> str:
    try:
        return os.path.relpath(path, folder)
    except ValueError:  # No relative path leads to another Windows drive.
        return str(path)
