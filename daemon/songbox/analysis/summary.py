"""An analysis in words and tables, for the terminal and the page alike."""

from songbox.analysis.daytime import BranchOverTime
from songbox.analysis.display import chunk_name
from songbox.analysis.grammar import Analysis
from songbox.analysis.tables import TextTable
from songbox.events import BranchPoint, Repeats
from songbox.grammar.change import GrammarChange
from songbox.grammar.tree import context_name, join_labels
from songbox.support.times import format_time


def headline(analysis: Analysis) -> list[str]:
    extent = f"{analysis.songs:,} songs, {analysis.syllables:,} syllables, {len(analysis.labels)} classes"
    if analysis.start_time is not None and analysis.end_time is not None:
        extent += f", {format_time(analysis.start_time)} to {format_time(analysis.end_time)}"
    automaton, nodes = analysis.automaton, analysis.suffix_tree.nodes
    chunks = ", ".join(dict.fromkeys(chunk_name(chunk, analysis.labels) for chunk in automaton.chunks))
    thirds = ", ".join(f"{third.divergence_bits:.3f}" for third in analysis.thirds)
    lines = [
        extent,
        f"Entropy: {analysis.overall.entropy_bits:.3f} bits per syllable, given its context",
        f"Suffix tree: {len(nodes)} contexts, the longest of {max(len(node.context) for node in nodes)}",
        f"Automaton: {len(automaton.states)} states cover {automaton.coverage:.1%} of the syllables",
        f"Chunks: {chunks or 'none'}",
        f"Divergence of the first, middle and last third of a song: {thirds} bits",
    ]
    if trials := ", ".join(f"{after.trials:,} {kind}" for kind, after in analysis.trials.items()):
        lines.append(f"Trials: {trials}; they are compared at the branch points that follow them, if any")
    if analysis.baseline and analysis.changes is not None:
        end = format_time(analysis.baseline.end_time)
        lines.append(f"Changes after the baseline (to {end}): {len(analysis.changes)}")
    return lines


def model_scores(analysis: Analysis) -> list[tuple[str, float]]:
    scores = [(model.name, model.likelihood) for model in analysis.models]
    if network := analysis.history_network:
        scores.append((f"History network, tau {network.tau_s * 1000:.0f} ms", network.likelihood))
    return scores


def tables(analysis: Analysis) -> dict[str, TextTable]:
    overall, next_labels = analysis.overall, "Next, with 95% interval"
    over_time = analysis.time_of_day.branch_points if analysis.time_of_day else []
    return {
        "models": TextTable(
            "Held-out likelihood per syllable",
            ["Model", "Likelihood"],
            [[name, f"{likelihood:.4f}"] for name, likelihood in model_scores(analysis)],
        ),
        "branches": TextTable(
            "Branch points",
            ["After", "Visits", "Entropy (bits)", next_labels],
            [[p.context, f"{p.visits:,}", f"{p.entropy_bits:.2f}", _next(p)] for p in overall.branch_points],
        ),
        "trials": TextTable(
            "Branch points after catch and feedback trials",
            ["After", "Trials", "Visits", next_labels],
            sorted(
                [point.context, f"{after.trials:,} {kind}", f"{point.visits:,}", _next(point)]
                for kind, after in analysis.trials.items()
                for point in after.figures.branch_points
            ),
        ),
        "runs": TextTable(
            "Repeats",
            ["Label", "Runs", "Mean length", "Longest"],
            [_repeats_row(own) for own in overall.repeats if max(own.lengths) > 1],
        ),
        "daytime": TextTable(
            "Time of day: held-out gain in bits per 100 visits (* significant)",
            ["After", "Best split", "By day", "By time", "By both", "Daily rhythm"],
            [_daytime_row(own) for own in over_time],
        ),
        "changes": TextTable(
            "Changes",
            ["Alarm", "Since", "After", "Next", "Old", "New", "Visits"],
            [_change_row(change) for change in analysis.changes or []],
        ),
    }


def tree_table(analysis: Analysis) -> TextTable:
    """Each context stands under its suffix."""
    rows = []
    for node in sorted(analysis.suffix_tree.nodes, key=lambda node: node.context[::-1]):
        likely = sorted(node.probabilities.items(), key=lambda item: -item[1])
        text = ", ".join(f"{join_labels([label])} {chance:.2f}" for label, chance in likely if chance >= 0.01)
        rows.append([context_name(node.context), f"{node.visits:,}", text])
    return TextTable("Suffix tree", ["Context", "Visits", "Next"], rows)


def _next(point: BranchPoint) -> str:
    rows = (branch for branch in point.branches if branch.probability >= 0.01)
    return ", ".join(f"{join_labels([b.label])} {b.probability:.2f} ({b.low:.2f}-{b.high:.2f})" for b in rows)


def _repeats_row(repeats: Repeats) -> list[str]:
    runs, longest = sum(repeats.lengths.values()), max(repeats.lengths)
    return [join_labels([repeats.label]), f"{runs:,}", f"{repeats.mean_length:.2f}", str(longest)]


def _daytime_row(point: BranchOverTime) -> list[str]:
    splits = point.by_day, point.by_time, point.by_both, point.rhythm
    gains = (f"{100 * split.gain_bits:+.2f}{'*' * split.significant}" for split in splits)
    return [point.context, point.best.name, *gains]


def _change_row(change: GrammarChange) -> list[str]:
    times = map(format_time, (change.time, change.since_time))
    numbers = f"{change.old:.2f}", f"{change.new:.2f}", str(change.visits)
    return [*times, change.context, join_labels([change.label]), *numbers]
