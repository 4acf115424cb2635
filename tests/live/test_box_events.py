"""A trigger is published at once, and stored with what became of its sound."""

from contextlib import closing
from dataclasses import replace
from types import SimpleNamespace
from unittest import mock

import pytest

from songbox.config import Box, Target
from songbox.events import VERSION, ReplayRequest, TriggerEvent
from songbox.feedback.trials import Trial
from songbox.live.box_events import BoxEvents
from songbox.song import EarlyLabel
from songbox.store.database.records import read_events, reading
from songbox.store.database.replay import missed_events
from songbox.store.database.writer import DatabaseWriter


@pytest.mark.parametrize("ending", ["played", "interrupted", "break"])
def test_only_a_sound_that_ended_whole_is_stored_as_played(tmp_path, ending):
    def publish(kind, box, **fields):
        serial = len(published) + 1
        published.append(kind(VERSION, box.name, box.bird, store.run, serial, serial, **fields))
        return published[-1]

    early = EarlyLabel(onset_sample=100, decided_sample=400, label="a", confidence=1.0, before=())
    trial, published = Trial(Target("t", "a"), early, 400, 0.5, played_sample=600), []
    with closing(DatabaseWriter(tmp_path)) as store:
        outputs = mock.Mock(publisher=SimpleNamespace(publish=publish), database=store)
        events = BoxEvents(Box("box1", "bird"), "model", float, outputs)
        events.on_trial(trial)
        assert [each.outcome for each in published] == ["played"]
        assert missed_events(store, ReplayRequest((store.run, 9))) == published
        if ending != "break":
            events.on_trial(replace(trial, outcome=ending))
        events.on_break()
    outcome = "played" if ending == "played" else "interrupted"
    with reading(store.path) as database:
        assert [each.outcome for each in read_events(database, TriggerEvent, "1", [])] == [outcome]
    assert events.outcomes == {("t", outcome): 1} and not store.held
    assert [each.trigger_seq for each in published[1:]] == [1] * (outcome == "interrupted")
