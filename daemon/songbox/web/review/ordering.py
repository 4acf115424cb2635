"""In which order the gallery shows syllables."""

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from songbox.web.review.likeness import Likeness
from songbox.web.review.marks import Mark, Marks, as_sung, is_class

Order = Literal["doubtful", "odd", "short", "long", "sung"]

MOST_DOUBTFUL = 500
_SURE = 0.95  # a model gives most syllables more, the odd ones too


def of_class(marks: Marks, likeness: Likeness, label: str, order: Order) -> list[Mark]:
    members = marks.of_class(label)
    if order == "sung":
        return as_sung(members)
    if order in ("short", "long"):
        return sorted(members, key=lambda mark: mark.offset_s - mark.onset_s, reverse=order == "long")
    keys: list[NDArray[Any]] = [np.array([mark.confirmed for mark in members], bool)]
    if order == "doubtful":
        keys.append(_confidences(members))
    return _sorted(members, [*keys, -likeness.judge(label, members).oddness])


def most_doubtful(marks: Marks, likeness: Likeness) -> list[Mark]:
    """Of all classes, without the confirmed."""
    members: list[Mark] = []
    oddness = [np.empty(0, np.float32)]
    for label in filter(is_class, marks.by_label):
        own = [mark for mark in marks.of_class(label) if not mark.confirmed]
        members += own
        oddness.append(likeness.judge(label, own).oddness)
    return _sorted(members, [_confidences(members), -np.concatenate(oddness)])[:MOST_DOUBTFUL]


def _confidences(members: list[Mark]) -> NDArray[Any]:
    """Equal from _SURE up, so that sound decides there."""
    return np.minimum([_SURE if mark.confidence is None else mark.confidence for mark in members], _SURE)


def _sorted(members: list[Mark], keys: list[NDArray[Any]]) -> list[Mark]:
    """The first key counts most."""
    return [members[place] for place in np.lexsort(keys[::-1]).tolist()]
