"""What edits do to the files, through the server."""

import os

import pytest
from reviewing import SUFFIXES, contents, on_disk, reviewing, writable_copy, write_bird, write_bird_as

from songbox.recordings.folders import find_labelled
from songbox.recordings.labelled import LabelledRecording
from songbox.recordings.segments import read_reference, write_segments
from songbox.song import SAMPLE_RATE, Segment
from songbox.web.review.label_files import ORIGINALS


def shown(client):
    songs = map(client.song, range(len(client.get("recordings"))))
    return [[Segment(s["onset_s"], s["offset_s"], s["label"]) for s in song if s["label"]] for song in songs]


def assert_same(these, those):
    assert [[s.label for s in song] for song in these] == [[s.label for s in song] for song in those]
    times = [[time for song in songs for s in song for time in s[:2]] for songs in (these, those)]
    assert times[0] == pytest.approx(times[1], abs=2e-5)


def edit_in_every_way(folder):
    before = contents(folder)
    with reviewing(folder) as client:
        song = client.song(0)
        ids = [syllable["id"] for syllable in song]
        noise = [ids[3], client.song(len(client.get("recordings")) - 1)[0]["id"]]
        edits = [
            ("relabel", {"ids": ids[1:3], "label": "X"}),
            ("relabel", {"ids": noise, "label": ""}),
            ("relabel", {"ids": noise, "label": "W"}),
            ("relabel", {"ids": [ids[3]], "label": ""}),
            ("relabel", {"ids": [ids[4]], "label": "?"}),
            ("rename", {"old": song[6]["label"], "label": "Y"}),
            ("rename", {"old": "Y", "label": "X"}),
            ("move", {"id": ids[5], "edge": "onset_s", "time_s": song[5]["onset_s"] + 0.00301}),
            ("move", {"id": ids[5], "edge": "offset_s", "time_s": song[6]["onset_s"]}),
            (
                "add",
                {
                    "recording": 0,
                    "onset_s": song[3]["onset_s"],
                    "offset_s": song[3]["offset_s"],
                    "label": "Z",
                },
            ),
            ("split", {"id": ids[0]}),
            ("join", {"ids": ids[7:9]}),
        ]
        versions = [on_disk(folder)]
        for type, fields in edits:
            client.edit(type, **fields)
            versions.append(on_disk(folder))
            assert versions[-1] != versions[-2]
            assert_same(versions[-1], shown(client))
        after = contents(folder)
        assert after.keys() == before.keys()
        for _ in edits:
            client.edit("undo")
        assert contents(folder) == before
        assert_same(versions[0], shown(client))
        for _ in edits:
            client.edit("redo")
        assert contents(folder) == after
    kept = {copy.parents[2] / copy.name: copy.read_bytes() for copy in folder.rglob(f"{ORIGINALS}/*/*")}
    assert kept == {path: data for path, data in before.items() if data != after[path]}


@pytest.mark.slow
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_every_edit_is_saved_in_the_files_own_format_and_can_be_undone(tmp_path, suffix):
    write_bird_as(tmp_path, suffix)
    edit_in_every_way(tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("lab", ["evtaf", "evsonganaly-wav", "koumura", "moove", "one-table"])
def test_a_labs_own_files(shared, tmp_path, lab):
    writable_copy(shared / "formats" / lab, folder := tmp_path / lab)
    edit_in_every_way(folder)


def test_only_the_edited_lines_change(tmp_path):
    write_bird(tmp_path)
    (tmp_path / "0.csv").unlink()
    (tmp_path / "1.csv").unlink()
    lines = [
        "\ufeffBird 7",
        '"file";"label";"onset_s";"offset_s";"confidence";"note"',
        '"1.wav";"b";1,50;1,623456789;0,25;"late"',
        '"0.wav";"a";0,4;0,512345678;0,5;"x; y"',
        "",
        '"1.wav";"a";0,4;0,5;0,75;"early"',
        '"0.wav";"b";0,7;0,8;0,125;"last"',
        "",
    ]
    (table := tmp_path / "all.csv").write_bytes("\r\n".join(lines).encode())
    with reviewing(tmp_path) as client:
        first, second = client.song(0)
        assert (first["confidence"], second["confidence"]) == (0.5, 0.125)
        for time_s in (0.41, 0.42):
            client.edit("move", id=first["id"], edge="onset_s", time_s=time_s)
        lines[3] = '0.wav;a;0,420000;0,512346;;"x; y"'
        assert table.read_bytes().decode().split("\r\n") == lines
        client.edit("rename", old="b", label="=1+1")
        lines[2], lines[6] = "1.wav;'=1+1;1,50;1,623456789;0,25;late", "0.wav;'=1+1;0,7;0,8;0,125;last"
        assert table.read_bytes().decode().split("\r\n") == lines


@pytest.mark.parametrize(("unit", "per_s"), [("s", 1), ("ms", 1000), ("sample", SAMPLE_RATE)])
def test_a_row_keeps_its_other_cells_however_the_file_rounds_its_times(tmp_path, unit, per_s):
    write_bird(tmp_path, 1)
    rows = [f"onset_{unit},offset_{unit},label,note", f"{per_s},{2 * per_s},a,mine"]
    (path := tmp_path / "0.csv").write_text("\n".join(rows))
    with reviewing(tmp_path) as client:
        [syllable] = client.song(0)
        for edge, time_s in (("onset_s", 1.100011), ("offset_s", 1.900013), ("onset_s", 1.200017)):
            client.edit("move", id=syllable["id"], edge=edge, time_s=time_s)
            assert_same(on_disk(tmp_path), shown(client))
    assert path.read_text().endswith(",a,mine\n")


def test_a_raven_table_of_many_files_keeps_its_views_and_numbers(tmp_path):
    write_bird(tmp_path)
    for path in tmp_path.glob("*.csv"):
        path.unlink()
    rows = [["Selection", "View", "Begin Time (s)", "End Time (s)", "Begin File", "File Offset (s)"]]
    for number, times in enumerate([(1, 1.5, "0.wav", 1), (5, 5.5, "1.wav", 1), (6, 6.5, "1.wav", 2)], 1):
        rows += [[number, view, *times] for view in ("Waveform 1", "Spectrogram 1")]
    table = tmp_path / "all.selections.txt"
    table.write_text("".join("\t".join(map(str, row)) + "\n" for row in rows))
    with reviewing(tmp_path) as client:
        client.edit("relabel", ids=[client.song(1)[0]["id"]], label="a")
        client.edit("add", recording=0, onset_s=2, offset_s=2.5, label="b")
    assert on_disk(tmp_path) == [[(1, 1.5, "?"), (2, 2.5, "b")], [(1, 1.5, "a"), (2, 2.5, "?")]]
    assert [line[0] for line in table.read_text().splitlines()] == list("S1142233")


def test_noise_is_learnt_as_no_song_and_unsure_is_ignored(tmp_path):
    segments, _ = write_bird(tmp_path)
    untouched = (tmp_path / "1.csv").stat()
    with reviewing(tmp_path) as client:
        noise, unsure, *_ = client.song(0)
        client.edit("relabel", ids=[noise["id"]], label="")
        client.edit("relabel", ids=[unsure["id"]], label="?")
    assert read_reference(find_labelled([tmp_path])[0]) == [segments[1]._replace(label="?"), *segments[2:]]
    assert (tmp_path / "1.csv").stat().st_mtime_ns == untouched.st_mtime_ns


def test_a_label_that_one_file_cannot_hold_changes_no_file(tmp_path):
    _, segments = write_bird(tmp_path)
    (tmp_path / "1.csv").unlink()
    write_segments(LabelledRecording(tmp_path / "1.wav", tmp_path / "1.wav.not.mat"), segments)
    before = contents(tmp_path)
    with reviewing(tmp_path) as client:
        assert "1.wav.not.mat, row 1: a .not.mat file holds one character" in client.refusal(
            "rename", old="a", label="ab"
        )
        assert "means that there is no label" in client.refusal("rename", old="a", label="-")
        assert "printable" in client.refusal("rename", old="a", label="a\nb")
        assert not client.get("state")["can_undo"]
    assert contents(tmp_path) == before


def test_a_file_that_cannot_be_written_stops_the_whole_edit(tmp_path):
    write_bird(tmp_path / "day1", 1)
    write_bird(tmp_path / "day2", 1)
    before = contents(tmp_path)
    with reviewing(tmp_path) as client:
        (last := tmp_path / "day2" / "0.csv").chmod(0o444)
        if not os.access(last, os.W_OK):  # root may write anything
            assert f"{last}: is read-only" in client.refusal("rename", old="a", label="x")
        last.chmod(0o640)
        mode = last.stat().st_mode
        (blocker := last.with_name(ORIGINALS)).touch()
        assert f"{last}: cannot be saved" in client.refusal("rename", old="a", label="x")
        assert contents(tmp_path) == before and not list(tmp_path.rglob("*.partial"))
        assert_same(on_disk(tmp_path), shown(client))
        blocker.unlink()
        client.edit("rename", old="a", label="x")
    assert last.stat().st_mode == mode


def test_impossible_edits_are_refused(tmp_path):
    write_bird(tmp_path)
    before = contents(tmp_path)
    with reviewing(tmp_path) as client:
        first, second, third, *_ = client.song(0)
        assert "overlap" in client.refusal("move", id=first["id"], edge="offset_s", time_s=second["offset_s"])
        assert "at least" in client.refusal("move", id=first["id"], edge="offset_s", time_s=0)
        assert "overlap" in client.refusal("join", ids=[first["id"], third["id"]])
        assert "one song" in client.refusal("join", ids=[first["id"], client.song(1)[0]["id"]])
        assert "no longer there" in client.refusal("split", id=10**6)
        gap = {"onset_s": 0, "offset_s": 0.3, "label": "a"}
        assert "no recording" in client.refusal("add", recording=-1, **gap)
        assert "No sound" in client.refusal("add", recording=0, find=True, **gap)
        assert client.ask("/api/sound?recording=0&start_s=0&end_s=1e6")[0] == 400
        assert client.ask("/api/picture?recording=0&start_s=0&end_s=nan&columns=9")[0] == 400
    assert contents(tmp_path) == before


def test_another_programs_work_is_neither_overwritten_nor_undone(tmp_path):
    write_bird(tmp_path)
    theirs = "onset_s,offset_s,label\n1,1.1,theirs\n"
    with reviewing(tmp_path) as client:
        original = (path := tmp_path / "0.csv").read_text()
        client.edit("rename", old="a", label="x")
        path.write_text(theirs)
        assert "another program has changed it" in client.refusal("undo")
        assert not client.edit("undo")["saved"]
        assert path.read_text() == theirs
        assert [syllable["label"] for syllable in client.song(0)] == ["theirs"]
        client.edit("rename", old="theirs", label="ours")
        assert {copy.read_text() for copy in tmp_path.glob(f"{ORIGINALS}/*/0.csv")} == {original, theirs}

        path.write_text("half of a fi")
        gap = {"recording": 0, "onset_s": 2, "offset_s": 2.1, "label": "a"}
        assert "another program has changed it" in client.refusal("add", **gap)
        assert "needs a header row" in client.refusal("add", **gap)
        assert path.read_text() == "half of a fi" and client.get("state")["problems"]
        path.write_text(theirs)
        client.ask("/api/refresh", "{}")
        assert client.edit("add", **gap)["state"]["problems"] == []


def test_a_tab_that_is_behind_cannot_edit(tmp_path):
    write_bird(tmp_path)
    with reviewing(tmp_path) as client:
        seen = client.get("state")
        client.edit("rename", old="a", label="x")
        assert "look again" in client.refusal("rename", seen=seen, old="b", label="x")
    with reviewing(tmp_path) as client:
        assert "look again" in client.refusal("rename", seen=seen, old="b", label="x")


@pytest.mark.parametrize("word", ["Noise", "noise", "UNSURE"])
def test_the_words_noise_and_unsure_start_no_class(tmp_path, word):
    (song,) = write_bird(tmp_path, 1)
    with reviewing(tmp_path) as client:
        client.edit("rename", old="a", label=word)
    expected = [s._replace(label="?") if s.label == "a" else s for s in song]
    assert_same(on_disk(tmp_path), [[s for s in expected if s.label != "?" or word == "UNSURE"]])


@pytest.mark.parametrize(
    ("old", "label", "expected"), [("a", "noise", ["noise", "noise"]), ("noise", "Noise", ["Noise", "a"])]
)
def test_a_labs_own_class_called_noise_stays_a_class(tmp_path, old, label, expected):
    write_bird(tmp_path, 1)
    (tmp_path / "0.csv").write_text("onset_s,offset_s,label\n1,1.1,noise\n2,2.1,a\n")
    with reviewing(tmp_path) as client:
        client.edit("rename", old=old, label=label)
    assert [segment.label for segment in on_disk(tmp_path)[0]] == expected


@pytest.mark.parametrize("suffix", [".csv", ".txt"])
def test_an_edit_beside_a_files_slips_changes_no_other_syllable(tmp_path, suffix):
    write_bird(tmp_path, 1)
    (tmp_path / "0.csv").unlink()
    rows = "1,1.11,a\n1.1,1.21,b\n1.2,1.3,c\n1.5,1.5,point\n2,2.1,d\n"
    text = f"onset_s,offset_s,label\n{rows}" if suffix == ".csv" else rows.replace(",", "\t")
    (tmp_path / f"0{suffix}").write_text(text)
    with reviewing(tmp_path) as client:
        a, b, c, d = (syllable["id"] for syllable in client.song(0))
        client.edit("confirm", ids=[a, c])
        for type, fields in [
            ("relabel", {"ids": [d], "label": "x"}),
            ("relabel", {"ids": [b], "label": "y"}),
            ("move", {"id": b, "edge": "onset_s", "time_s": 1.15}),
            ("relabel", {"ids": [b], "label": ""}),
            ("relabel", {"ids": [b], "label": "b"}),
        ]:
            client.edit(type, **fields)
            assert_same(on_disk(tmp_path), shown(client))
    with reviewing(tmp_path) as client:
        assert [syllable["confirmed"] for syllable in client.song(0)] == [True, False, True, False]


def test_two_label_files_are_not_made_to_disagree(tmp_path):
    (segments,) = write_bird(tmp_path, 1)
    (tmp_path / "0.csv").unlink()
    for name in ("0.wav.not.mat", "0.TextGrid"):
        write_segments(LabelledRecording(tmp_path / "0.wav", tmp_path / name), segments)
    with reviewing(tmp_path) as client:
        assert "Move 0.TextGrid out" in client.refusal("rename", old="a", label="x")
        (tmp_path / "0.TextGrid").unlink()
        client.edit("rename", old="a", label="x")
    assert on_disk(tmp_path)[0][0].label == "x"
