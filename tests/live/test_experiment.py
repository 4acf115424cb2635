"""A box's experiment over restarts and changes of its config, and in the running daemon."""

import time
from contextlib import closing, contextmanager
from datetime import datetime
from itertools import count
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
import soundfile
from booth import CARD, booth
from msgspec.structs import replace
from rig import Rig, assert_match_schemas, box, songbox, stored, wait_for
from sound_servers import jack_server, private_env

from songbox.config import Box, Target
from songbox.demo import synth
from songbox.events import VERSION
from songbox.feedback.threshold import MIN_PITCHES
from songbox.feedback.trials import Trial
from songbox.live.box_events import BoxEvents
from songbox.live.experiment import read_experiments
from songbox.song import EarlyLabel
from songbox.store.database.counts import CountsKey
from songbox.store.database.records import FILE_NAME, open_for_writing, write
from songbox.web.room.bird import BirdInBox
from songbox.web.room.experiment import plots

UP = Target("t", "a", (12, 28), shift="up", external_feedback=True)


class Lab:
    """A box's events and its real database, under a clock that each rendition moves on by a second."""

    def __init__(self, database):
        self.database, self.now, self.moves = database, datetime(2026, 3, 4, 9).timestamp(), []
        self._serials, self._rng = count(1), np.random.default_rng(0)

    def start(self, target, model="m", name="box1", is_reload=False, others=()):
        config, save = Box(name, "bird", target=(target,)), lambda event: write(self.database, [event])
        database = mock.Mock(save=save, save_held=save)
        outputs = mock.Mock(publisher=SimpleNamespace(publish=self._publish), database=database)
        before = self.events.experiments if is_reload else None
        history = read_experiments(self.database, config, CountsKey(name, "bird", model), [config, *others])
        self.target, self.events = target, BoxEvents(config, model, lambda _: self.now, outputs)
        self.events.experiments.configure([target], history, before)
        return self.rule

    @property
    def rule(self):
        return self.events.experiments.rules()["t"]

    def sing(self, renditions, hz=2000):
        for pitch_hz in hz * self._rng.normal(1, 0.02, renditions):
            self.now += 1
            rule, early = self.rule, EarlyLabel(0, 400, "a", 1.0, ())
            is_escape = not (rule.above_hz or 0) < pitch_hz < (rule.below_hz or np.inf)
            outcome = None if is_escape else "silent" if rule.is_on else "withheld"
            self.events.on_trial(
                Trial(self.target, early, 900, 1, pitch_hz or None, outcome, is_escape, rule=rule)
            )
        return self.rule

    def _publish(self, kind, box, **fields):
        event = kind(VERSION, box.name, box.bird, "run", serial := next(self._serials), serial, **fields)
        self.moves += [event.reason] if event.type_name() == "threshold" else []
        return event


@pytest.fixture
def lab(tmp_path):
    with closing(open_for_writing(tmp_path / FILE_NAME)) as database:
        database.execute("PRAGMA synchronous = OFF")
        own = Lab(database)
        with mock.patch("songbox.live.experiment.time", SimpleNamespace(time=lambda: own.now)):
            yield own


@pytest.mark.parametrize("is_reload", [False, True])
def test_the_threshold_and_the_renditions_carry_on(lab, is_reload):
    lab.start(UP)
    lab.sing(10, hz=0)  # without a pitch
    assert not lab.sing(MIN_PITCHES - 1).is_on
    lab.start(UP, is_reload=is_reload)
    assert lab.sing(1).below_hz == pytest.approx(2020, abs=20)
    moved = lab.sing(100, 2200)
    assert moved.below_hz > 2150
    lab.sing(100)  # the bird falls back, so only the stored move can give that threshold
    assert lab.start(replace(UP, catch_share=0.1), is_reload=is_reload) == moved
    assert lab.events.experiments.summaries()[0]["trigger_share"] == 1


def test_an_experiment_moves_with_its_bird_unless_the_old_box_still_has_it(lab):
    lab.start(UP)
    rule = lab.sing(MIN_PITCHES)
    assert lab.start(UP, name="box2") == rule
    assert not lab.start(UP, name="box2", others=[Box("box1", "bird")]).is_on


@pytest.mark.parametrize("is_reload", [False, True])
@pytest.mark.parametrize(
    "change", [{"pattern": "b"}, {"pitch_window_ms": (14, 30)}, {"pitch_range_hz": (900, 3000)}, {}]
)
def test_pitches_that_were_measured_otherwise_and_the_old_start_are_not_used(lab, change, is_reload):
    target = replace(UP, pitch_below_hz=2010)
    assert lab.start(target).below_hz == 2010
    lab.sing(MIN_PITCHES)
    assert not lab.start(replace(target, **change), "m" if change else "new", is_reload=is_reload).is_on
    assert lab.sing(MIN_PITCHES, 1500).below_hz == pytest.approx(1515, abs=15)


def test_a_new_start_share_direction_or_training_sets_the_threshold_anew(lab):
    lab.start(UP)
    lab.sing(200)
    assert lab.start(replace(UP, pitch_below_hz=2300)).below_hz == 2300
    assert lab.start(UP).below_hz == 2300
    assert 1950 < lab.start(replace(UP, trigger_share=0.3)).below_hz < 2000
    assert 1950 < lab.start(replace(UP, shift="down")).above_hz < 2000
    lab.start(replace(UP, pitch_below_hz=2300))
    lab.now += 86_400
    assert lab.start(replace(UP, training_from="2026-03-05")).below_hz < 2050


@pytest.mark.parametrize("is_reload", [False, True])
def test_the_triggers_under_an_earlier_share_do_not_move_the_threshold(lab, is_reload):
    lab.start(replace(UP, trigger_share=0.2))
    lab.sing(200)
    rule = lab.start(UP, is_reload=is_reload)
    lab.sing(10)
    lab.start(replace(UP, catch_share=0.1), is_reload=is_reload)
    assert lab.sing(40, 2010) == rule


def test_phases_and_hours_go_by_the_clock_and_the_baseline_gives_the_first_threshold(lab):
    lab.start(replace(UP, training_from="2026-03-05", washout_from="2026-03-06 12:00", hours="08:00-18:00"))
    assert lab.sing(100)[:4] == ("baseline", False, None, None) and not lab.moves
    rules = []
    for day, hour in ((5, 7), (5, 8), (5, 18), (6, 11), (6, 12)):
        lab.now = datetime(2026, 3, day, hour).timestamp()
        rules.append((lab.rule.phase, lab.rule.is_on and bool(lab.rule.below_hz)))
    assert rules == [*(("training", is_on) for is_on in (False, True, False, True)), ("washout", False)]
    assert lab.moves == ["first"]


def test_what_another_bird_did_to_the_threshold_is_taken_back(lab):
    lab.start(UP)
    own, since = lab.sing(100), lab.now + 0.5
    assert lab.sing(60, 2300).below_hz > 2200
    lab.events.is_wrong_bird = True
    lab.events.experiments.forget_since(since)
    with lab.database:
        for table in ("triggers", "escapes"):
            lab.database.execute(f"UPDATE {table} SET wrong_bird = onset_time > ?", [since])
    assert lab.sing(60, 2300) == own == lab.start(UP) and lab.moves[-1] == "wrong_bird"


def test_the_room_plots_the_pitches_that_were_measured_like_the_latest(lab, tmp_path):
    lab.now = time.time() - 3000
    lab.start(UP, model="earlier")
    lab.sing(5)
    for keys in ({"pitch_window_ms": (14, 30)}, {}, {"pitch_window_ms": (12.0, 28.0)}):
        lab.start(replace(UP, **keys))
        rule = lab.sing(30)
    plot = plots(tmp_path, BirdInBox("box1", "bird", "m"), 1)["t"]
    kinds = [kind for _, _, kind in plot["points"]]
    assert kinds[:30] == ["measured"] * 30 and set(kinds[30:]) == {"trigger", "escape"}
    assert plot["thresholds"] == [(lab.now - 29, lab.now, rule.below_hz)]


@contextmanager
def loudspeakers(folder):
    with (
        private_env() as env,
        jack_server(env, 32_000, 2048, realtime=True, timeout_ms=100),
        booth(folder, env, np.zeros((2048, 2)), 32_000, 2048),
    ):
        yield env


@pytest.mark.slow
def test_phases_thresholds_and_catch_bouts_in_the_daemon(tmp_path):
    soundfile.write(path := tmp_path / "song.wav", synth.sing(0, 2, 3)[0], 32_000)
    sequence = {"name": "t", "pattern": "c", "external_feedback": True}
    pitch = sequence | {"pitch_window_ms": [10, 26], "shift": "up", "training_from": "2999-01-01"}

    def boxes(**keys):
        return [
            box("pitch", file=path, loop=True, target=[pitch | keys]),
            box("caught", file=path, loop=True, target=[sequence | {"catch_bout_share": 1}]),
            box("absent", file=path, loop=True, target=[sequence | {"pattern": "f f f f"}]),
        ]

    with Rig(tmp_path, boxes()) as rig:
        first = rig.expect("trigger", box="pitch")[0]
        assert (first["phase"], first["outcome"], first["catch"]) == ("baseline", "withheld", True)
        rig.expect("bout", box="pitch", trial=None)
        training = datetime.fromtimestamp(int(time.time()) + 2)
        processes = rig.real_time_processes()
        rig.reload(boxes(training_from=training, pitch_below_hz=9000, trigger_share=0.6))
        assert rig.real_time_processes() == processes
        (start,) = rig.expect("threshold", reason="config", threshold_hz=9000)
        assert start["time"] >= training.timestamp()
        later = rig.expect("trigger", box="pitch", phase="training", outcome="silent", pitch_below_hz=9000)[0]
        assert later["settings"]["trigger_share"] == 0.6
        rig.expect("bout", box="pitch", trial="feedback")
        assert rig.metric("songbox_target_threshold_hertz", box="pitch") == 9000
        assert rig.metric("songbox_target_phase", box="pitch", phase="training") == 1
        for process in rig.real_time_processes():
            process.kill()
        rig.expect("status", box="pitch", state="gap")
        rig.expect_more("trigger", box="pitch", outcome="silent", pitch_below_hz=9000)
        assert "target t: in training since" in songbox("status", cwd=tmp_path).stdout
        rig.stop()
    assert_match_schemas(rig.events)
    assert "target t: in baseline, so there is no feedback; training begins 2999-01-01" in rig.log
    assert [row["serial"] for row in stored(tmp_path, "thresholds")] == [start["serial"]]
    kinds = {(row["box"], row["trial"]) for row in stored(tmp_path, "bouts") if row["box"] != "pitch"}
    assert kinds == {("caught", "catch"), ("absent", "feedback")}
    assert {each["outcome"] for each in rig.select("trigger", box="caught")} == {"catch"}


@pytest.mark.slow
def test_changing_one_box_cuts_off_and_delays_no_sound_of_another(tmp_path):
    soundfile.write(path := tmp_path / "song.wav", synth.sing(0, 4, 3)[0][8000:-8000], 32_000)
    sound = {"name": "t", "pattern": ".", "play": "pulse", "output_device": CARD, "max_delay_ms": 400}
    song = {"file": path, "loop": True}
    steady = box("steady", **song, target=[sound | {"output_channel": 1, "duration_ms": 1500}])

    def other(**keys):
        return box("other", **song, target=[sound | {"output_channel": 2} | keys] if keys else None)

    with loudspeakers(tmp_path) as env, Rig(tmp_path, [steady, other(pattern="b")], env) as rig:
        rig.expect("trigger", box="steady", outcome="played")
        (process,) = rig.real_time_processes()
        rig.reload([steady, other(pattern="c")])
        rig.expect("trigger", pattern="c", outcome="played")
        rig.reload([steady, other()])
        last = rig.expect_more("trigger", box="steady")[0]
        wait_for(lambda: rig.real_time_processes() == {process})
        rig.stop()
    assert not [each for each in rig.select("interruption", box="steady") if each["serial"] < last["serial"]]
    statuses = [each for each in rig.select("status", box="steady") if each["state"] == "listening"]
    assert all(each["armed"] for each in statuses) and not stored(tmp_path, "losses")
    for kind in ("early", "syllable"):
        labels = [[each["label"] for each in rig.select(kind, box=name)][:-3] for name in ("steady", "other")]
        assert all(a == b for a, b in zip(*labels, strict=False))
