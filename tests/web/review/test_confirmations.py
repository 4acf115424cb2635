"""Confirmed labels, and how they are saved."""

import pytest
from review_page import write_song
from reviewing import SUFFIXES, contents, reviewing, writable_copy, write_bird, write_bird_as


def confirmed(client, recording=0):
    return [place for place, own in enumerate(client.song(recording)) if own["confirmed"]]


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


@pytest.mark.slow
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_confirmations_outlive_the_command_in_every_format(tmp_path, suffix):
    write_bird_as(tmp_path, suffix)
    confirm_and_reopen(tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("lab", ["koumura", "one-table"])
def test_confirmations_in_a_file_for_many_recordings(shared, tmp_path, lab):
    writable_copy(shared / "formats" / lab, folder := tmp_path / lab)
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
    path = tmp_path / ".songbox-confirmed" / "0.csv.json"
    path.parent.touch()
    with reviewing(tmp_path) as client:
        assert "cannot be saved" in client.refusal("confirm", ids=[0])
        assert confirmed(client) == []
    path.parent.unlink()
    path.parent.mkdir()
    path.write_text('{"": [[0.4,')
    with reviewing(tmp_path) as client:
        assert f"{path}: is damaged" in client.get("state")["problems"][0]
