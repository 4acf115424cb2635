"""A review of the syllables of saved song that would teach most, and a review of several birds."""

import shutil
from contextlib import closing
from datetime import date, timedelta
from functools import partial

import numpy as np
import pytest
from lab_files import run
from review_page import press, visit, wait_until_idle, write_song
from reviewing import Client, contents, on_disk, reviewing, save_song

from songbox.errors import SongboxError
from songbox.offline.bad_inputs import BadInputHandler
from songbox.offline.corrections import read_corrections, training_labels
from songbox.recordings.masks import SavedMask
from songbox.song import SAMPLE_RATE, UNKNOWN
from songbox.store.song.retention import delete_before
from songbox.web.review import picking
from songbox.web.review.api import routes
from songbox.web.review.birds import BirdSessions
from songbox.web.review.excerpts import find_picked, open_picked, was_reviewed_lately
from songbox.web.review.session import ReviewSession

pytestmark = pytest.mark.slow


@pytest.fixture
def bird(tmp_path):
    return tmp_path / "song" / "red12"


def picked(song):
    return [segment for excerpt in song.note.excerpts.values() for segment in excerpt.picked]


def test_doubted_syllables_are_picked_with_one_of_every_class_from_the_newest_models_song(bird):
    save_song(bird, "2026-03-27", model="00000000", relabel=lambda s: ("old", 0.1))
    truth = save_song(bird, relabel=lambda s: (s.label, 0.6 if s.label == "c" else 0.999))
    classes = {segment.label for segment in truth}
    song = open_picked(bird, len(classes) + 5, pytest.fail)
    assert sorted(segment.label for segment in picked(song)) == sorted([*classes, *"ccccc"])
    assert song.note.model == "5f3a9c01"


def test_a_class_is_also_shown_where_the_model_is_sure_of_it(bird):
    truth = save_song(bird, relabel=lambda s: ("b", 0.5) if s.label == "c" else (s.label, 0.999))
    song = open_picked(bird, len({segment.label for segment in truth}) - 1, pytest.fail)
    [onset_s] = (
        e.start_s + s.onset_s for e in song.note.excerpts.values() for s in e.picked if s.label == "b"
    )
    assert min(truth, key=lambda segment: abs(segment.onset_s - onset_s)).label == "b"


def test_an_untouched_sliver_of_a_row_is_no_answer(bird):
    save_song(bird, seconds=4)
    [labels] = bird.glob("*/*.csv")
    header, *rows = labels.read_text().splitlines()
    slivers = [f"{(end_s := float(row.split(',')[1]))},{end_s + 0.0005:.4f},?,0" for row in rows]
    labels.write_text("\n".join([header, *rows, *slivers]))
    open_picked(bird, 3, pytest.fail)
    assert not read_corrections(find_picked(bird), BadInputHandler())


def test_what_a_playback_masked_is_never_picked(bird, monkeypatch):
    save_song(bird)
    monkeypatch.setattr(picking, "read_masks", lambda _: ([SavedMask(0, 10 * SAMPLE_RATE)], ""))
    candidates = picking.read_candidates(
        picking.latest_song(bird)[1], {}, pytest.fail, np.random.default_rng(0)
    )
    assert 10 <= min(each.segment.onset_s for each in candidates) < 13


def test_only_one_birds_saved_song_is_opened(bird, tmp_path):
    write_song(tmp_path / "lab", "abc")
    with pytest.raises(SongboxError, match="no song that the daemon has saved"):
        ReviewSession(tmp_path / "lab", pick=5)
    save_song(bird, seconds=4)
    save_song(bird.with_name("blue7"), seconds=4)
    with pytest.raises(SongboxError, match="add --birds"):
        ReviewSession(bird.parent, pick=5)


def test_a_rooms_review_goes_on_without_the_birds_that_were_finished_lately(bird, capsys):
    save_song(bird, seconds=4)
    with reviewing(bird, pick=2) as client:
        assert not was_reviewed_lately(bird)
        client.edit("confirm", ids=client.get("doubtful")["ids"])
    status, text, _ = run(capsys, "review", bird.parent, "--birds", "--pick", 2)
    assert status == 0 and text.endswith("days: red12\n")
    save_song(bird, "2026-03-29", model="00000000", seconds=4)
    assert not was_reviewed_lately(bird)
    shutil.rmtree(bird / "2026-03-29")
    [song] = find_picked(bird)
    song.folder.rename(song.folder.with_name(f"{date.today() - timedelta(6)}_12-00-00"))
    assert not was_reviewed_lately(bird)


def test_corrections_outlast_the_song_and_overrule_a_model_that_was_sure(bird):
    truth = save_song(bird, relabel=lambda s: ("b" if s.label == "c" else s.label, 0.999))
    saved = contents(bird)
    with reviewing(bird, pick=20) as client:
        [song] = find_picked(bird)
        names = [each["name"] for each in client.get("recordings")]

        def true_label(name, onset_s):
            onset_s += song.note.excerpts[name].start_s
            return min(truth, key=lambda segment: abs(segment.onset_s - onset_s)).label

        for each in client.get("syllables", ids=",".join(map(str, client.get("doubtful")["ids"]))):
            client.edit(
                "relabel", ids=[each["id"]], label=true_label(names[each["recording"]], each["onset_s"])
            )
        assert client.get("state")["picks_left"] == 0
        assert "keep the names" in client.refusal("rename", old="a", label="x")
    assert contents(bird) == saved
    delete_before(bird.parent, date(2027, 1, 1))
    assert not contents(bird)

    excerpts = read_corrections(find_picked(bird), BadInputHandler())
    assert sum(len(each.checks) for each in excerpts) == 20
    pairs = [
        (segment.label, true_label(each.audio.name, segment.onset_s))
        for each in training_labels(excerpts)
        for segment in each.segments
    ]
    assert all(label in (UNKNOWN, right) for label, right in pairs)
    assert (UNKNOWN, "c") in pairs and ("c", "c") in pairs and pairs.count(("b", "b")) > 5


def test_the_page_opens_at_the_picked_syllables_and_a_later_review_goes_on(shared_tab, page, bird):
    save_song(bird, seconds=60)

    def show():
        birds = BirdSessions({"": partial(ReviewSession, bird, pick=4)})
        shared_tab[2].routes = routes(birds)
        visit(page, Client(shared_tab[2].url))
        return closing(birds)

    with show():
        assert page.locator(".tile").count() == 4
        press(page, ".", "Delete", "?")
        assert page.text_content("#class-note").startswith("1 of 4 left")
    with show():
        assert page.locator(".tile").count() == 1
        press(page, ".")
        assert page.text_content("#class-note") == "All 4 are checked."
    [first] = find_picked(bird)
    answers = [check.segment.label for name in first.note.excerpts for check in first.checks(name)]
    assert len(answers) == 4 and {"", UNKNOWN} < set(answers)
    second = open_picked(bird, 4, pytest.fail).note.excerpts.values()
    assert all(
        a.end_s <= b.start_s or b.end_s <= a.start_s for a in first.note.excerpts.values() for b in second
    )


def test_f8_goes_to_the_next_bird_that_opens_and_each_keeps_its_undo(shared_tab, page, tmp_path):
    write_song(tmp_path / "a", "aab")
    write_song(tmp_path / "c", "xxyy")
    with closing(BirdSessions({name: partial(ReviewSession, tmp_path / name) for name in "abc"})) as birds:
        shared_tab[2].routes = routes(birds)
        visit(page, client := Client(shared_tab[2].url))
        press(page, "b")
        stale = client.get("state")
        with page.expect_event("load"):
            page.keyboard.press("F8")
        wait_until_idle(page)
        assert page.locator("#bird option").all_text_contents()[1:] == ["b (cannot be opened)", "c (3 of 3)"]
        assert page.text_content("#totals").startswith("4 syllables")
        assert client.attempt("rename", seen=stale, old="x", label="z")[0] == 409
        with page.expect_event("load"):
            page.select_option("#bird", index=0)
        wait_until_idle(page)
        press(page, "Control+z")
    assert ["".join(s.label for s in song) for song in on_disk(tmp_path)] == ["aab", "xxyy"]
