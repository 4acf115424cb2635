"""Confirming a label, and the most doubtful of all classes."""

import shutil

import pytest
from browser import chromium, page  # noqa: F401
from playwright.sync_api import expect
from review_page import labels, press, selected_ids, settle, visit, write_song
from reviewing import contents, reviewing, write_bird

from songbox.recordings.segments import Labelled, write_segments
from songbox.web.review.confirmations import path_for

# ruff: noqa: F811 (pytest finds fixtures by name)


def confirmed(client, recording=0):
    return [place for place, own in enumerate(client.song(recording)) if own["confirmed"]]


def test_the_most_doubtful_of_all_classes_are_worked_through(page, tmp_path):
    write_song(tmp_path, "ababc?", [0.9, 0.2, 0.4, 0.8, 0.3, 0.1])
    with reviewing(tmp_path) as client:
        visit(page, client)
        press(page, "F4")
        expect(page.locator(".tile .own")).to_have_text(list("bcaba"))
        press(page, ".", "a", "a")  # a syllable's own letter confirms it too
        assert (labels(tmp_path), confirmed(client)) == (list("ababa?"), [1, 2])
        expect(page.locator(".tile")).to_have_count(2)
        press(page, "Control+z")
        assert (selected_ids(page), confirmed(client)) == ([2], [1])
        expect(page.locator(".tile")).to_have_count(3)
        page.reload()
        settle(page)
        expect(page.locator("#class-name")).to_have_text("Most doubtful of all classes")
    with reviewing(tmp_path) as client:
        assert client.get("doubtful")["ids"] == [2, 3, 0, 4]
        assert client.get("class", label="b")["ids"] == [3, 1]
        visit(page, client)
        press(page, "PageDown")
        expect(page.locator(".tile").get_by_title("Confirmed")).to_have_count(1)


def test_without_confidences_the_oddest_come_first_until_confirmed(tmp_path):
    write_bird(tmp_path, 3)
    with reviewing(tmp_path) as client:
        strays = [client.get("class", label=label)["ids"][-1] for label in "bc"]
        for stray, label in zip(strays, "ad", strict=True):
            client.edit("relabel", ids=[stray], label=label)
        assert set(client.get("doubtful")["ids"][:2]) == set(strays)
        client.edit("confirm", ids=strays[:1])
        assert strays[0] not in client.get("doubtful")["ids"]
        assert client.edit("accept", ids=strays)["ids"] == strays[1:]


def confirm_and_reopen(folder):
    before = contents(folder)
    with reviewing(folder) as client:
        last = len(client.get("recordings")) - 1
        song = client.song(0)
        client.edit("confirm", ids=[own["id"] for own in [*song[1:6], client.song(last)[1]]])
        assert contents(folder) == before
        client.edit("move", id=song[1]["id"], edge="onset_s", time_s=song[1]["onset_s"] + 0.003011)
        client.edit("rename", old=song[2]["label"], label="Y")
        client.edit("relabel", ids=[song[3]["id"]], label="X")
        client.edit("split", id=song[4]["id"])
        client.edit("relabel", ids=[song[5]["id"]], label="")
        client.edit("undo")
    with reviewing(folder) as client:
        assert confirmed(client) == [1, 2, 6] and 1 in confirmed(client, last)


@pytest.mark.parametrize("suffix", [".csv", ".wav.not.mat", ".txt", ".Table.1.selections.txt", ".TextGrid"])
def test_confirmations_outlive_the_command_in_every_format(tmp_path, suffix):
    for number, segments in enumerate(write_bird(tmp_path)):
        (tmp_path / f"{number}.csv").unlink()
        write_segments(Labelled(tmp_path / f"{number}.wav", tmp_path / f"{number}{suffix}"), segments)
    confirm_and_reopen(tmp_path)


@pytest.mark.parametrize("lab", ["koumura", "one-table"])
def test_confirmations_in_a_file_for_many_recordings(shared, tmp_path, lab):
    folder = shutil.copytree(shared / "formats" / lab, tmp_path / lab, copy_function=shutil.copyfile)
    for path in [folder, *filter(lambda path: path.is_dir(), folder.iterdir())]:
        path.chmod(0o755)
    confirm_and_reopen(folder)


def test_a_confirmation_lapses_when_another_program_changes_its_syllable(tmp_path):
    write_song(tmp_path, "abc")
    with reviewing(tmp_path) as client:
        client.edit("confirm", ids=[0, 1, 2])
    path = tmp_path / "0.csv"
    path.write_text(path.read_text().replace(",b,", ",x,").replace("0.100,", "0.090,"))
    with reviewing(tmp_path) as client:
        assert confirmed(client) == [2]


def test_two_reviews_of_one_folder_keep_each_others_confirmations(tmp_path):
    write_song(tmp_path, "abc")
    with reviewing(tmp_path) as one, reviewing(tmp_path) as other:
        one.edit("confirm", ids=[0])
        assert "another program" in other.refusal("confirm", ids=[1])
        other.edit("confirm", ids=[other.song(0)[1]["id"]])
    with reviewing(tmp_path) as client:
        assert confirmed(client) == [0, 1]


def test_confirmations_that_cannot_be_saved_or_read_are_reported(tmp_path):
    write_bird(tmp_path)
    path = path_for(tmp_path / "0.csv")
    path.parent.touch()
    with reviewing(tmp_path) as client:
        assert "cannot be saved" in client.refusal("confirm", ids=[0])
        assert confirmed(client) == []
    path.parent.unlink()
    path.parent.mkdir()
    path.write_text('{"": [[0.4,')
    with reviewing(tmp_path) as client:
        assert f"{path}: is damaged" in client.get("state")["problems"][0]
