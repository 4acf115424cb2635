"""The statistics of a window of song, from its counts."""

import math
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from songbox.events import Branch, BranchPoint, Figures, Repeats
from songbox.song import UNKNOWN

if TYPE_CHECKING:
    from songbox.grammar.baseline import Baseline
    from songbox.grammar.counts import Counts

MIN_BRANCH_SHARE, MIN_BRANCH_COUNT = 0.05, 3
Z_95 = 1.959964


def figures(tally: "Counts", seconds: float | None = None, baseline: "Baseline | None" = None) -> Figures:
    """`seconds` is the time of listening. With a baseline, the counts must be under the baseline's tree."""
    # They are sorted, so that the sums do not depend on the order in which the counts were added up.
    following = {name: dict(sorted(counts.items())) for name, counts in sorted(tally.following.items())}
    syllables = sum(sum(counts.values()) for counts in following.values())
    entropy, surprise, divergence = mean_entropy_bits(following.values()), None, None
    if baseline and entropy is not None:
        surprise = sum(baseline.surprise_bits(name, counts) for name, counts in following.items()) / syllables
        divergence = max(0.0, surprise - entropy)
    usual = baseline.branches if baseline else {}
    points = [
        branch_point(name, dict.fromkeys(usual.get(name, ()), 0) | counts)
        for name, counts in following.items()
        if name in usual or is_branch(name, counts)
    ]
    return Figures(
        bouts=tally.bouts,
        syllables=syllables,
        bouts_per_hour=tally.bouts * 3600 / seconds if seconds else None,
        syllables_per_hour=syllables * 3600 / seconds if seconds else None,
        entropy_bits=entropy,
        surprise_bits=surprise,
        divergence_bits=divergence,
        branch_points=sorted(points, key=lambda point: -point.visits),
        repeats=[
            Repeats(label, _mean(lengths), dict(sorted(lengths.items())))
            for label, lengths in sorted(tally.runs.items())
        ],
    )


def common_labels(counts: Mapping[str, int]) -> list[str]:
    least = max(MIN_BRANCH_COUNT, MIN_BRANCH_SHARE * sum(counts.values()))
    return sorted(label for label, count in counts.items() if count >= least)


def is_branch(name: str, counts: Mapping[str, int]) -> bool:
    return name != UNKNOWN and len(common_labels(counts)) > 1


def branch_point(name: str, counts: Mapping[str, int]) -> BranchPoint:
    visits = sum(counts.values())
    branches = [
        Branch(label, count, count / visits, *interval(count, visits))
        for label, count in sorted(counts.items(), key=lambda item: (-item[1], item[0]))
    ]
    return BranchPoint(name, visits, entropy_bits(branch.count for branch in branches), branches)


def interval(count: float, visits: float) -> tuple[float, float]:
    """Wilson's 95% interval, which holds its coverage near 0 and 1."""
    centre = count + Z_95**2 / 2
    reach = Z_95 * math.sqrt(count * (visits - count) / visits + Z_95**2 / 4)
    low, high = ((centre + side * reach) / (visits + Z_95**2) for side in (-1, 1))
    return low if count else 0.0, high if count < visits else 1.0


def entropy_bits(counts: Iterable[int]) -> float:
    seen = [count for count in counts if count]
    total = sum(seen)
    return sum(count * math.log2(total / count) for count in seen) / total


def mean_entropy_bits(groups: Iterable[dict[str, int]]) -> float | None:
    """The entropy of a label given its group, or None with nothing counted."""
    sized = [(sum(group.values()), group.values()) for group in groups if group]
    total = sum(size for size, _ in sized)
    return sum(size * entropy_bits(counts) for size, counts in sized) / total if total else None


def _mean(lengths: Mapping[int, int]) -> float:
    return sum(length * count for length, count in lengths.items()) / sum(lengths.values())
