"""What a playlist plays, in which order, and what is kept out of the bird's syllables."""

import sys
from collections import Counter
from contextlib import closing
from datetime import datetime, timedelta
from itertools import pairwise

import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from songbox.config import load_config
from songbox.demo.launch import write_config
from songbox.errors import SongboxError
from songbox.events import VERSION, PresentationEvent
from songbox.feedback.pending import FinalSyllable
from songbox.feedback.playlist_masks import PresentationMasks
from songbox.feedback.playlist_order import PlaylistHistory
from songbox.feedback.playlists import StimulusFile, load_playlist, read_stimulus
from songbox.song import Syllable
from songbox.store.database import records
from songbox.store.database.presentations import OpenPresentation
from songbox.store.database.records import open_for_writing, reading
from songbox.store.database.state import read_recent_presentations
from songbox.store.database.writer import DatabaseWriter

RATE = 32_000
MORNING = datetime(2026, 3, 10, 9).timestamp()
DAY_S = 86_400


def configured(folder, *playlists, **keys):
    own = [{"name": "p", "files": "stimuli", "output_channel": 1} | each for each in playlists]
    box = {"name": "box1", "bird": "red12", "device": "card", "channel": 1, "playlist": own}
    return load_config(write_config(folder, [box | keys])).box[0].playlist


def write(folder, rate=RATE, **sounds):
    (folder / "stimuli").mkdir(exist_ok=True)
    for name, sound in sounds.items():
        soundfile.write(folder / "stimuli" / f"{name}.wav", sound, rate, "FLOAT")


def loaded(folder, seconds=10, box=None, **keys):
    """Four stimuli that seem to be this long."""
    write(folder, **dict.fromkeys("abcd", np.ones(1)))
    (playlist,) = configured(folder, keys, **box or {})
    return load_playlist(playlist, "red12", lambda path: StimulusFile(path, seconds * RATE, 1.0))


def play(history, playlist, now, count=10_000, outcome="played"):
    """Plays for as long as the playlist is due."""
    events = []
    while len(events) < count and (due := history.standing(playlist, now).next):
        now += due.gap_s
        name, end = playlist.playlist.name, now + due.stimulus.duration_s
        sound = name, due.stimulus.name, 0, due.stimulus.samples, now, end, outcome, True
        own = VERSION, "box1", "red12", "run", due.number, round(now)
        events.append(PresentationEvent(*own, *sound, due.day, due.number, due.repeat, playlist.seed, 0.0))
        history.add(events[-1])
        now = end
    return events


def test_the_thesis_protocol_fits_the_default_caps_in_a_seeded_order(tmp_path):
    playlist = loaded(tmp_path, seconds=40, repeats=30)
    events = play(history := PlaylistHistory(), playlist, MORNING)
    order = "".join(each.stimulus for each in events)
    repeats = [order[at : at + 4] for at in range(0, len(order), 4)]
    assert [sorted(each) for each in repeats] == [list("abcd")] * 30 and len(set(repeats)) > 10
    gaps = [after.onset_time - before.offset_time for before, after in pairwise(events)]
    assert 3 <= min(gaps) < 3.2 and 4.7 < max(gaps) <= 4.9
    assert history.standing(playlist, MORNING + 9 * DAY_S) == ("finished", 120, None)

    def order_of(other, now):
        return "".join(each.stimulus for each in play(PlaylistHistory(), other, now))

    assert order_of(playlist, MORNING + DAY_S) == order != order_of(playlist._replace(seed=1), MORNING)


@pytest.mark.parametrize(
    "keys", [{"repeats": 3}, {"repeats": 1, "daily": True}, {"repeats": 2, "daily": True}]
)
def test_what_is_stored_puts_a_restart_just_where_the_playlist_stood(tmp_path, keys):
    playlist, history, now = loaded(tmp_path, **keys), PlaylistHistory(), MORNING
    with closing(open_for_writing(tmp_path / "songbox.sqlite")) as database:
        database.execute("PRAGMA synchronous = OFF")
        for step in range(15):
            now += DAY_S if step in (5, 11) else 100
            records.write(
                database, play(history, playlist, now, 1, "interrupted" if step % 4 == 1 else "played")
            )
            restarted = PlaylistHistory(read_recent_presentations(database, "red12", now))
            assert restarted.standing(playlist, now) == history.standing(playlist, now)
            assert restarted.seconds_on(now) == history.seconds_on(now)


def test_a_presentation_that_a_crash_left_open_is_recovered_as_interrupted(tmp_path):
    first, second = play(PlaylistHistory(), loaded(tmp_path), MORNING, 2)
    with closing(store := DatabaseWriter(tmp_path / "state")):
        store.save(replace(first, run=store.run))
        store.save(OpenPresentation(replace(second, run=store.run, seq=0, serial=-1)))
    DatabaseWriter(tmp_path / "state").close()
    with reading(store.path) as database:
        rows = database.execute("SELECT seq, serial > 0, stimulus, outcome FROM presentations").fetchall()
    assert rows == [(1, 1, first.stimulus, "played"), (2, 1, second.stimulus, "interrupted")]


def test_an_interrupted_stimulus_is_played_again_but_not_for_ever(tmp_path):
    playlist, history = loaded(tmp_path), PlaylistHistory()
    events = play(history, playlist, MORNING, 4, "interrupted") + play(history, playlist, MORNING + 100)
    assert list(Counter(each.stimulus for each in events).values()) == [3, 2, 1, 1]
    assert history.seconds_on(MORNING) == {"p": 70}


def test_the_caps_hold_for_the_day_and_the_playlist_goes_on_the_next(tmp_path):
    playlist, history = loaded(tmp_path, repeats=2, max_minutes_per_day=1), PlaylistHistory()
    assert len(play(history, playlist, MORNING)) == 6
    assert history.standing(playlist, MORNING + 3600) == ("capped", 6, None)
    assert [each.number for each in play(history, playlist, MORNING + DAY_S)] == [7, 8]
    history = PlaylistHistory()
    long = (loaded(tmp_path, 600, name=name, repeats=9, max_minutes_per_day=200) for name in "pq")
    assert [len(play(history, each, MORNING)) for each in long] == [20, 4]


def test_a_daily_playlist_keeps_to_its_dates_and_hours_even_over_midnight(tmp_path):
    keys = {"daily": True, "hours": "23:58-00:30", "play_from": "2026-03-11", "play_until": "2026-03-13"}
    playlist, history, events = loaded(tmp_path, 60, **keys), PlaylistHistory(), []
    for minute in range(0, 6 * 24 * 60, 2):
        events += play(
            history, playlist, (datetime(2026, 3, 10, 9) + timedelta(minutes=minute)).timestamp(), 1
        )
    days = {day: [each.stimulus for each in events if each.day == day] for day in {e.day for e in events}}
    assert {day[-2:]: len(order) for day, order in days.items()} == {"10": 4, "11": 4, "12": 4, "13": 1}
    assert len({tuple(order) for order in days.values()}) > 2


def test_a_daily_playlist_goes_on_after_a_clock_that_was_years_ahead(tmp_path):
    last_day = "2999-12-31" if sys.platform == "win32" else "9999-12-31"  # Windows' clock ends in 3001.
    playlist, history = loaded(tmp_path, daily=True, play_until=last_day), PlaylistHistory()
    assert [len(play(history, playlist, MORNING + days * DAY_S)) for days in (900, 0, 0, -1)] == [4, 4, 0, 0]


def test_without_hours_nothing_is_played_in_the_dark(tmp_path):
    playlist = loaded(tmp_path, box={"lights": "10:00-20:00"})
    assert [PlaylistHistory().standing(playlist, MORNING + 3600 * h).state for h in (0, 2)] == [
        "not due",
        "due",
    ]


@pytest.mark.parametrize("rate", [32_000, 48_000])
def test_one_gain_keeps_the_files_relative_levels(tmp_path, rate):
    tone = np.sin(np.arange(4410) * 2 * np.pi / 10) * np.hanning(4410)
    write(tmp_path, 44_100, loud=0.5 * tone, soft=0.05 * tone, silent=0 * tone)
    playlist = load_playlist(*configured(tmp_path, {"level_dbfs": -20}), "red12")
    sounds = {each.name: read_stimulus(each, playlist.gain_db, rate) for each in playlist.stimuli}
    assert {name: np.abs(sound).max() for name, sound in sounds.items()} == pytest.approx(
        {"loud": 0.1, "soft": 0.01, "silent": 0}, rel=0.01
    )
    assert {len(sound) for sound in sounds.values()} == {rate // 10}
    write(tmp_path, 44_100, soft=tone)
    with pytest.raises(SongboxError, match=r"soft\.wav: has changed"):
        read_stimulus(playlist.stimuli[2], playlist.gain_db, rate)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"level_dbfs": -3}, "[[box.playlist]] 1: `level_dbfs` is not valid"),
        ({"max_minutes_per_day": 241}, "`max_minutes_per_day` is not valid"),
        ({"gap_s": [5, 3]}, "`gap_s` is the wrong way round"),
        ({"gap_s": 4}, "such as [3, 5]"),
        ({"files": []}, "`files` is not valid; give the path of a folder"),
        ({"file": "a.wav"}, "did you mean `files`?"),
        ({"hours": "9-5"}, "`hours`: '9-5' is not a clear span"),
        ({"play_from": "2026-03-12", "play_until": "2026-03-11"}, "`play_until` is not after `play_from`"),
        ({"files": "odd"}, "its name has a character that cannot be stored"),
        ({"files": "nowhere"}, "nowhere: no such file"),
        ({"files": ["stimuli/silent.wav"]}, "every file is silent"),
        ({"files": ["stimuli/empty.wav"]}, "empty.wav: holds no audio"),
        ({"files": ["stimuli/a.wav", "a.flac"]}, "would both be the stimulus 'a'"),
        ({"files": ["a.flac"], "max_minutes_per_day": 0.01}, "a.flac: lasts 1 s, so it needs a higher"),
    ],
)
def test_a_bad_playlist_is_refused_with_its_cause(tmp_path, keys, message):
    write(tmp_path, a=np.ones(9), silent=np.zeros(9), empty=np.zeros(0))
    (tmp_path / "odd").mkdir()
    (tmp_path / "odd/a\x7f.wav").touch()
    soundfile.write(tmp_path / "a.flac", np.full(RATE, 0.1), RATE)
    with pytest.raises(SongboxError) as error:
        load_playlist(*configured(tmp_path, keys), "red12")
    assert message in str(error.value)


@pytest.mark.parametrize(
    ("keys", "advice"),
    [
        ({"daily": True, "repeats": 30, "hours": "23:45-00:15"}, ""),
        ({"daily": True, "repeats": 30, "hours": "23:45-00:10"}, "with its gaps it needs about 28 min"),
        ({"repeats": 30, "hours": "23:45-00:10", "play_until": "2026-03-10"}, ""),
        ({"play_until": "2026-03-09"}, "`play_until` has passed"),
        ({"repeats": 136}, "its 90.7 min of sound are more than"),
    ],
)
def test_a_playlist_that_will_not_play_in_full_says_why(tmp_path, keys, advice):
    given = list(loaded(tmp_path, **keys).advice(MORNING))
    assert [each[: len(advice)] for each in given] == [advice] * bool(advice)


def test_a_file_with_its_sound_in_the_second_channel_is_named(tmp_path):
    write(tmp_path, left=np.ones(9), right=np.tile([0.0, 1.0], (9, 1)))
    (advice,) = load_playlist(*configured(tmp_path, {}), "red12").advice(MORNING)
    assert "first channel of right.wav is silent" in advice


def kept(spans, masks):
    presented = PresentationMasks()
    for mask in masks:
        presented.set(*mask)
    heard = (FinalSyllable(Syllable(*span, "a", 1.0), False, None, None, None) for span in spans)
    return [final for each in heard for final in presented.apply(each)]


def test_the_time_heard_is_what_lies_between_the_masks():
    masks = PresentationMasks()
    for mask in ((0, 10), (20, 30), (40, 50), (70, 80)):
        masks.set(*mask)
    assert list(masks.uncovered(25, 60)) == [(30, 40), (50, 60)]
    assert list(masks.uncovered(15, 25)) == [(15, 20)]
    assert not [*masks.uncovered(21, 29), *masks.uncovered(60, 55)]


def test_a_presentation_leaves_a_row_only_where_the_birds_own_song_meets_it():
    song = [(onset, onset + 2000) for onset in range(0, 90_000, 3000)]
    assert kept(song, [(0, 90_000)]) == []
    rows = kept(song, [(7000, 83_000)])
    assert "".join(each.syllable.label for each in rows) == "aa??aa"
    assert [each.masked for each in rows] == [each.syllable.label == "?" for each in rows]


@given(*[st.lists(st.integers(0, 100), unique=True).map(lambda edges: [1000 * e for e in sorted(edges)])] * 2)
def test_every_clear_syllable_and_no_other_keeps_its_label(edges, mask_edges):
    spans, masks = (list(zip(each[::2], each[1::2], strict=False)) for each in (edges, mask_edges))
    rows = [each.syllable for each in kept(spans, masks)]
    clear = [(on, off) for on, off in spans if not any(on < end and off > start for start, end in masks)]
    assert [row[:2] for row in rows if row.label == "a"] == clear
    assert all(before.offset_sample <= after.onset_sample for before, after in pairwise(rows))
