"""Decide which label file belongs to which recording."""

import logging
import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from songbox.errors import SongboxError
from songbox.recordings.entries import Shelf
from songbox.recordings.evtaf import is_cbin
from songbox.recordings.formats import (
    FORMATS,
    format_by_name,
    format_of,
    may_label_many,
    named_after,
    shared_sheets,
)
from songbox.recordings.formats.rows import head_lines
from songbox.recordings.segments import Labelled, read_segments
from songbox.song import Segment

log = logging.getLogger(__name__)

Report = Callable[[SongboxError], None]
_AGREEMENT_S = 1e-3  # converters round to this


def pair(
    recordings: Sequence[Path], files: Sequence[Path], channel: int | None, report: Report
) -> tuple[dict[Path, Labelled | None], list[Path]]:
    """Each labelled recording's labels, or None if they are in doubt; and the files that were claimed."""
    shelf = Shelf(recordings)
    beside: defaultdict[Path, list[Path]] = defaultdict(list)
    for audio in recordings:
        for name in (audio.name, audio.stem):
            beside[audio.with_name(name)].append(audio)

    claims: defaultdict[Path, list[Labelled]] = defaultdict(list)
    doubtful: set[Path] = set()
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
            doubtful.update(audios)
            one, other = (os.path.relpath(audio, file.parent) for audio in audios[:2])
            what = f"{entry!r} fits" if entry else "fits"
            report(SongboxError(f"{file}: {what} both {one} and {other}; keep one, or give its whole name"))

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
            log.warning("%s: is not in a format of labels that songbox knows", file)
    for fault in unreadable:
        # A table matters only if it may hold labels that are missing.
        if len(chosen) < len(recordings):
            report(fault)
        else:
            log.warning("%s", fault)
    return chosen, used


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


def _fits(file: Path, own: list[Path], shelf: Shelf) -> dict[str | None, list[Path]]:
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
    fits: dict[str | None, list[Path]] = dict(shelf.match(file, sheets).items())
    if own and (len(sheets) < 2 or not any(own[0] in audios for audios in fits.values())):
        return whole if format_by_name(file) is not FORMATS["koumura"] else fits
    if fits and (nameless := sheets.get("")) and nameless.rows:
        raise SongboxError(f"{file}, row {nameless.rows[0][0]}: names no recording; name one on every row")
    if fits and (absent := [entry for entry in sheets if entry not in fits]):
        log.warning("%s: leaving out %d recording(s) that are not here: %s", file, len(absent), some(absent))
    return fits


def _choose(claims: list[Labelled]) -> Labelled:
    """One of several label files, if they agree or if one is the CSV that a person made for songbox."""
    if len(claims) == 1:
        return claims[0]
    order = list(FORMATS.values())
    first, *others = sorted(
        claims, key=lambda c: (c.entry is not None, order.index(format_by_name(c.labels)))
    )
    own_csvs = [claim for claim in claims if claim.entry is None and claim.labels.suffix.lower() == ".csv"]
    by_model = any("confidence" in line.lower() for line in head_lines(first.labels)[:1])
    for fault in _disagreements(first, others):
        if own_csvs != [first] or by_model:
            raise SongboxError(f"{first.audio}: has more than one label file, and {fault}; keep one")
        log.warning("%s: %s; taking %s", first.audio, fault, first.labels.name)
    return first


def _disagreements(first: Labelled, others: list[Labelled]) -> Iterator[str]:
    segments = read_segments(first)
    for other in others:
        try:
            at_s = first_difference(segments, read_segments(other))
        except SongboxError as error:
            yield f"one cannot be read ({error})"
            continue
        if at_s is not None:
            yield f"{first.labels.name} and {other.labels.name} differ from {at_s:.3f} s"
