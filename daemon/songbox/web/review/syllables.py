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


class Annotation(NamedTuple):
    """A syllable under review. It keeps its id through every edit."""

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


class Change(NamedTuple):
    before: Annotation | None
    after: Annotation | None

    @property
    def syllable(self) -> Annotation:
        return next(filter(None, self))


def is_class(label: str) -> bool:
    return label not in (NOISE, UNKNOWN)


def in_time_order(syllables: Iterable[Annotation]) -> list[Annotation]:
    return sorted(syllables, key=lambda each: (each.recording, each.onset_s))


class SyllableIndex:
    def __init__(self) -> None:
        self.by_id: dict[int, Annotation] = {}
        self.by_label: dict[str, dict[int, Annotation]] = {}
        self.by_recording: defaultdict[int, dict[int, Annotation]] = defaultdict(dict)
        self.new_id = count().__next__

    def __getitem__(self, id: int) -> Annotation:
        if id not in self.by_id:
            raise SongboxError("That syllable is no longer there.")
        return self.by_id[id]

    def of_ids(self, ids: list[int]) -> list[Annotation]:
        return [self[id] for id in set(ids)]

    def of_class(self, label: str) -> list[Annotation]:
        return list(self.by_label.get(label, {}).values())

    def of_recording(self, recording: int) -> list[Annotation]:
        return in_time_order(self.by_recording[recording].values())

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
