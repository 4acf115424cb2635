"""The syllables under review, by class and by recording."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import count
from typing import NamedTuple

from songbox.errors import SongboxError
from songbox.song import UNKNOWN, Segment

NOISE = ""
"""The label of a sound that was removed from its file. It is remembered so that it can be restored."""
RESERVED_LABELS = {"noise": NOISE, "unsure": UNKNOWN}


class ReviewItem(NamedTuple):
    """A syllable, or a sound that was marked as noise. It keeps its id through every edit."""

    id: int
    recording: int
    onset_s: float
    offset_s: float
    label: str
    confidence: float | None = None
    """A model gave it. It is dropped when a person edits this syllable."""
    confirmed: bool = False
    """A person has said that the label is right. Relabelling does not count, as it may be a slip."""

    @property
    def segment(self) -> Segment:
        return Segment(self.onset_s, self.offset_s, self.label)

    @property
    def span(self) -> tuple[float, float]:
        return self.onset_s, self.offset_s


class ItemChange(NamedTuple):
    before: ReviewItem | None
    after: ReviewItem | None

    @property
    def syllable(self) -> ReviewItem:
        return next(filter(None, self))


def is_class(label: str) -> bool:
    return label not in (NOISE, UNKNOWN)


def overlap(one: Segment, other: Segment) -> bool:
    """Whether they share over a millisecond. Neighbours may touch, and their times are rounded."""
    return min(one.offset_s, other.offset_s) - max(one.onset_s, other.onset_s) > 0.001


def in_time_order(syllables: Iterable[ReviewItem]) -> list[ReviewItem]:
    return sorted(syllables, key=lambda each: (each.recording, each.onset_s))


class SyllableIndex:
    def __init__(self) -> None:
        self.by_id: dict[int, ReviewItem] = {}
        self.by_label: dict[str, dict[int, ReviewItem]] = {}
        self.by_recording: defaultdict[int, dict[int, ReviewItem]] = defaultdict(dict)
        self.new_id = count().__next__

    def __getitem__(self, id: int) -> ReviewItem:
        if id not in self.by_id:
            raise SongboxError("That syllable is no longer there.")
        return self.by_id[id]

    def of_ids(self, ids: list[int]) -> list[ReviewItem]:
        return [self[id] for id in set(ids)]

    def of_class(self, label: str) -> list[ReviewItem]:
        return list(self.by_label.get(label, {}).values())

    def of_recording(self, recording: int) -> list[ReviewItem]:
        return in_time_order(self.by_recording[recording].values())

    def apply(self, changes: Iterable[ItemChange]) -> None:
        for before, after in changes:
            if before:
                del self.by_id[before.id], self.by_recording[before.recording][before.id]
                del self.by_label[before.label][before.id]
                if not self.by_label[before.label]:
                    del self.by_label[before.label]
            if after:
                self.by_id[after.id] = self.by_recording[after.recording][after.id] = after
                self.by_label.setdefault(after.label, {})[after.id] = after
