"""Settle the small slips that hand-made labels have, so that one of them does not cost a whole file."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from operator import attrgetter, itemgetter
from pathlib import Path

from songbox.errors import SongboxError
from songbox.recordings.formats.rows import END_SLACK_S, ROUNDING_US, TIME_DECIMALS, Row, in_order, overlaps
from songbox.recordings.notices import warn_once
from songbox.song import Segment

MAX_SLIP_S = 0.020
_LIMIT_S = MAX_SLIP_S + ROUNDING_US * 1e-6
_OVERLAP = "overlap(s) split in the middle"
_POINT = "point label(s) left out"
_REPEAT = "repeated row(s) read once"
_OUTSIDE = "segment(s) cut off at the recording's edge"

Slip = tuple[int, str]
"""A row, and what was done about it."""


def settled(path: Path, rows: Sequence[Row], duration_s: float | None = None) -> tuple[list[Row], list[Slip]]:
    """One recording's rows in time order, checked, and the slips that were settled in them."""
    kept, slips = _settle(rows, duration_s)
    if slips and not kept:  # the recording would pass for silence
        row, point = rows[0]
        raise SongboxError(
            f"{path}, row {row}: the offset {point.offset_s} s is not after the onset, and every row is such "
            "a point; songbox needs regions"
        )
    in_order(path, kept, duration_s)
    return kept, slips


def describe(slips: Iterable[Slip], with_rows: bool = True) -> str:
    rows = defaultdict(list)
    for row, kind in slips:
        rows[kind].append(row)
    return "; ".join(
        f"{len(own)} {kind}" + (f" ({'from ' * (len(own) > 1)}row {min(own)})" if with_rows else "")
        for kind, own in rows.items()
    )


def warn_of(path: Path, slips: Sequence[Slip]) -> None:
    if slips:
        warn_once(f"{path}: settled {len(slips)} slip(s): {describe(slips)}")


def is_point(segment: Segment) -> bool:
    return segment.onset_s == segment.offset_s


def forebears(
    old: Iterable[Segment], new: Sequence[Segment], ticks_per_s: float = 1e6
) -> dict[Segment, Segment]:
    """The segment in the file that each new one was edited from: once settled, they share a boundary.

    A tick is the smallest time that the file can hold.
    """
    written, found = list(old), dict[Segment, Segment]()
    unclaimed = {segment: written[place] for place, segment in _settle(enumerate(written))[0]}
    errors = sorted(range(-ROUNDING_US, ROUNDING_US + 1), key=abs)
    for boundary in (attrgetter("onset_s"), attrgetter("offset_s")):
        at = {round(ticks_per_s * boundary(segment)): segment for segment in unclaimed}
        for segment in [segment for segment in new if segment not in found]:
            for error in errors:
                if was := at.pop(round(ticks_per_s * boundary(segment)) + error, None):
                    found[segment] = unclaimed.pop(was)
                    break
    return found


def _settle(rows: Iterable[Row], duration_s: float | None = None) -> tuple[list[Row], list[Slip]]:
    """Larger faults stay as they are, for `in_order` to name."""
    end_s = math.inf if duration_s is None else duration_s
    kept, slips = list[Row](), list[Slip]()
    previous = None
    for item in sorted(rows, key=itemgetter(1)):
        row, segment = item
        onset_s, offset_s, _ = written = segment
        if onset_s == offset_s or written == previous:
            slips.append((row, _POINT if is_point(segment) else _REPEAT))
            continue
        if -_LIMIT_S <= onset_s < 0 < offset_s:
            segment = segment._replace(onset_s=0.0)
        if END_SLACK_S < offset_s - end_s <= _LIMIT_S and onset_s < end_s:
            segment = segment._replace(offset_s=end_s)
        if segment is not written:
            slips.append((row, _OUTSIDE))
        if previous and overlaps(previous, written) and _is_slight(previous, written):
            middle_s = round((onset_s + previous.offset_s) / 2, TIME_DECIMALS)
            kept[-1] = kept[-1][0], kept[-1][1]._replace(offset_s=middle_s)
            segment = segment._replace(onset_s=middle_s)
            slips.append((row, _OVERLAP))
        kept.append(item if segment is written else (row, segment))
        previous = written
    return kept, slips


def _is_slight(earlier: Segment, later: Segment) -> bool:
    """A segment within another is a second opinion, however short it is."""
    within = earlier.onset_s == later.onset_s or later.offset_s <= earlier.offset_s
    return not within and earlier.offset_s - later.onset_s <= _LIMIT_S
