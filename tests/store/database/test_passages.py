"""What a relabelled passage keeps of its live rows."""

import random
import sqlite3
from contextlib import closing

import pytest
from msgspec.structs import replace
from records import NOON, syllable

from songbox.events import BoutEvent
from songbox.grammar.bouts import bout_fields
from songbox.store.database.passages import Passage, replace_labels, restorable_passages, restore_labels
from songbox.store.database.records import FILE_NAME, open_for_writing, write
from songbox.store.database.schema import upgrade


def test_a_bout_keeps_its_kind_unless_it_joins_two_kinds(tmp_path):
    def syllables(first, last):
        return [syllable("run", serial) for serial in range(first, last)]

    live = [
        BoutEvent(1, "box1", "bird", "run", at, at, **bout_fields(syllables(at, at + 10)), trial=kind)
        for at, kind in ((1, "catch"), (20, "feedback"), (40, "catch"), (55, "feedback"))
    ]
    passage = Passage("box1", "bird", "run", "a.wav", 0, 320_000, NOON, NOON + 10)
    with closing(open_for_writing(tmp_path / FILE_NAME)) as database:
        write(database, live)
        for model in ("new", "newer"):
            replace_labels(database, passage, model, syllables(2, 12) + syllables(20, 30) + syllables(40, 65))
            kinds = [kind for (kind,) in database.execute("SELECT trial FROM bouts ORDER BY onset_time")]
            assert kinds == ["catch", "feedback", None]


@pytest.mark.slow
def test_a_model_that_labelled_a_part_of_a_passage_does_not_take_the_rest_away():
    """The first or the second of its two recordings may be missing at any time."""
    halves = [[syllable("run", serial) for serial in range(first, first + 10)] for first in (1, 51)]
    choices, rng = [(0,), (1,), (0, 1), ()], random.Random(0)
    for _ in range(15):
        with closing(sqlite3.connect(":memory:")) as database:
            with database:
                upgrade(database, 0)
            write(database, [replace(row, model="live") for half in halves for row in half])
            expected, labelled = ["live", "live"], {(0, "live"), (1, "live")}
            for _ in range(8):
                model, saved = rng.choice(["live", "new", "newer"]), rng.choice(choices)
                for passage in restorable_passages(database, "bird", model):
                    restore_labels(database, passage, model)
                if any((half, model) not in labelled for half in saved):
                    start_s, end_s = 5 * saved[0], 5 * saved[-1] + 5
                    span = 32_000 * start_s, 32_000 * end_s, NOON + start_s, NOON + end_s
                    rows = [replace(row, model=model) for half in saved for row in halves[half]]
                    replace_labels(database, Passage("box1", "bird", "run", str(saved), *span), model, rows)
                    labelled |= {(half, model) for half in saved}
                expected = [model if (half, model) in labelled else expected[half] for half in (0, 1)]
                present = database.execute("SELECT model FROM syllables ORDER BY onset_time").fetchall()
                assert present == [(each,) for each in expected for _ in range(10)]
