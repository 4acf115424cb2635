"""An analysis in words and tables, for the terminal and the page alike."""

import time
from collections.abc import Sequence
from typing import NamedTuple

from songbox.analysis.daytime import TimeSplit
from songbox.analysis.whole import Analysis
from songbox.events import Branch
from songbox.grammar.tree import context_name, spell


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]


def clock(unix_s: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(unix_s))


def are_letters(labels: Sequence[str]) -> bool:
    return all(len(label) == 1 for label in labels)


def chunk_name(chunk: Sequence[str], labels: Sequence[str]) -> str:
    """`abc` where every label is one letter, as the field writes it."""
    return "".join(chunk) if are_letters(labels) else spell(chunk)


def headline(analysis: Analysis) -> list[str]:
    extent = f"{analysis.songs:,} songs, {analysis.syllables:,} syllables, {len(analysis.labels)} classes"
    if analysis.start_time is not None and analysis.end_time is not None:
        extent += f", {clock(analysis.start_time)} to {clock(analysis.end_time)}"
    automaton, nodes = analysis.automaton, analysis.suffix_tree.nodes
    chunks = ", ".join(dict.fromkeys(chunk_name(chunk, analysis.labels) for chunk in automaton.chunks))
    lines = [
        extent,
        f"Entropy: {analysis.overall.entropy_bits:.3f} bits per syllable, given its context",
        f"Suffix tree: {len(nodes)} contexts, the longest of {max(len(node.context) for node in nodes)}",
        f"Automaton: {len(automaton.states)} states cover {automaton.coverage:.1%} of the syllables",
        f"Chunks: {chunks or 'none'}",
        "Divergence of the first, middle and last third of a song: "
        + ", ".join(f"{third.divergence_bits:.3f}" for third in analysis.thirds)
        + " bits",
    ]
    if analysis.baseline and analysis.changes is not None:
        lines.append(
            f"Changes after the baseline (to {clock(analysis.baseline.end_time)}): {len(analysis.changes)}"
        )
    return lines


def model_scores(analysis: Analysis) -> list[tuple[str, float]]:
    scores = [(model.name, model.likelihood) for model in analysis.models]
    if network := analysis.history_network:
        scores.append((f"History network, tau {network.tau_s * 1000:.0f} ms", network.likelihood))
    return scores


def tables(analysis: Analysis) -> dict[str, Table]:
    daytimes = analysis.time_of_day.branch_points if analysis.time_of_day else []
    return {
        "models": Table(
            "Held-out likelihood per syllable",
            ["Model", "Likelihood"],
            [[name, f"{likelihood:.4f}"] for name, likelihood in model_scores(analysis)],
        ),
        "branches": Table(
            "Branch points",
            ["After", "Visits", "Entropy (bits)", "Next, with 95% interval"],
            [
                [point.context, f"{point.visits:,}", f"{point.entropy_bits:.2f}", _branches(point.branches)]
                for point in analysis.overall.branch_points
            ],
        ),
        "trials": Table(
            "Branch points after catch and feedback trials",
            ["After", "Trials", "Visits", "Next, with 95% interval"],
            sorted(
                [point.context, f"{after.trials:,} {kind}", f"{point.visits:,}", _branches(point.branches)]
                for kind, after in analysis.trials.items()
                for point in after.figures.branch_points
            ),
        ),
        "runs": Table(
            "Repeats",
            ["Label", "Runs", "Mean length", "Longest"],
            [
                [
                    spell([own.label]),
                    f"{sum(own.lengths.values()):,}",
                    f"{own.mean_length:.2f}",
                    str(max(own.lengths)),
                ]
                for own in analysis.overall.repeats
                if max(own.lengths) > 1
            ],
        ),
        "daytime": Table(
            "Time of day: held-out gain in bits per 100 visits (* significant)",
            ["After", "Best split", "By day", "By time", "By both", "Daily rhythm"],
            [
                [own.context, own.best.name, *map(_gain, (own.by_day, own.by_time, own.by_both, own.rhythm))]
                for own in daytimes
            ],
        ),
        "changes": Table(
            "Changes",
            ["Alarm", "Since", "After", "Next", "Old", "New", "Visits"],
            [
                [
                    clock(c.time),
                    clock(c.since_time),
                    c.context,
                    spell([c.label]),
                    f"{c.old:.2f}",
                    f"{c.new:.2f}",
                    str(c.visits),
                ]
                for c in analysis.changes or []
            ],
        ),
    }


def tree_table(analysis: Analysis) -> Table:
    """Each context stands under its suffix."""
    rows = []
    for node in sorted(analysis.suffix_tree.nodes, key=lambda node: node.context[::-1]):
        likely = sorted(node.probabilities.items(), key=lambda item: -item[1])
        text = ", ".join(f"{spell([label])} {chance:.2f}" for label, chance in likely if chance >= 0.01)
        rows.append([context_name(node.context), f"{node.visits:,}", text])
    return Table("Suffix tree", ["Context", "Visits", "Next"], rows)


def _branches(branches: list[Branch]) -> str:
    return ", ".join(
        f"{spell([branch.label])} {branch.probability:.2f} ({branch.low:.2f}-{branch.high:.2f})"
        for branch in branches
        if branch.probability >= 0.01
    )


def _gain(split: TimeSplit) -> str:
    return f"{100 * split.gain_bits:+.2f}{'*' * split.significant}"
