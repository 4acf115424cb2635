"""The statistics of a window of song, from its tally."""

import math
from collections.abc import Iterable, Mapping

from songbox.events import Branch, BranchPoint, Figures, Repeats
from songbox.grammar.baseline import Baseline, is_branch
from songbox.grammar.tally import Tally

Z_95 = 1.959964


def figures(tally: Tally, seconds: float | None = None, baseline: Baseline | None = None) -> Figures:
    """`seconds` is the time heard. With a baseline, the tally must be under the baseline's tree."""
    # Sorted, so that the sums do not depend on the order in which the tally was added up.
    following = {name: dict(sorted(counts.items())) for name, counts in sorted(tally.following.items())}
    visits = {name: sum(counts.values()) for name, counts in following.items()}
    syllables = sum(visits.values())
    entropy = surprise = divergence = None
    if syllables:
        entropy = sum(visits[name] * entropy_bits(following[name].values()) for name in visits) / syllables
        if baseline:
            surprise = sum(baseline.surprise_bits(name, following[name]) for name in visits) / syllables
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


def _mean(lengths: Mapping[int, int]) -> float:
    return sum(length * count for length, count in lengths.items()) / sum(lengths.values())
