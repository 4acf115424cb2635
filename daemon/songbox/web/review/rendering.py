"""What a label file would hold after some changes. Nothing here touches the file itself."""

import itertools
from collections import defaultdict
from collections.abc import Sequence

from songbox.errors import SongboxError
from songbox.recordings.formats.rows import overlaps
from songbox.recordings.segments import render_segments
from songbox.web.review.confirmations import Confirmations
from songbox.web.review.marks import NOISE, Change, Mark, Marks
from songbox.web.review.sound import Recording


def render(recordings: Sequence[Recording], marks: Marks, changes: Sequence[Change]) -> bytes | None:
    """The changes are all in one file, and `marks` are as that has them now. None if it stays as it is."""
    if all(change.only_confirms for change in changes):
        return None
    songs = {}
    for index, kept in _edited(marks, changes).items():
        segments = sorted(mark.segment for mark in kept)
        if any(itertools.starmap(overlaps, itertools.pairwise(segments))):
            raise SongboxError(f"Two syllables of {recordings[index].name} would overlap.")
        songs[recordings[index].source] = segments
    # Every other edit drops the confidences of the marks that it leaves.
    renaming = any(after and after.confidence is not None for _, after in changes)
    return render_segments(songs, keep=True, renaming=renaming)


def confirmed(recordings: Sequence[Recording], marks: Marks, changes: Sequence[Change]) -> Confirmations:
    """Of the recordings whose confirmations the changes touch."""
    touching = [change for change in changes if any(mark and mark.confirmed for mark in change)]
    return {
        recordings[index].source.entry or "": sorted(mark.segment for mark in kept if mark.confirmed)
        for index, kept in _edited(marks, touching).items()
    }


def _edited(marks: Marks, changes: Sequence[Change]) -> dict[int, list[Mark]]:
    """For each recording that changes, the marks that its file is to have."""
    edited: defaultdict[int, dict[int, Mark | None]] = defaultdict(dict)
    for change in changes:
        edited[change.mark.recording][change.mark.id] = change.after
    return {
        index: [mark for mark in (marks.by_recording[index] | own).values() if mark and mark.label != NOISE]
        for index, own in edited.items()
    }
