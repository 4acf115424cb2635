"""Correct the small slips in labels made by hand, so that one of them does not cost a whole file."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from operator import attrgetter, itemgetter
from pathlib import Path

from songbox.errors import SongboxError
from songbox.recordings.formats.rows import (
    END_SLACK_S,
    ROUNDING_US,
    TIME_DECIMALS,
    Row,
    check_times,
    overlaps,
)
from songbox.recordings.notices import warn_once
from songbox.song import Segment

_MAX_SLIP_S = 0.020 + ROUNDING_US * 1e-6
_OVERLAP = "overlap(s) split in the middle"
_POINT = "point label(s) left out"
_REPEAT = "repeated row(s) read once"
_OUTSIDE = "segment(s) cut off at the recording's edge"

Slip = tuple[int, str]
"""A row's number, and how the row was corrected."""


def correct(path: Path, rows: Sequence[Row], duration_s: float | None = None) -> tuple[list[Row], list[Slip]]:
    """Sort, correct and check one recording's rows. Return them with the slips that they had."""
    kept, slips = _correct(rows, duration_s)
    if slips and not kept:  # The recording would pass for silence.
        row, point = rows[0]
        raise SongboxError(
            f"{path}, row {row}: the offset {point.offset_s} s is not after the onset, and every row is such "
            "a point; songbox needs regions"
        )
    check_times(path, kept, duration_s)
    return kept, slips


def describe_slips(slips: Iterable[Slip], with_rows: bool = True) -> str:
    rows = defaultdict(list)
    for row, kind in slips:
        rows[kind].append(row)
    return "; ".join(
        f"{len(own)} {kind}" + (f" ({'from ' * (len(own) > 1)}row {min(own)})" if with_rows else "")
        for kind, own in rows.items()
    )


def warn_of(path: Path, slips: Sequence[Slip]) -> None:
    if slips:
        warn_once(f"{path}: corrected {len(slips)} slip(s): {describe_slips(slips)}")


def is_point(segment: Segment) -> bool:
    return segment.onset_s == segment.offset_s


def find_originals(
    old: Iterable[Segment], new: Sequence[Segment], ticks_per_s: float = 1e6
) -> dict[Segment, Segment]:
    """Map each new segment to the old one that it was edited from, with which it shares a boundary.

    The old segments are compared as they are once corrected. A tick is the smallest time in the file.
    """
    written, found = list(old), dict[Segment, Segment]()
    unmatched = {segment: written[place] for place, segment in _correct(enumerate(written))[0]}
    errors = sorted(range(-ROUNDING_US, ROUNDING_US + 1), key=abs)
    for boundary in (attrgetter("onset_s"), attrgetter("offset_s")):
        by_tick = {round(ticks_per_s * boundary(segment)): segment for segment in unmatched}
        for segment in [segment for segment in new if segment not in found]:
            for error in errors:
                if original := by_tick.pop(round(ticks_per_s * boundary(segment)) + error, None):
                    found[segment] = unmatched.pop(original)
                    break
    return found


def _correct(rows: Iterable[Row], duration_s: float | None = None) -> tuple[list[Row], list[Slip]]:
    """Correct what is slight. Larger faults stay as they are, and `check_times` reports them."""
    end_s = math.inf if duration_s is None else duration_s
    kept, slips = list[Row](), list[Slip]()
    previous = None
    for item in sorted(rows, key=itemgetter(1)):
        row, segment = item
        onset_s, offset_s, _ = written = segment
        if onset_s == offset_s or written == previous:
            slips.append((row, _POINT if is_point(segment) else _REPEAT))
            continue
        if -_MAX_SLIP_S <= onset_s < 0 < offset_s:
            segment = segment._replace(onset_s=0.0)
        if END_SLACK_S < offset_s - end_s <= _MAX_SLIP_S and onset_s < end_s:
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
    """A segment within another is never a slip, however short it is, because it gives a second label."""
    within = earlier.onset_s == later.onset_s or later.offset_s <= earlier.offset_s
    return not within and earlier.offset_s - later.onset_s <= _MAX_SLIP_S
