"""Print a model's score, for `train` and `evaluate`."""

from collections import defaultdict

from songbox.cli.terminal import echo, print_table
from songbox.offline.score import Score


def print_score(score: Score) -> None:
    """Print the pooled figures, and then a row for each class with its mistakes."""
    edits = f"{score.edits} edits in {score.syllables} syllables"
    echo(
        f"Syllable error  {_percent(score.syllable_error)} ({edits})",
        f"Matching error  {_percent(score.matching_error)}",
        f"Boundary error  onset {_ms(score.onset_ms)}, offset {_ms(score.offset_ms)} (median)",
    )
    counts = {(pair.reference, pair.predicted): pair.count for pair in score.confusions}
    taken_for = defaultdict(list)
    for (reference, predicted), count in counts.items():
        if predicted not in (None, reference):
            taken_for[reference].append(f"{predicted} ({count})")
    rows = [
        [
            row.label,
            str(row.count),
            _percent(row.recall),
            _percent(row.precision),
            str(counts.get((row.label, None), 0)),
            str(counts.get((None, row.label), 0)),
            ", ".join(taken_for[row.label]),
        ]
        for row in score.classes
    ]
    if rows:
        print_table(
            ["Label", "Count", "Recall", "Precision", "Missed", "Extra", "Taken for"], rows, slice(1, -1)
        )


def _percent(share: float | None) -> str:
    return "n/a" if share is None else f"{share:.2%}"


def _ms(value: float | None) -> str:
    return "n/a" if value is None else f"{value:.1f} ms"
