"""The syllables under review, by class and by recording."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import count
from typing import NamedTuple

from songbox.errors import SongboxError
from songbox.song import UNKNOWN, Segment

NOISE = ""
"""The label of a mark that is out of its file. It is remembered so that it can be brought back."""
NO_CLASS = {"noise": NOISE, "unsure": UNKNOWN}
"""The labels that name no class, by the page's words for them."""


class Mark(NamedTuple):
    """A labelled stretch of a recording. It keeps its id through every edit."""

    id: int
    recording: int
    onset_s: float
    offset_s: float
    label: str
    confidence: float | None
    """A model's. It is dropped when a person edits this very mark."""
    confirmed: bool = False
    """Whether a person has said that the label is right. Relabelling does not: it may be a slip."""

    @property
    def segment(self) -> Segment:
        return Segment(self.onset_s, self.offset_s, self.label)


class Change(NamedTuple):
    before: Mark | None
    after: Mark | None

    @property
    def mark(self) -> Mark:
        mark = self.after or self.before
        assert mark
        return mark

    @property
    def only_confirms(self) -> bool:
        return bool(self.before and self.after and self.before.segment == self.after.segment)


def is_class(label: str) -> bool:
    return label not in (NOISE, UNKNOWN)


def span(mark: Mark) -> tuple[float, float]:
    return mark.onset_s, mark.offset_s


def as_sung(marks: Iterable[Mark]) -> list[Mark]:
    return sorted(marks, key=lambda mark: (mark.recording, mark.onset_s))


class Marks:
    def __init__(self) -> None:
        self.by_id: dict[int, Mark] = {}
        self.by_label: dict[str, dict[int, Mark]] = {}
        self.by_recording: defaultdict[int, dict[int, Mark]] = defaultdict(dict)
        self.new_id = count().__next__

    def __getitem__(self, id: int) -> Mark:
        if id not in self.by_id:
            raise SongboxError("That syllable is no longer there.")
        return self.by_id[id]

    def of_class(self, label: str) -> list[Mark]:
        return list(self.by_label.get(label, {}).values())

    def of_recording(self, recording: int) -> list[Mark]:
        return as_sung(self.by_recording[recording].values())

    def apply(self, changes: Iterable[Change]) -> None:
        for before, after in changes:
            if before:
                del self.by_id[before.id], self.by_recording[before.recording][before.id]
                del self.by_label[before.label][before.id]
                if not self.by_label[before.label]:
                    del self.by_label[before.label]
            if after:
                self.by_id[after.id] = self.by_recording[after.recording][after.id] = after
                self.by_label.setdefault(after.label, {})[after.id] = after
