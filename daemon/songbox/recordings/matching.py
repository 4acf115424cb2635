"""Decide which label file belongs to which recording."""

import logging
import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

from songbox.errors import SongboxError
from songbox.recordings.entries import RecordingIndex
from songbox.recordings.evtaf import is_cbin
from songbox.recordings.formats import (
    FORMATS,
    format_by_name,
    format_of,
    has_confidences,
    has_file_offsets,
    may_label_many,
    named_after,
    shared_sheets,
)
from songbox.recordings.formats.rows import head_lines
from songbox.recordings.formats.table import needs_file_offset
from songbox.recordings.labelled import Labelled
from songbox.song import Segment

log = logging.getLogger(__name__)

Report = Callable[[SongboxError], None]
UNKNOWN_FORMAT = (
    "is not in a format of labels that songbox knows, so it is not read; "
    "save the labels as CSV with the columns onset_s, offset_s and label"
)
_AGREEMENT_S = 1e-3  # converters round to this


def pair(
    recordings: Sequence[Path], files: Sequence[Path], channel: int | None, report: Report
) -> tuple[dict[Path, Labelled | None], list[Path]]:
    """Each labelled recording's labels, or None if they are in doubt; and the files that were claimed."""
    shelf = RecordingIndex(recordings)
    beside: defaultdict[Path, list[Path]] = defaultdict(list)
    for audio in recordings:
        for name in (audio.name, audio.stem):
            beside[audio.with_name(name)].append(audio)

    claims: defaultdict[Path, list[Labelled]] = defaultdict(list)
    ambiguous: list[tuple[SongboxError, list[Path]]] = []
    used, unreadable, strangers = [], [], {}
    for file in files:
        own = next(filter(None, (beside.get(file.parent / name) for name in named_after(file))), [])
        try:
            fits = _fits(file, own, shelf)
        except SongboxError as error:
            unreadable.append(error)
            used.append(file)
            continue
        if fits:
            used.append(file)
        elif own:
            strangers[file] = own
        for entry, audios in fits.items():
            # A .cbin beside a WAV of its name is the original of a converted copy.
            audios = [audio for audio in audios if not is_cbin(audio) or len(audios) == 1] or audios
            if len(audios) == 1:
                claims[audios[0]].append(Labelled(audios[0], file, entry, channel))
                continue
            one, other = (os.path.relpath(audio, file.parent) for audio in audios[:2])
            what = f"{entry!r} fits" if entry else "fits"
            fault = SongboxError(f"{file}: {what} both {one} and {other}; keep one, or give its whole name")
            ambiguous.append((fault, audios))

    doubtful: set[Path] = set()
    for fault, audios in ambiguous:
        # A loose name elsewhere is no reason to doubt a recording's own CSV.
        if unsettled := [audio for audio in audios if not any(map(_is_own_csv, claims.get(audio, ())))]:
            report(fault)
            doubtful.update(unsettled)

    chosen: dict[Path, Labelled | None] = {}
    for audio in recordings:
        twins = [other for other in beside[audio.with_suffix("")] if other != audio and other in claims]
        if audio in doubtful:
            chosen[audio] = None
        elif is_cbin(audio) and twins:
            log.warning("%s: left out, as %s is taken for a copy of it", audio, twins[0].name)
            chosen[audio] = None
        elif audio in claims:
            try:
                chosen[audio] = _choose(claims[audio])
            except SongboxError as error:
                report(error)
                chosen[audio] = None
    for file, own in strangers.items():
        if not any(audio in chosen for audio in own):
            log.warning("%s: %s", file, UNKNOWN_FORMAT)
    for fault in unreadable:
        # A table matters only if it may hold labels that are missing.
        if len(chosen) < len(recordings):
            report(fault)
        else:
            log.warning("%s", fault)
    return chosen, used


def outranks(this: Labelled, that: Labelled) -> bool:
    """A person's NAME.csv counts, whatever another file says. One with confidences may be a model's."""
    return _is_own_csv(this) and not _is_own_csv(that) and not has_confidences(this.labels)


def first_difference(these: Sequence[Segment], those: Sequence[Segment]) -> float | None:
    """When two labellings of a recording first part, in seconds."""
    for this, that in zip(these, those, strict=False):
        apart_s = max(abs(this.onset_s - that.onset_s), abs(this.offset_s - that.offset_s))
        if this.label != that.label or apart_s > _AGREEMENT_S:
            return min(this.onset_s, that.onset_s)
    rest = [*these[len(those) :], *those[len(these) :]]
    return rest[0].onset_s if rest else None


def some(paths: Sequence[Path | str], shown: int = 5) -> str:
    more = f" and {len(paths) - shown} more" if len(paths) > shown else ""
    return ", ".join(map(str, paths[:shown])) + more


def _fits(file: Path, own: list[Path], shelf: RecordingIndex) -> dict[str | None, list[Path]]:
    """The recordings that each of the file's entries may mean. `own` are those that it is named after."""
    whole: dict[str | None, list[Path]] = {None: own} if own else {}
    try:
        if not may_label_many(file):
            return whole if own and format_of(file) else {}
        sheets = shared_sheets(file)
    except SongboxError:
        if own:
            return whole  # the fault shows when the recording's labels are read
        raise
    own = own if format_by_name(file) is not FORMATS["koumura"] else []
    is_raven = format_of(file) is FORMATS["raven"]
    if own and len(sheets.keys() - {""}) < 2 and not is_raven:
        return whole
    fits: dict[str | None, list[Path]] = dict(shelf.match(file, sheets).items())
    names_own = any(audio in audios for audio in own[:1] for audios in fits.values())
    if own and not names_own:
        # Raven names a table after the first file of its series, which may have no selections.
        if not (is_raven and fits):
            return whole
        if not has_file_offsets(file):
            raise needs_file_offset(str(file))
    elif own and len(sheets.keys() - {""}) < 2:
        return whole
    if fits and (nameless := sheets.get("")) and nameless.rows:
        raise SongboxError(f"{file}, row {nameless.rows[0][0]}: names no recording; name one on every row")
    if fits and (absent := [entry for entry in sheets if entry not in fits]):
        log.warning("%s: leaving out %d recording(s) that are not here: %s", file, len(absent), some(absent))
    return fits


def _choose(claims: list[Labelled]) -> Labelled:
    """One of several label files, if they agree or if one is the CSV that a person made for songbox."""
    # An empty .txt may be Audacity's track without labels, but beside real labels it is just an empty file.
    claims = [claim for claim in claims if not _is_empty_text(claim.labels)] or claims
    if len(claims) == 1:
        return claims[0]
    order = list(FORMATS.values())
    first, *others = sorted(
        claims, key=lambda c: (not _is_own_csv(c), c.entry is not None, order.index(format_by_name(c.labels)))
    )
    segments = [segment for _, segment in first.read()[0].rows]
    for other in others:
        if fault := _disagreement(first, segments, other):
            if not outranks(first, other):
                raise SongboxError(f"{first.audio}: has more than one label file, and {fault}; keep one")
            log.warning("%s: %s; taking %s", first.audio, fault, first.labels.name)
    return first


def _is_own_csv(claim: Labelled) -> bool:
    named = claim.labels.stem in (claim.audio.name, claim.audio.stem)
    return named and claim.entry is None and claim.labels.suffix.lower() == ".csv"


def _is_empty_text(path: Path) -> bool:
    return format_by_name(path) is FORMATS["audacity"] and not any(map(str.strip, head_lines(path)))


def _disagreement(first: Labelled, segments: list[Segment], other: Labelled) -> str | None:
    try:
        at_s = first_difference(segments, [segment for _, segment in other.read()[0].rows])
    except SongboxError as error:
        return f"one cannot be read ({error})"
    return None if at_s is None else f"{first.labels.name} and {other.labels.name} differ from {at_s:.3f} s"
