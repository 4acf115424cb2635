"""Show a score in the terminal."""

from collections import defaultdict

from rich import box
from rich.console import Console
from rich.table import Column, Table

from songbox.offline.score import Score


def print_score(score: Score) -> None:
    """The pooled figures, then a row for each class with its mistakes."""
    # Labels are the user's text: `[b]` and `:bird:` must come out as they are.
    console = Console(markup=False, emoji=False, highlight=False)
    console.print(
        f"Syllable error  {_percent(score.syllable_error)} "
        f"({score.edits} edits in {score.syllables} syllables)\n"
        f"Matching error  {_percent(score.matching_error)}\n"
        f"Boundary error  onset {_ms(score.onset_ms)}, offset {_ms(score.offset_ms)} (median)"
    )
    if score.classes:
        console.print(_class_table(score))


def _class_table(score: Score) -> Table:
    counts = {(pair.reference, pair.predicted): pair.count for pair in score.confusions}
    taken_for = defaultdict(list)
    for (truth, guess), count in counts.items():
        if truth is not None and guess not in (None, truth):
            taken_for[truth].append(f"{guess} ({count})")

    table = Table(
        Column("Label", overflow="fold"),
        *(Column(name, justify="right") for name in ("Count", "Recall", "Precision", "Missed", "Extra")),
        Column("Taken for", overflow="fold"),
        box=box.SIMPLE_HEAD,
    )
    for row in score.classes:
        table.add_row(
            row.label,
            str(row.count),
            _percent(row.recall),
            _percent(row.precision),
            str(counts.get((row.label, None), 0)),
            str(counts.get((None, row.label), 0)),
            ", ".join(taken_for[row.label]),
        )
    return table


def _percent(share: float | None) -> str:
    return "n/a" if share is None else f"{share:.2%}"


def _ms(value: float | None) -> str:
    return "n/a" if value is None else f"{value:.1f} ms"
