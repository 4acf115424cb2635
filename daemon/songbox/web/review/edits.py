"""What each edit does to the marks."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Literal, NamedTuple

import msgspec

from songbox.errors import SongboxError
from songbox.web.review.likeness import Likeness
from songbox.web.review.marks import NO_CLASS, NOISE, Change, Mark, Marks, as_sung, is_class
from songbox.web.review.sound import Recording, loudest_sound, quietest_moment, recording_at

MAX_LABEL_LENGTH = 100
SHORTEST_S = 0.001
MAX_JOINED_GAP_S = 0.1  # most gaps between whole syllables are shorter still
_DECIMALS = 6


class Bird(NamedTuple):
    """What an edit may look at."""

    marks: Marks
    recordings: Sequence[Recording]
    likeness: Likeness


class Step(NamedTuple):
    summary: str
    changes: list[Change]
    whole_class: bool = False
    """Whether it was asked of a class, and not of chosen syllables."""


class _Edit(msgspec.Struct, tag=str.lower, forbid_unknown_fields=True):
    pass


class Relabel(_Edit):
    """Confirms the syllables instead, if all have this label already."""

    ids: list[int]
    label: str

    def plan(self, bird: Bird) -> Step:
        label = _meant(self.label, bird)
        chosen = (bird.marks[id] for id in set(self.ids))
        if not (changes := [_relabelled(mark, label) for mark in chosen if mark.label != label]):
            return Confirm(self.ids).plan(bird)
        verb = "Relabelled" if is_class(label) else "Marked"
        return Step(f"{verb} {_counted(changes)} as {_name(label)}", changes)


class Confirm(_Edit):
    ids: list[int]

    def plan(self, bird: Bird) -> Step:
        chosen = (bird.marks[id] for id in set(self.ids))
        changes = [Change(mark, mark._replace(confirmed=True)) for mark in chosen if is_class(mark.label)]
        return Step(f"Confirmed {_counted(changes)}", changes)


class Accept(_Edit):
    """Gives each syllable the label of the class that it sounds like, if there is one."""

    ids: list[int]

    def plan(self, bird: Bird) -> Step:
        hints = bird.likeness.hints([bird.marks[id] for id in set(self.ids)])
        changes = [_relabelled(mark, like) for mark, like in hints.items() if like]
        return Step(f"Relabelled {_counted(changes)} as hinted", changes)


class Rename(_Edit):
    """Merges, if the new name is taken."""

    old: str
    label: str

    def plan(self, bird: Bird) -> Step:
        label = _meant(self.label, bird)
        merging = label in bird.marks.by_label or not is_class(label)
        wording = "Merged {} into {}" if merging else "Renamed {} to {}"
        changes = [
            Change(mark, mark._replace(label=label, confirmed=mark.confirmed and is_class(label)))
            for mark in bird.marks.of_class(self.old)
        ]
        return Step(wording.format(_name(self.old), _name(label)), changes, whole_class=True)


class Move(_Edit):
    id: int
    edge: Literal["onset_s", "offset_s"]
    time_s: float

    def plan(self, bird: Bird) -> Step:
        mark = _in_file(bird.marks[self.id])
        time_s = _within(bird.recordings[mark.recording], self.time_s)
        moved = mark._replace(onset_s=time_s) if self.edge == "onset_s" else mark._replace(offset_s=time_s)
        moved = mark if moved == mark else moved._replace(confidence=None)
        summary = f"Moved the {self.edge.removesuffix('_s')} of {mark.label} to {time_s:.3f} s"
        return Step(summary, [Change(mark, _long_enough(moved))])


class Add(_Edit):
    recording: int
    onset_s: float
    offset_s: float
    label: str
    find: bool = False
    """Take only the loudest sound between the two times."""

    def plan(self, bird: Bird) -> Step:
        recording = recording_at(bird.recordings, self.recording)
        onset_s, offset_s = _within(recording, self.onset_s), _within(recording, self.offset_s)
        if self.find:
            onset_s, offset_s = (_within(recording, t) for t in loudest_sound(recording, onset_s, offset_s))
        mark = Mark(bird.marks.new_id(), self.recording, onset_s, offset_s, _meant(self.label, bird), None)
        return Step(f"Added a syllable at {onset_s:.3f} s", [Change(None, _long_enough(mark))])


class Split(_Edit):
    id: int

    def plan(self, bird: Bird) -> Step:
        mark = _in_file(bird.marks[self.id])
        recording = bird.recordings[mark.recording]
        end_s, start_s = (
            _within(recording, t) for t in quietest_moment(recording, mark.onset_s, mark.offset_s)
        )
        piece = mark._replace(confidence=None, confirmed=False)
        first = _long_enough(piece._replace(offset_s=end_s))
        second = _long_enough(piece._replace(id=bird.marks.new_id(), onset_s=start_s))
        return Step(f"Split {mark.label} at {end_s:.3f} s", [Change(mark, first), Change(None, second)])


class Join(_Edit):
    ids: list[int]

    def plan(self, bird: Bird) -> Step:
        chosen = as_sung(_in_file(bird.marks[id]) for id in set(self.ids))
        if len(chosen) < 2 or chosen[0].recording != chosen[-1].recording:
            raise SongboxError("To join syllables, select neighbours in one song.")
        first, *rest = chosen
        song = bird.marks.of_recording(first.recording)
        spanned = [mark for mark in song[song.index(first) : song.index(rest[-1]) + 1] if mark.label != NOISE]
        gap_s = max(later.onset_s - earlier.offset_s for earlier, later in pairwise(spanned))
        if round(gap_s, _DECIMALS) > MAX_JOINED_GAP_S:
            raise SongboxError(
                f"These syllables are {gap_s * 1000:,.0f} ms apart, and parts of one syllable are "
                f"at most {MAX_JOINED_GAP_S * 1000:g} ms apart."
            )
        joined = Change(first, first._replace(offset_s=rest[-1].offset_s, confidence=None, confirmed=False))
        return Step(f"Joined {len(chosen)} syllables", [joined, *(Change(mark, None) for mark in rest)])


class Undo(_Edit):
    pass


class Redo(_Edit):
    pass


Edit = Relabel | Confirm | Accept | Rename | Move | Add | Split | Join | Undo | Redo


def _counted(changes: list[Change]) -> str:
    return f"{len(changes):,} syllable{'s' * (len(changes) != 1)}"


def _name(label: str) -> str:
    return "noise" if label == NOISE else label


def _relabelled(mark: Mark, label: str) -> Change:
    return Change(mark, mark._replace(label=label, confidence=None, confirmed=False))


def _meant(label: str, bird: Bird) -> str:
    """The words Noise and Unsure start no class, though a lab's files may have one of that name."""
    if label != label.strip() or not label.isprintable() or len(label) > MAX_LABEL_LENGTH:
        raise SongboxError(
            f"A label is up to {MAX_LABEL_LENGTH} printable characters, with no space around them."
        )
    return label if label in bird.marks.by_label else NO_CLASS.get(label.lower(), label)


def _in_file(mark: Mark) -> Mark:
    if mark.label == NOISE:
        raise SongboxError("This sound is marked as noise. Give it a label first.")
    return mark


def _within(recording: Recording, time_s: float) -> float:
    return round(min(max(time_s, 0.0), recording.duration_s), _DECIMALS)


def _long_enough(mark: Mark) -> Mark:
    if mark.offset_s - mark.onset_s < SHORTEST_S:
        raise SongboxError(f"A syllable must last at least {SHORTEST_S * 1000:g} ms.")
    return mark
