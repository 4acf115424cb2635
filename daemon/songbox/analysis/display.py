"""What is worth drawing, and under what name, in the report and on the room's page alike."""

import re
from collections.abc import Sequence

from songbox.events import BranchPoint
from songbox.grammar.figures import common_labels
from songbox.grammar.tree import join_labels

MIN_PLOTTED_VISITS, MIN_PLOTTED_SYLLABLES = 10, 100


def _short(text: str, length: int) -> str:
    """The end of a long text, which in a context is its newest labels."""
    return text if len(text) <= length else "…" + text[1 - length :]


def short_names(names: Sequence[str], length: int = 24) -> list[str]:
    """Cuts names to this length, or as much longer as keeps different names different."""
    while len({_short(name, length) for name in names}) < len(set(names)):
        length += 1
    return [_short(name, length) for name in names]


def short_contexts(names: Sequence[str], length: int = 24) -> list[str]:
    """Four or more repeats are hard to count by eye, so they are written with their number."""
    repeats = re.compile(r'(?<!\S)([^\s"]+)(?: \1(?!\S)){3,}')

    def counted(run: re.Match[str]) -> str:
        return f"{run[1]}\N{MULTIPLICATION SIGN}{len(run[0].split())}"

    return short_names([repeats.sub(counted, name) for name in names], length)


def are_letters(labels: Sequence[str]) -> bool:
    return all(len(label) == 1 for label in labels)


def chunk_name(chunk: Sequence[str], labels: Sequence[str]) -> str:
    """Gives `abc` where every label is one letter, as the field writes it."""
    return "".join(chunk) if are_letters(labels) else join_labels(chunk)


def common_branches(point: BranchPoint) -> list[str]:
    return common_labels({branch.label: branch.count for branch in point.branches})
