from contextlib import closing

import pytest
from records import BIRD, BOUT, NOON, exported, history, syllable

from songbox.events import BoutEvent
from songbox.grammar.bouts import bout_fields
from songbox.grammar.counts import Counts
from songbox.store.database.counts import CountsIncrement
from songbox.store.database.writer import DatabaseWriter


def test_an_hour_is_added_to_and_kept_apart_from_other_birds_and_models(tmp_path):
    for minute in (NOON, NOON + 60):
        with closing(DatabaseWriter(tmp_path)) as store:
            store.save(CountsIncrement(BIRD, minute, BOUT))
    assert history(store).hours == {NOON: Counts(2, {"^": {"a": 2}, "a": {"a": 14}}, {"a": {8: 2}}, 5.0)}
    assert history(store).minutes == {NOON: BOUT, NOON + 60: BOUT}
    assert (
        history(store, BIRD._replace(bird="other")).hours
        == history(store, BIRD._replace(model="new")).hours
        == {}
    )


@pytest.mark.parametrize("byte", [b"[", b"\xfb"])  # `{` with one bit flipped
def test_an_hour_with_a_flipped_bit_is_counted_again(tmp_path, byte):
    with closing(DatabaseWriter(tmp_path)) as store:
        syllables = [syllable(store.run, serial) for serial in range(1, 9)]
        bout = BoutEvent(1, "box1", "bird", store.run, 1, 9, **bout_fields(syllables))
        store.save(*syllables, bout, CountsIncrement(BIRD, NOON, BOUT))
    content = store.path.read_bytes()
    assert b'{"bouts"' in content
    store.path.write_bytes(content.replace(b'{"bouts"', byte + b'"bouts"'))
    with closing(DatabaseWriter(tmp_path)) as store:
        assert history(store).hours == {NOON: BOUT}
        store.save(CountsIncrement(BIRD, NOON, Counts(heard_s=1.0)))
    assert exported(store.path, "hours")[0]["figures"].startswith('{"bouts":1')
