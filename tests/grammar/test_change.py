import random

import msgspec
import numpy as np
import pytest
from known_grammars import days_of_song, song, wandering

from songbox.grammar.baseline import Baseline, fit_baseline
from songbox.grammar.change import ChangeDetector, DetectorState


def changes(songs, baseline_songs=200):
    detector = ChangeDetector(fit_baseline(songs[:baseline_songs]))
    return [change for own in songs[baseline_songs:] for change in detector.add(own)]


def test_a_moved_branch_is_named_soon_and_seldom_twice():
    delays, repeats = [], 0
    for seed in range(7):
        songs = days_of_song(6, lambda day, _: 0.4 + 0.2 * (day >= 3), seed=seed)
        found = changes(songs)
        assert {change.context for change in found} <= {"f", "i"}
        change, *again = [change for change in found if change.context == "f"]
        repeats += len(again)
        old, new = (change.old, change.new) if change.label == "a" else (1 - change.old, 1 - change.new)
        assert old == pytest.approx(0.4, abs=0.04) and new == pytest.approx(0.6, abs=0.13)
        delays.append(5 * sum(songs[300].start_time <= own.start_time <= change.time for own in songs))
    assert min(delays) > 0 and np.median(delays) <= 200 and repeats <= 1


def test_a_move_back_is_a_second_change():
    songs = days_of_song(7, lambda day, _: 0.75 if day in (3, 4) else 0.4)
    there, back = (change for change in changes(songs) if change.context == "f")
    assert songs[300].start_time < there.time < songs[400].start_time < songs[500].start_time < back.time


def test_a_fixed_transition_that_breaks_down_is_a_change_but_one_odd_bout_is_not():
    songs = days_of_song(4)
    odd = [*songs[:250], song("abz" * 50, songs[250].origin_time), *songs[251:]]
    assert changes(odd) == []
    dice = random.Random(0)
    for number in range(300, 400):
        labels = ["z" if label == "x" and dice.random() < 0.25 else label for label in songs[number].labels]
        songs[number] = song(labels, songs[number].origin_time)
    found = changes(songs)
    assert found and all(c.context.endswith("b") and (c.label, c.old) == ("x", 1) for c in found)


@pytest.mark.slow
def test_a_stationary_month_raises_no_alarm():
    assert changes(days_of_song(32, songs_a_day=300), 600) == []


@pytest.mark.slow
def test_a_bird_that_wanders_raises_far_fewer_alarms_for_its_baseline_showing_that():
    songs = days_of_song(16, wandering(0.12, 0.03), songs_a_day=300)
    steady_baseline = days_of_song(4, songs_a_day=300) + songs[1200:]
    assert 5 * max(1, len(changes(songs, 1200))) <= len(changes(steady_baseline, 1200))


def test_a_detector_goes_on_from_json_as_if_it_had_never_stopped():
    songs = days_of_song(5, lambda day, _: 0.3 if day in (0, 1, 4) else 0.7)
    baseline = msgspec.json.decode(msgspec.json.encode(fit_baseline(songs[:200])), type=Baseline)
    detector, found = ChangeDetector(baseline), []
    for own in songs[200:]:
        found += detector.add(own)
        state = msgspec.json.decode(msgspec.json.encode(detector.state), type=DetectorState)
        detector = ChangeDetector(baseline, state)
    assert len(found) > 1 and found == changes(songs)
