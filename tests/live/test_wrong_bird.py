"""Another bird's song is flagged from its first stretch, and counts for nothing."""

from contextlib import closing

import numpy as np
import pytest
import soundfile
from records import BIRD, BOUT, NOON, history, syllable
from rig import Rig, assert_match_schemas, box, room, songbox, stored, wait_for

from songbox.analysis import read_songs
from songbox.events import BoutEvent
from songbox.grammar.bouts import bout_fields
from songbox.grammar.counts import Counts
from songbox.recordings.audio import read_audio
from songbox.recordings.segments import read_segments
from songbox.store.database.counts import CountsIncrement
from songbox.store.database.writer import DatabaseWriter
from songbox.store.database.wrong_bird import WrongBirdFlag


def test_a_flag_takes_whole_bouts_out_of_the_counts_and_can_be_taken_back(tmp_path):
    with closing(DatabaseWriter(tmp_path / "state")) as store:
        for first in (1, 21, 41):
            sung = [syllable(store.run, serial) for serial in range(first, first + 8)]
            bout = BoutEvent(1, "box1", "bird", store.run, first, first + 8, **bout_fields(sung))
            store.save(*sung, bout, CountsIncrement(BIRD, NOON, BOUT))
        for since_s, is_wrong, flags in [(2.4, True, [0, 1, 1]), (4.0, False, [0, 1, 0])]:
            store.save(WrongBirdFlag("box1", "bird", store.run, NOON + since_s, is_wrong))
            wait_for(lambda: not store.backlog)
            assert [row["wrong_bird"] for row in stored(tmp_path, "bouts")] == flags
            assert [row["wrong_bird"] for row in stored(tmp_path, "syllables")] == list(np.repeat(flags, 8))
            own = flags.count(0)
            expected = Counts(own, {"^": {"a": own}, "a": {"a": 7 * own}}, {"a": {8: own}}, 7.5)
            assert history(store).hours == history(store).minutes == {NOON: expected}
            assert len(read_songs(store.path)) == own


@pytest.mark.slow
def test_a_visit_by_another_bird_is_flagged_from_its_first_stretch_to_its_last(tmp_path, shared, real_models):
    def bouts(bird, count):
        for path in sorted((shared / "song" / bird / "test").glob("*.flac"))[:count]:
            start = round(read_segments(path.with_suffix(".csv"))[8].onset_s * 32_000) - 160
            bout = read_audio(path)[start : start + 64_000]
            yield np.pad(bout, (0, 96_000 - len(bout)))

    first, *later = bouts("gy6or6", 3)
    song = np.pad(np.concatenate([first, *bouts("bird0", 4), *later]), (16_000, 0))
    soundfile.write(tmp_path / "a.wav", song + np.random.default_rng(0).normal(0, 0.0003, len(song)), 32_000)
    soundfile.write(tmp_path / "still.wav", room(1), 32_000)
    boxes = [
        box("box1", bird="own", model=real_models["gy6or6"], file="a.wav"),
        box("box2", bird="visitor", model=real_models["bird0"], file="still.wav", loop=True),
    ]
    with Rig(tmp_path, boxes) as rig:
        alert = rig.expect("status", box="box1", sounds_like="visitor")[0]
        rig.expect("status", box="box1", state="ended")
        # The song is counted again in another process, which can take seconds to start.
        hours = rig.expect_more("grammar", box="box1", window="recent", bouts=3)
        rig.stop()
    assert_match_schemas(rig.events)
    rows = stored(tmp_path, "syllables")
    visit = [row for row in rows if 3.3 <= row["onset_sample"] / 32_000 < 15.3]
    assert len(visit) > 20 and [row for row in rows if row["wrong_bird"]] == visit
    assert 0 < visit[0]["onset_time"] - alert["wrong_bird_since_time"] < 0.5
    assert hours[0]["bouts"] == sum(row["bouts"] for row in stored(tmp_path, "hours")) == 3
    own_s = pytest.approx(len(song) / 32_000 - 12, abs=0.2)
    assert hours[0]["heard_s"] == own_s
    assert sum(row["heard_s"] for row in stored(tmp_path, "hours") if row["bird"] == "own") == own_s
    assert len(read_songs(tmp_path / "state", "own")) == 3
    assert f"{len(visit)} rows are another bird's" in songbox("export", cwd=tmp_path).stderr
