import base64
import json
import re
import subprocess
import sys
from datetime import datetime
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st
from known_grammars import days_of_song, song, table_text
from stored_song import state
from typer.testing import CliRunner

from songbox.analysis import read_songs
from songbox.cli import app
from songbox.errors import SongboxError
from songbox.recordings.days import read_recordings

HEADER = "start,recording,onset_s,offset_s,label\n"


def grammar(*arguments):
    return CliRunner().invoke(app, ["grammar", *map(str, arguments)], catch_exceptions=False).stdout


def written(path, text):
    path.write_text(text, encoding="utf-8")
    return path


def figures_of(page):
    found = re.findall(r'<img src="data:image/svg\+xml;base64,([^"]+)', page)
    return [ElementTree.fromstring(base64.b64decode(svg)) for svg in found]


@pytest.mark.slow
def test_the_whole_report_keeps_labels_as_text(tmp_path):
    names = {"a": "<script>x", "d": "$\\no{$", "b": "=1+[b]", "x": "_さえずり"}
    songs = days_of_song(3, lambda day, _: 0.9 if day == 2 else 0.4, songs_a_day=40)
    songs = [own._replace(labels=[names.get(label, label) for label in own.labels]) for own in songs]
    name = "i.csv" if sys.platform == "win32" else "<i>.csv"  # Windows allows no such name.
    source, out = written(tmp_path / name, table_text(songs)), tmp_path / "report.html"
    result = json.loads(grammar(source, "--json", "--out", out, "--traces", tmp_path / "traces.csv"))

    likelihood = result["likelihood"]
    assert likelihood["first_order"] + 0.05 < min(likelihood["suffix_tree"], likelihood["history_network"])
    assert (result["songs"], len(result["models"]), len(result["hours"])) == (120, 8, 42)
    assert sum(hour["figures"]["syllables"] for hour in result["hours"]) == result["syllables"] == 120 * 31
    assert "f" in {change["context"] for change in result["changes"]}
    page = out.read_text(encoding="utf-8")
    assert "<script" not in page and "<i>" not in page and "&lt;script&gt;x" in page and "http" not in page
    diagram, *others = figures_of(page)
    assert len(others) == 6 and "$\\no{$ =1+[b] _さえずり e" in "".join(diagram.itertext())
    assert ",'=1+[b]," in (tmp_path / "traces.csv").read_text(encoding="utf-8")

    baseline = written(tmp_path / "result.json", json.dumps(result))
    later = json.loads(grammar(source, "--json", "--baseline", baseline, "--since", "2024-05-03"))
    assert (later["hours"], later["changes"]) == (result["hours"][28:], result["changes"])


@pytest.mark.parametrize("syllables", [["aaaaaaaa"], ["a?b?c?d?e?f?g?h"] * 4, ["abcdefgh", "aabbccdd"] * 2])
@pytest.mark.slow
def test_little_song_gives_a_reduced_report(tmp_path, syllables):
    for number, own in enumerate(map(song, syllables)):
        rows = "".join(f"{a},{b},{x}\n" for x, a, b in zip(*own[:3], strict=True))
        written(tmp_path / f"{number}.CSV", "onset_s,offset_s,label\n" + rows)
    summary = grammar(tmp_path, "--out", tmp_path / "report.html")
    assert summary.startswith(f"{len(syllables)} songs") and "has a clock time" in summary
    assert ("not compared" in summary) == (len(syllables) < 4)
    assert figures_of((tmp_path / "report.html").read_text(encoding="utf-8"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--since", "03/04/2024"], "'03/04/2024' is not a clear date"),
        (["--since", "2030-01-01"], "no song in that time range"),
        (["--since", "2024-05-02", "--until", "2024-05-01"], "ends before it begins"),
        (["--bird", "b"], "no bird to choose"),
        (["--out", "SOURCE"], "left as it is"),
        (["--traces", "SOURCE"], "left as it is"),
        (["--baseline", "SOURCE"], "holds no baseline"),
    ],
)
def test_a_mistake_is_named_and_loses_nothing(tmp_path, arguments, message):
    text = table_text(days_of_song(1, songs_a_day=2))
    source = written(tmp_path / "song.csv", text)
    with pytest.raises(SongboxError, match=message):
        grammar(source, *(source if argument == "SOURCE" else argument for argument in arguments))
    assert source.read_text() == text


def test_stored_song_is_cut_at_gaps_and_restarts(tmp_path):
    syllables = [("one", "run1", label, n / 10) for n, label in enumerate("a" * 10 + "b" * 10)]
    syllables += [("one", "run2", "c", 2 + n / 10) for n in range(9)]
    syllables += [("one", "run2", "d", 9 + n / 10) for n in range(8)]
    syllables += [("o'ther", "run1", "z", n / 10) for n in range(20)]
    folder = state(tmp_path, syllables, [("one", "run1", 0.98)])

    def read(*arguments):
        return ["".join(own.labels) for own in read_songs(folder, *arguments)]

    assert read("one") == ["a" * 10, "b" * 10, "c" * 9, "d" * 8]
    assert read("one", 1e9 + 0.1, 1e9 + 2.1) == ["b" * 10, "c" * 9]
    assert read("o'ther") == ["z" * 20]
    with pytest.raises(SongboxError, match="several birds; choose with --bird from o'ther, one"):
        read()
    with pytest.raises(SongboxError, match="file is not a database"):
        read_songs(written(tmp_path / "other.sqlite", "not a database" * 10))


@given(
    st.lists(st.datetimes(datetime(2001, 1, 1), datetime(2040, 1, 1)), max_size=4),
    st.sampled_from(
        ["%Y-%m-%dT%H:%M:00", "%Y/%m/%d %H:%M", "%d.%m.%Y %H:%M", "%m/%d/%y %I:%M %p", "%d %b %Y %H:%M"]
    ),
    st.sampled_from(",;\t"),
)
def test_start_times_may_be_spelt_as_spreadsheets_do(tmp_path_factory, moments, spelling, separator):
    moments = [
        datetime(2012, 3, 22, 8, 57),
        *(own.replace(second=0, microsecond=0, fold=0) for own in moments),
    ]
    rows = "".join(f"{moment:{spelling}},r{number},1,2,a\n\n" for number, moment in enumerate(moments))
    text = "A title\n" + (HEADER.upper() + rows).replace(",", separator)
    recordings = read_recordings(written(tmp_path_factory.mktemp("days") / "days.csv", text))
    assert [own.start_time for own in recordings] == [moment.timestamp() for moment in moments]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("03/04/2012 08:00,r,1,2,a", "row 2: .* if day or month is first"),
        ("13/04/2012 08:00,r,1,2,a\n04/13/2012 08:00,s,1,2,a", "row 2: .* if day or month is first"),
        ("2012-03-22,r,1,2,a", "row 2: .* not a date with a time"),
        ("08:57,r,1,2,a", "row 2: .* not a date with a time"),
        ("40990.37,r,1,2,a", "row 2: .* not a date with a time"),
        ("2012-03-22 08:57,r,1,2,a\n,r,2,3,a", "row 3: start is empty"),
        ("2012-03-22 08:57,r,1,2,a\n2012-03-22T08:57:00,r,1.5,3,a", "row 3: .* overlaps row 2"),
    ],
)
def test_a_bad_table_is_refused_by_row(tmp_path, rows, message):
    with pytest.raises(SongboxError, match=f"days.csv, {message}"):
        read_recordings(written(tmp_path / "days.csv", HEADER + rows))


@pytest.mark.slow
def test_the_core_that_the_daemon_uses_loads_nothing_heavy():
    code = "import sys, songbox.grammar.change, songbox.grammar.figures; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"scipy", "numba", "matplotlib", "torch"} & set(loaded.split())
