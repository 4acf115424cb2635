"""The edits that the page can request, and the changes that each makes to the syllables."""

from itertools import pairwise
from typing import Literal, NamedTuple

import msgspec

from songbox.errors import SongboxError
from songbox.song import Segment
from songbox.web.review.recording import Recording
from songbox.web.review.similarity import Similarity
from songbox.web.review.syllables import (
    NOISE,
    RESERVED_LABELS,
    ItemChange,
    ReviewItem,
    SyllableIndex,
    in_time_order,
    is_class,
    overlap,
)

MAX_LABEL_LENGTH = 100
MIN_DURATION_S = 0.001
MAX_JOINED_GAP_S = 0.1  # Even most gaps between whole syllables are shorter.
_DECIMALS = 6


class EditContext:
    """The part of a session that an edit may read."""

    def __init__(self) -> None:
        self.recordings: list[Recording] = []
        self.syllables = SyllableIndex()
        self.similarity = Similarity(self.syllables)
        self.picks: dict[int, list[Segment]] = {}
        """In a review of saved song: each recording's picked syllables, as the model labelled them."""

    def is_picked(self, syllable: ReviewItem) -> bool:
        """Whether it was picked, and still has the model's label."""
        picks = self.picks.get(syllable.recording, [])
        return any(pick.label == syllable.label and overlap(pick, syllable.segment) for pick in picks)

    def recording(self, number: int) -> Recording:
        if not 0 <= number < len(self.recordings):
            raise SongboxError(f"There is no recording {number}.")
        return self.recordings[number]


class EditPlan(NamedTuple):
    summary: str
    changes: list[ItemChange]
    is_whole_class: bool = False


class _Edit(msgspec.Struct, tag=str.lower, forbid_unknown_fields=True):
    pass


class Relabel(_Edit):
    """If all the syllables have this label already, they are confirmed instead."""

    ids: list[int]
    label: str

    def plan(self, review: EditContext) -> EditPlan:
        label = _parse_label(self.label, review)
        changes = [_relabel(each, label) for each in review.syllables.of_ids(self.ids) if each.label != label]
        if not changes:
            return Confirm(self.ids).plan(review)
        verb = "Relabelled" if is_class(label) else "Marked"
        return EditPlan(f"{verb} {_count(changes)} as {label or 'noise'}", changes)


class Confirm(_Edit):
    ids: list[int]

    def plan(self, review: EditContext) -> EditPlan:
        chosen = review.syllables.of_ids(self.ids)
        # A picked `?` that nobody can name must be able to leave the list.
        chosen = [each for each in chosen if is_class(each.label) or review.is_picked(each)]
        changes = [ItemChange(each, each._replace(confirmed=True)) for each in chosen]
        return EditPlan(f"Confirmed {_count(changes)}", changes)


class Accept(_Edit):
    """Gives each syllable that has a hint the hinted label."""

    ids: list[int]

    def plan(self, review: EditContext) -> EditPlan:
        hints = review.similarity.hints(review.syllables.of_ids(self.ids))
        changes = [_relabel(syllable, hint) for syllable, hint in hints.items() if hint]
        return EditPlan(f"Relabelled {_count(changes)} as hinted", changes)


class Rename(_Edit):
    """If the new name is in use, the two classes are merged."""

    old: str
    label: str

    def plan(self, review: EditContext) -> EditPlan:
        if review.picks:
            raise SongboxError("The classes of saved song keep the names that the model gives them.")
        is_own_name = self.label.lower() == self.old.lower()  # Even `noise` may become `Noise`.
        label = self.label if is_own_name else _parse_label(self.label, review)
        is_merge = label in review.syllables.by_label or not is_class(label)
        summary = "Merged {} into {}" if is_merge else "Renamed {} to {}"
        changes = [
            ItemChange(each, each._replace(label=label, confirmed=each.confirmed and is_class(label)))
            for each in review.syllables.of_class(self.old)
        ]
        return EditPlan(summary.format(self.old or "noise", label or "noise"), changes, is_whole_class=True)


class Move(_Edit):
    id: int
    edge: Literal["onset_s", "offset_s"]
    time_s: float

    def plan(self, review: EditContext) -> EditPlan:
        old = _require_label(review.syllables[self.id])
        time_s = _clamp(self.time_s, review.recording(old.recording))
        new = old._replace(onset_s=time_s) if self.edge == "onset_s" else old._replace(offset_s=time_s)
        new = old if new == old else new._replace(confidence=None)
        summary = f"Moved the {self.edge.removesuffix('_s')} of {old.label} to {time_s:.3f} s"
        return EditPlan(summary, [ItemChange(old, _require_duration(new))])


class Add(_Edit):
    """With `find`, the syllable is the loudest sound between the two times."""

    recording: int
    onset_s: float
    offset_s: float
    label: str
    find: bool = False

    def plan(self, review: EditContext) -> EditPlan:
        recording = review.recording(self.recording)
        onset_s, offset_s = _clamp(self.onset_s, recording), _clamp(self.offset_s, recording)
        if self.find:
            onset_s, offset_s = (_clamp(t, recording) for t in recording.loudest_sound(onset_s, offset_s))
        label = _parse_label(self.label, review)
        new = ReviewItem(review.syllables.new_id(), self.recording, onset_s, offset_s, label)
        return EditPlan(f"Added a syllable at {onset_s:.3f} s", [ItemChange(None, _require_duration(new))])


class Split(_Edit):
    id: int

    def plan(self, review: EditContext) -> EditPlan:
        old = _require_label(review.syllables[self.id])
        recording = review.recording(old.recording)
        end_s, start_s = (_clamp(t, recording) for t in recording.deepest_dip(*old.span))
        part = old._replace(confidence=None, confirmed=False)
        first = _require_duration(part._replace(offset_s=end_s))
        second = _require_duration(part._replace(id=review.syllables.new_id(), onset_s=start_s))
        return EditPlan(
            f"Split {old.label} at {end_s:.3f} s", [ItemChange(old, first), ItemChange(None, second)]
        )


class Join(_Edit):
    ids: list[int]

    def plan(self, review: EditContext) -> EditPlan:
        chosen = in_time_order(map(_require_label, review.syllables.of_ids(self.ids)))
        if len(chosen) < 2 or chosen[0].recording != chosen[-1].recording:
            raise SongboxError("To join syllables, select neighbours in one song.")
        first, *rest = chosen
        song = review.syllables.of_recording(first.recording)
        spanned = [each for each in song[song.index(first) : song.index(rest[-1]) + 1] if each.label != NOISE]
        gap_s = max(later.onset_s - earlier.offset_s for earlier, later in pairwise(spanned))
        if round(gap_s, _DECIMALS) > MAX_JOINED_GAP_S:
            raise SongboxError(
                f"These syllables are {gap_s * 1000:,.0f} ms apart, and parts of one syllable are "
                f"at most {MAX_JOINED_GAP_S * 1000:g} ms apart."
            )
        joined = ItemChange(
            first, first._replace(offset_s=rest[-1].offset_s, confidence=None, confirmed=False)
        )
        return EditPlan(
            f"Joined {len(chosen)} syllables", [joined, *(ItemChange(each, None) for each in rest)]
        )


class Undo(_Edit):
    pass


class Redo(_Edit):
    pass


Edit = Relabel | Confirm | Accept | Rename | Move | Add | Split | Join | Undo | Redo


def _count(changes: list[ItemChange]) -> str:
    return f"{len(changes):,} syllable{'s' * (len(changes) != 1)}"


def _relabel(syllable: ReviewItem, label: str) -> ItemChange:
    return ItemChange(syllable, syllable._replace(label=label, confidence=None, confirmed=False))


def _parse_label(text: str, review: EditContext) -> str:
    """The words Noise and Unsure start no class, though a lab's files may have a class of that name."""
    if text != text.strip() or not text.isprintable() or len(text) > MAX_LABEL_LENGTH:
        raise SongboxError(
            f"A label is up to {MAX_LABEL_LENGTH} printable characters, with no space around them."
        )
    return text if text in review.syllables.by_label else RESERVED_LABELS.get(text.lower(), text)


def _clamp(time_s: float, recording: Recording) -> float:
    return round(min(max(time_s, 0.0), recording.duration_s), _DECIMALS)


def _require_label(syllable: ReviewItem) -> ReviewItem:
    if syllable.label == NOISE:
        raise SongboxError("This sound is marked as noise. Give it a label first.")
    return syllable


def _require_duration(syllable: ReviewItem) -> ReviewItem:
    if syllable.offset_s - syllable.onset_s < MIN_DURATION_S:
        raise SongboxError(f"A syllable must last at least {MIN_DURATION_S * 1000:g} ms.")
    return syllable
