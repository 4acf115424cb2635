"""What is worth drawing, and under what name, in the report and on the room's page alike."""

import re

from songbox.events import BranchPoint
from songbox.grammar.baseline import common_labels

MIN_PLOTTED_VISITS, MIN_PLOTTED_SYLLABLES = 10, 100


def short(text: str, length: int = 24) -> str:
    """The end of a long text, which in a context is its newest labels."""
    return text if len(text) <= length else "…" + text[1 - length :]


def short_context(name: str, length: int = 24) -> str:
    """Four or more repeats are hard to count by eye, so they are written with their number."""
    repeats = r'(?<!\S)([^\s"]+)(?: \1(?!\S)){3,}'
    return short(
        re.sub(repeats, lambda run: f"{run[1]}\N{MULTIPLICATION SIGN}{len(run[0].split())}", name), length
    )


def common_branches(point: BranchPoint) -> list[str]:
    return common_labels({branch.label: branch.count for branch in point.branches})
