import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from songbox.errors import SongboxError
from songbox.recordings.formats import named_columns
from songbox.recordings.formats.named_columns import has_columns, read_columns

ALIASES = {"unit": ("cluster_id",), "time_s": ("time",)}


def read(tmp_path, text, **options):
    (path := tmp_path / "table.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_columns(path, aliases=ALIASES, **({"numbers": ["time_s"], "texts": ["unit"]} | options))


@pytest.mark.parametrize(
    "text",
    [
        "unit,time_s\na,1.5\nb 2,2\na,-3.25\n",
        "\ufeffUnit;Time (s)\r\na;1,5\r\nb 2;2\r\n;\r\na;-3,25",
        'Bird red12\n\n"","cluster_id","time"\n"1","a",1.5\n"2","b 2",2e0\n\n"3","a",-3.25\n',
        "time_s\tnote\tunit\t\n1.5\té\t a\t\n 2\t\tb\N{NO-BREAK SPACE}2\n-3.25\t\ta \t\n",
        'unit   time_s\na      1.5\n"b 2"  2\na    -3.25\n',
        'time_s, unit\n1.5, "a"\n2, "b 2"\n-3.25, a\n',
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, text):
    numbers, texts = read(tmp_path, text)
    assert numbers["time_s"].tolist() == [1.5, 2, -3.25]
    assert (texts["unit"].values, texts["unit"].cells()) == (["a", "b 2"], ["a", "b 2", "a"])
    assert has_columns(tmp_path / "table.csv", ["unit"] * 2, ALIASES)
    assert not has_columns(tmp_path / "table.csv", ["stimulus"])


@pytest.mark.parametrize("text", ["1.5\n2\n", "1,5\n\n2\n", "Time (s)\n1,5\n2", "pulse,time\n1,1.5\n2,2\n"])
def test_one_column_of_numbers_needs_no_header(tmp_path, text):
    assert read(tmp_path, text, texts=[]).numbers["time_s"].tolist() == [1.5, 2]


def test_a_last_row_of_sums_is_passed_over(tmp_path):
    assert read(tmp_path, "unit,time_s\na,1\na,2\nTotal,3\n,\n").numbers["time_s"].tolist() == [1, 2]
    assert read(tmp_path, "unit,time_s\ntotal,1\ntotal,2\n").numbers["time_s"].tolist() == [1, 2]


def test_an_optional_column_may_be_missing_or_empty(tmp_path):
    wanted = {
        "numbers": ["time_s", "end_s"],
        "texts": ["unit", "note"],
        "optional": ["end_s", "unit", "note"],
    }
    numbers, texts = read(tmp_path, "time_s,end_s,unit\n1,,\n2,3,a\n", **wanted)
    np.testing.assert_array_equal(numbers["end_s"], [np.nan, 3])
    assert np.isnan(read(tmp_path, "time_s,end_s\n1,NA\n", **wanted).numbers["end_s"]).all()
    assert {name: column.cells() for name, column in texts.items()} == {"unit": ["", "a"]}
    assert not len(read(tmp_path, "time_s\n", **wanted).numbers["time_s"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "unit, time_s; the file is empty"),
        ("unit,time (ms)\na,1\n", "starts with 'unit,time .ms.'"),
        ("unit,time_s,time_s\na,1,2\n", "exactly one column named time_s"),
        ("unit,time_s\na,1\na,1,5\n", "row 3: has 3 cells"),
        ("unit,time_s\na,1\n\na,nan\n", "row 4: time_s is 'nan'"),
        ("unit,time_s\na,1\n,2\n", "row 3: unit is empty"),
        ("unit,time_s\n,\n" + "a,1\n" * 50 + ",2\n", "row 53: unit is empty"),
        ("unit time ms\na 1\n", "needs a header"),
        ('time_s,unit\n1,"a\n2,b\n3,c"\n', "row 2: a quotation mark"),
        ('unit,time_s\na,"1\n', "row 2: a quotation mark"),
        ("unit;time_s\n" + "a;1.5\n" * 50 + "a;1,500\n", "row 52: .* mix decimal"),
        ("unit;time_s\na;1,500\n" + "a;1\n" * 50 + "a;1.5\n", "row 53: .* mix decimal"),
        ("unit,time_s\n" + "a" * 300, "a line may hold"),
        ("unit,time_s\na,1\n".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_bad_table_is_refused_with_the_cause(tmp_path, monkeypatch, text, message):
    monkeypatch.setattr(named_columns, "_BLOCK", 100)
    with pytest.raises(SongboxError, match=f"table.csv.*{message}"):
        read(tmp_path, text)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    st.lists(st.tuples(st.text('ab "', max_size=3), st.text('12.-e "', min_size=1, max_size=3)), max_size=3)
)
def test_both_ways_of_parsing_agree(tmp_path_factory, rows):
    def outcome(text):
        try:
            numbers, texts = read(tmp_path_factory.getbasetemp(), text)
        except SongboxError:
            return None
        return numbers["time_s"].tolist(), texts["unit"].cells()

    text = "".join(f"{unit},{time}\n" for unit, time in rows)
    # A row of empty cells takes its block to the parser that goes cell by cell.
    assert outcome(f"unit,time_s\n{text}") == outcome(f"unit,time_s\n,,\n{text}")
