"""What a relabelled passage keeps of its live rows."""

from contextlib import closing

from records import NOON, syllable

from songbox.events import BoutEvent
from songbox.grammar.bouts import bout_fields
from songbox.store.database.passages import Passage, replace_labels
from songbox.store.database.records import FILE_NAME, open_for_writing, write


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
