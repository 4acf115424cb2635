"""The probabilistic suffix tree: which past matters, and what it predicts."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, lru_cache

from msgspec import Struct

from songbox.song import UNKNOWN

START = ""
"""Stands before a song's first syllable. No label is empty."""

Context = tuple[str, ...]
"""The latest labels, oldest first."""


class Node(Struct, frozen=True):
    """What follows a context. Each label that is not listed has the probability `SuffixTree.floor`."""

    context: Context
    visits: int
    probabilities: dict[str, float]


class SuffixTree(Struct, frozen=True, dict=True):
    """Holds every suffix of each of its contexts. The empty tree counts song as a first-order model does."""

    labels: list[str] = []
    nodes: list[Node] = []
    floor: float = 0.0

    @cached_property
    def _nodes(self) -> dict[Context, Node]:
        return {node.context: node for node in self.nodes}

    @cached_property
    def _suffixes(self) -> set[Context]:
        return {node.context[1:] for node in self.nodes}

    def walk(self, labels: Sequence[str], masked: Sequence[int] = ()) -> Iterator[tuple[int, Context]]:
        """The place of each recognised syllable of a song, and the longest context before it.

        The last label is always a context, in the tree or not. After a `?` the context is empty.

        Playbacks hide the same syllables time and again. So a context that starts just after one of the
        `masked` places is empty too if the tree has a longer one: the visit may belong there.
        """
        past, nodes, oldest = (START, *labels), self._nodes, 0
        for place, label in enumerate(labels):
            if label == UNKNOWN:
                oldest = place + 2
                continue
            first = max(place, oldest)
            while first > oldest and past[first - 1 : place + 1] in nodes:
                first -= 1
            context = past[first : place + 1]
            is_in_doubt = masked and first == oldest and first - 2 in masked and context in self._suffixes
            yield place, () if is_in_doubt else context

    def probability(self, past: Context, label: str) -> float:
        """The chance of a label, from the longest suffix of `past` that the tree holds."""
        for first in range(len(past) + 1):
            if node := self._nodes.get(past[first:]):
                return node.probabilities.get(label, self.floor)
        return self.floor


@lru_cache(maxsize=65_536)
def context_name(context: Context) -> str:
    """`^ i i` is a song that opens with two i, and `?` is an unknown past. No two contexts share a name."""
    return join_labels(context) or UNKNOWN


@lru_cache(maxsize=65_536)
def last_label(name: str) -> str | None:
    """The label that a named context ends with, if it has one."""
    word: str = re.findall(r'"(?:[^"\\]|\\.)*"|\S+', name)[-1]
    if word in ("^", UNKNOWN):
        return None
    return str(json.loads(word)) if word.startswith('"') else word


def join_labels(labels: Iterable[str]) -> str:
    """Labels with spaces between. One that could be misread there is put in quotes."""
    return " ".join(
        json.dumps(label, ensure_ascii=False) if re.search(r'[\s"]|^[*^]$', label) else label or "^"
        for label in labels
    )
