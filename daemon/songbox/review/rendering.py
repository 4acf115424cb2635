"""What a label file would hold after some changes. Nothing here touches the file itself."""

import itertools
from collections import defaultdict
from collections.abc import Sequence

from songbox.errors import SongboxError
from songbox.recordings.formats.rows import overlaps
from songbox.recordings.segments import render_segments
from songbox.review.marks import NOISE, Change, Mark, Marks
from songbox.review.sound import Recording
from songbox.song import Segment


def render(recordings: Sequence[Recording], marks: Marks, changes: Sequence[Change]) -> bytes:
    """The changes are all in one file, and `marks` are as that has them now."""
    edited: defaultdict[int, dict[int, Mark | None]] = defaultdict(dict)
    for change in changes:
        edited[change.mark.recording][change.mark.id] = change.after
    songs = {}
    for index, own in edited.items():
        kept = (mark for mark in (marks.by_recording[index] | own).values() if mark and mark.label != NOISE)
        segments = sorted(Segment(mark.onset_s, mark.offset_s, mark.label) for mark in kept)
        if any(itertools.starmap(overlaps, itertools.pairwise(segments))):
            raise SongboxError(f"Two syllables of {recordings[index].name} would overlap.")
        songs[recordings[index].source] = segments
    # Every other edit drops the confidences of the marks that it leaves.
    renaming = any(after and after.confidence is not None for _, after in changes)
    return render_segments(songs, keep=True, renaming=renaming)
