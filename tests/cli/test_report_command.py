"""`songbox report`, from each kind of source."""

import base64
import csv
import json
import re
import sqlite3
from contextlib import closing
from unittest.mock import Mock
from xml.etree import ElementTree

import numpy as np
import pytest
import soundfile
from known_grammars import song, table_text
from msgspec.structs import asdict
from planted_song import PHASES, PITCH_HZ, START, bout_times, renditions, store_experiment, store_rows
from records import status
from typer.testing import CliRunner

from songbox.cli import app
from songbox.demo import synth
from songbox.errors import SongboxError
from songbox.offline import measure
from songbox.recordings.masks import Metadata, SavedMask
from songbox.store.database.export import export

BOUTS = 40
PHASE_OF = np.repeat(PHASES, BOUTS)


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


@pytest.fixture
def report(tmp_path):
    """Runs the command, and gives its output and a function that picks rows from its tables."""

    def reported(source, *options):
        output = run("report", source, "--csv", tmp_path / "csv", *options)
        tables = {
            path.stem: list(csv.DictReader(path.read_text("utf-8").splitlines()))
            for path in (tmp_path / "csv").glob("*.csv")
        }
        return output, lambda name, **cells: [row for row in tables[name] if cells.items() <= row.items()]

    return reported


def exported(path, what):
    with path.with_name(f"{what}.csv").open("w", encoding="utf-8", newline="") as out:
        export(path, what, None, -np.inf, np.inf, out)
    return out.name


def column(rows, name):
    return [float(row[name] or "nan") for row in rows]


def stored(folder, shift_hz=0, catch_share=0.3, **options):
    shifts_hz = shift_hz * (PHASE_OF == "training")
    columns = renditions(np.random.default_rng(1), bout_times(3, BOUTS), PHASE_OF, shifts_hz, 0, catch_share)
    store_experiment(path := folder / "songbox.sqlite", columns, **options)
    return path


@pytest.mark.parametrize("version", [2, 3])
def test_learning_is_read_from_the_database_and_from_its_export(tmp_path, report, version):
    path = stored(tmp_path, 70, version=version)
    output, rows = report(tmp_path)
    assert rows("phases") == report(exported(path, "renditions"))[1]("phases")
    for row, planted_hz in zip(rows("phases"), (70, 70, 0), strict=True):
        assert planted_hz - 50 < float(row["shift_hz_low"]) < planted_hz < float(row["shift_hz_high"])
        assert row["bouts"] == "10"
    assert [row["phase"] for row in rows("learning", by="day")] == list(PHASES)
    for unit, shift in (("hz", 70), ("cents", 60), ("sd", 2)):
        without_noise = column(rows("learning", by="day"), f"without_noise_shift_{unit}")
        assert without_noise == pytest.approx([0, shift, 0], abs=shift / 4)
    assert "end of training, in the trials without noise: +" in output
    assert re.findall("end of (\\w+).*no clear shift", output) == ["washout"]


def test_format_1_gives_durations_and_tempo(tmp_path, report):
    output, rows = report(stored(tmp_path, catch_share=1, version=1))
    assert output.startswith("120 bouts, 4,320 syllables, 6 classes, 2026-03-02 08:00 to 2026-03-04 19:56")
    assert {row["feature"] for row in rows("features")} == {"duration_ms", "gap_before_ms"}
    assert column(rows("features", label="d", by="day"), "mean") == pytest.approx([55] * 3 + [50] * 3)
    assert column(rows("tempo", by="hour"), "syllables_per_s") == pytest.approx([10] * 12)


def test_noise_does_not_shift_the_features_of_the_classes_that_it_covers(tmp_path, report):
    path = stored(tmp_path)
    _, rows = report(path)
    assert rows("features") == report(exported(path, "syllables"))[1]("features")
    with closing(sqlite3.connect(path)) as database:
        query = "SELECT avg(pitch_hz) FROM syllables WHERE label = ? AND onset_time BETWEEN ? AND ?"
        for label, usual_hz in (("e", PITCH_HZ), ("f", 3000)):
            (training,) = rows("features", label=label, feature="pitch_hz", period="2026-03-03")
            (heard_hz,) = database.execute(query, (label, START + 86_400, START + 170_000)).fetchone()
            assert float(training["mean_low"]) < usual_hz < float(training["mean_high"]) < heard_hz


def test_a_wrong_value_is_left_out_of_a_class_and_counted(tmp_path, report):
    with closing(sqlite3.connect(path := stored(tmp_path))) as database, database:
        database.execute("UPDATE syllables SET amplitude_db = 20, pitch_hz = 3900 WHERE serial = 60")
    output, rows = report(path)
    assert "Left out as outliers: 2 of" in output
    for feature, sd in (("amplitude_db", 1), ("pitch_hz", 20)):
        days = rows("features", label="c", feature=feature, by="day")
        assert column(days, "outliers") == [1, 0, 0]
        assert column(days, "sd") == pytest.approx([sd] * 3, rel=0.15)


def test_without_catch_trials_a_covered_class_has_no_features(tmp_path, report):
    output, rows = report(stored(tmp_path, catch_share=0))
    known = {
        label: [bool(row["mean"]) for row in rows("features", label=label, feature="pitch_hz", by="day")]
        for label in "efa"
    }
    assert known == {"e": [True, False, True], "f": [True, False, True], "a": [True] * 3}
    assert "Some features of e f are left out" in output


def test_a_branch_is_split_by_kind_of_bout_and_masked_syllables_are_unknown(tmp_path, report):
    trials = [None] * BOUTS + ["catch", "feedback"] * 18 + [None] * (4 + BOUTS)
    shares = np.where(PHASE_OF == "training", 0.4, 0.9)
    _, rows = report(stored(tmp_path, e_shares=shares, trials=trials), "--branch", "cd", "--branch", "e")
    after_d = rows("branch_kinds", context="c d", next="e")
    assert [(row["kind"], int(row["bouts"]), int(row["visits"])) for row in after_d] == [
        ("baseline", 40, 240), ("catch", 18, 108), ("feedback", 18, 108),
        ("other", 4, 24), ("washout", 40, 240),
    ]  # fmt: skip
    for row, change in zip(after_d[1:], (-0.5, -0.5, -0.5, 0), strict=True):
        assert float(row["change_low"]) < change < float(row["change_high"])
    assert float(after_d[1]["change_high"]) < 0
    assert [row["period"] for row in rows("branches", context="c d", next="x", kind="catch")] == [
        "2026-03-03"
    ]
    after_e = {
        row["kind"]: (row["probability"], int(row["unknown"]) > 0)
        for row in rows("branch_kinds", context="e")
    }
    assert (after_e["catch"], after_e["feedback"]) == (("1", False), ("1", True))


def test_a_bout_has_the_phase_of_its_date_though_the_target_was_not_sung(tmp_path, report):
    """Training begins inside a bout, its first 3 whole bouts wait for a threshold, and then `e` dies out."""
    trials = [None] * (BOUTS + 3) + ["feedback"] * (BOUTS - 3) + [None] * BOUTS
    shares = np.where(np.isin(np.arange(3 * BOUTS), [BOUTS - 1, *range(75, 85)]), 0, 1)
    dates = {"training_from": "2026-03-02 19:56:42", "washout_from": "2026-03-04"}
    with (
        closing(sqlite3.connect(path := stored(tmp_path, e_shares=shares, trials=trials))) as database,
        database,
    ):
        for table in ("triggers", "escapes"):
            database.execute(f"UPDATE {table} SET settings = ?", (json.dumps(dates),))
    found = report(path, "--branch", "d")[1]("branch_kinds", next="e")
    assert [(row["kind"], int(row["bouts"])) for row in found] == [
        ("baseline", 39), ("feedback", 37), ("other", 3), ("washout", 40),
    ]  # fmt: skip


def test_a_branch_pools_its_contexts_and_stays_inside_a_bout(tmp_path, report):
    songs = [song(labels, START + 60 * n) for n, labels in enumerate(["adebdfcd?ad", "fadeadebde"] * 5)]
    (path := tmp_path / "labels.csv").write_text(table_text(songs))
    _, rows = report(path, "--branch", "d", "--branch", "^")
    cells = "context", "next", "visits", "unknown", "endings", "probability"
    assert [" ".join(map(row.get, cells)) for row in rows("branch_kinds")] == [
        "d e 25 5 5 0.8", "d f 25 5 5 0.2", "^ a 10 0 0 0.5", "^ f 10 0 0 0.5",
    ]  # fmt: skip


def test_another_bird_is_left_out_and_losses_are_named(tmp_path, report):
    with closing(sqlite3.connect(path := stored(tmp_path))) as database, database:
        for table in ("syllables", "bouts", "triggers", "escapes"):
            database.execute(f"UPDATE {table} SET wrong_bird = onset_time > {START + 1.9 * 86_400}")
        database.execute(
            "INSERT INTO losses VALUES ('box1', 'red12', 'audio', ?, ?, 'unplugged')", (START, START + 9)
        )
    output, rows = report(path)
    assert "40 bouts are left out" in output
    assert "unplugged" in output
    assert output.startswith("80 bouts")
    assert {row["phase"] for row in rows("learning")} == {"baseline", "training"}
    output, rows = report(path, "--since", "2026-03-03", "--until", "2026-03-03", "--bird", "red12")
    assert output.startswith("40 bouts")
    assert "There is no baseline here" in output


def test_a_box_without_a_model_shows_development(tmp_path, report):
    rows = []
    for serial in range(60):
        day, onset = serial // 20, 6400 * (serial % 20)
        times = START + 86_400 * day + (onset + np.array([0, 1600 * (day + 1)])) / 32_000
        place = {"box": "box1", "bird": "young", "run": f"run{day}", "serial": serial, "wiener_entropy": -day}
        rows.append(place | {"onset_time": times[0], "offset_time": times[1]})
        rows[-1] |= {"onset_sample": onset, "offset_sample": onset + 1600 * (day + 1)}
    started = asdict(status("run0", 0, START)) | {"bird": "young", "alerts": "{}"}
    store_rows(path := tmp_path / "songbox.sqlite", {"sounds": rows, "statuses": [started]})
    for source in (path, exported(path, "sounds")):
        cells = report(source)[1]("development", feature="wiener_entropy")
        assert [row["day"] for row in cells] == ["2026-03-02", "2026-03-03", "2026-03-04"]
        assert column(cells, "duration_to_ms") == pytest.approx([50, 100, 150], abs=4)
        edges = column(report(source)[1]("durations"), "duration_to_ms")
        assert edges == np.round(edges).tolist()  # Other bins would hold unequal numbers of whole values.
        assert column(cells, "to") == pytest.approx([0, -1, -2], abs=0.1)


@pytest.mark.slow
def test_recordings_without_labels_show_development_and_agree_with_their_table(tmp_path, report, monkeypatch):
    (folder := tmp_path / "juvenile").mkdir()
    for day, length_ms in ((2, 60), (3, 120)):
        tone = 0.3 * np.sin(2 * np.pi * 3000 * np.arange(32 * length_ms) / 32_000)
        audio = np.r_[np.zeros(32_000), np.tile(np.r_[tone, np.zeros(2000)], 10), np.zeros(32_000)]
        audio += np.random.default_rng(0).normal(0, 0.001, len(audio))
        soundfile.write(folder / f"2026-03-0{day}T120000_000+0000_box.wav", audio, 32_000)
    output, rows = report(folder, "--out", tmp_path / "report.html")
    assert output.startswith("20 sounds without labels")
    assert 'alt="Duration against each feature"' in (tmp_path / "report.html").read_text("utf-8")
    assert column(rows("features", feature="duration_ms", by="day"), "mean") == pytest.approx(
        [60, 120], abs=8
    )
    pitches = rows("development", feature="pitch_hz")
    assert sum(column(pitches, "sounds")) == 20
    assert column(pitches, "from") == pytest.approx([3000] * len(pitches), abs=10)
    run("measure", folder, "--out", tmp_path / "measures.csv")
    assert report(tmp_path / "measures.csv")[1]("features") == rows("features")
    monkeypatch.setattr(measure, "find_sounds", searched := Mock(wraps=measure.find_sounds))
    for limit in (["--since", "2026-03-03T12:00:00.5+00:00"], ["--until", "2026-03-03T00:00+00:00"]):
        searched.reset_mock()
        assert report(folder, *limit)[0].startswith("10 sounds")
        assert searched.call_count == 1


@pytest.mark.slow
def test_in_saved_song_a_target_under_noise_counts_but_its_class_has_no_features(tmp_path, report):
    audio, segments = synth.sing(0, 12, seed=0)
    targets = [place for place, segment in enumerate(segments) if segment.label == "e"][::2]
    edges = [[round(32_000 * time_s) for time_s in segments[place][:2]] for place in targets]
    masks = [SavedMask(onset, offset, onset + 600, "e") for onset, offset in edges]
    synth.write_recording(path := tmp_path / "song.wav", audio, segments)
    usual = report(path, "--branch", "d")[1]("branch_kinds")
    hidden = [each._replace(label="?") if place in targets else each for place, each in enumerate(segments)]
    synth.write_recording(path, audio, hidden)
    path.write_bytes(path.read_bytes() + Metadata("song", masks).as_chunk())
    output, rows = report(path, "--branch", "d")
    assert rows("branch_kinds") == usual
    assert "Some features of e are left out" in output
    run("measure", path, "--out", tmp_path / "measures.csv")
    output, rows = report(tmp_path / "measures.csv", "--branch", "d")
    assert {row["mean"] for row in rows("features", label="e")} == {""}
    assert "the probabilities are biased" in output


@pytest.mark.slow
def test_users_text_stays_text(tmp_path, report):
    columns = renditions(np.random.default_rng(0), START + 7 * np.arange(30), np.repeat(PHASES, 10))
    columns["target"][:] = "=<i>$\\no{$"
    labels = ["<script>", "<script>", "=1+$\\no{$", "f", "f", "f"]
    store_experiment(tmp_path / "songbox.sqlite", columns, version=2, bird="<b>", labels=labels)
    _, rows = report(tmp_path, "--branch", "<script>", "--out", tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert not re.search("<(script|i|b)>", page)
    assert "Song of &lt;b&gt;" in page
    figures = [base64.b64decode(svg) for svg in re.findall(r'<img src="[^,]*,([^"]+)', page)]
    assert "Next is =1+$\\no{$" in ElementTree.fromstring(figures[1]).itertext()
    assert rows("features", label="'=1+$\\no{$")
    assert {row["target"] for row in rows("learning")} == {"'=<i>$\\no{$"}
    saved = [base64.b64decode(table) for table in re.findall(r'href="data:text/csv;base64,([^"]+)', page)]
    assert len(saved) == len(figures) == 6
    assert saved[0] == (tmp_path / "csv" / "learning.csv").read_bytes()


def test_mistakes_are_named_and_nobodys_file_is_replaced(tmp_path):
    path = stored(tmp_path)
    (tmp_path / "tempo.csv").write_text("my own work")
    for arguments, message in [
        ([path, "--branch", "q"], "no label 'q'; the labels are a b c d e f"),
        ([path, "--branch", "b b"], "no known syllable follows 'b b'"),
        ([path, "--bird", "blue"], "choose with --bird from red12"),
        ([path, "--since", "2026-04-01"], "holds no song in that time range"),
        ([path, "--model", path], "--model applies only to a recording"),
        ([path, "--csv", tmp_path], "tempo.csv: left as it is"),
        ([path, "--csv", tmp_path / "tempo.csv"], "tempo.csv: is not a folder"),
        ([exported(path, "triggers")], "one side of the threshold"),
        ([exported(path, "bouts")], "holds bouts"),
    ]:
        with pytest.raises(SongboxError, match=message):
            run("report", *arguments)
