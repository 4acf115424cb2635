"""A recording's clock time, from its name or its .rec file."""

from datetime import datetime

import pytest

from songbox.recordings.clock import start_time
from songbox.recordings.notices import warn_once

REC = "File created: Thu, Mar 22, 2012, 09:01:49\r\n\r\nADFREQ = 32000\r\nChans = 1\r\n"


@pytest.mark.parametrize(
    "suffix", [".wav", ".FLAC", ".csv", ".wav.not.mat", ".Table.1.selections.txt", ".TextGrid", ""]
)
@pytest.mark.parametrize(
    ("stem", "expected"),
    [
        ("red12_2026-03-28T143005_250+0900_box1_unlabelled", "2026-03-28T05:30:05.250Z"),
        ("gy6or6_baseline_220312_0901.106", "2012-03-22T09:01"),
        ("gy6or6_baseline_240312_1112_2414", "2012-03-24T11:12"),
        ("or60yw70_300912_0725.437", "2012-09-30T07:25"),
        ("G402_43362.23322048_9_19_6_28_42", "2018-09-19T06:28:42.048"),
        ("G402_43362_23357366_9_19_6_29_17", "2018-09-19T06:29:17.366"),
        ("R3277_40905.406363_12_28_11_17_16", "2011-12-28T11:17:16"),
        ("G402_43362.23322048_9_20_6_28_42", None),
        ("bird_321312_0901.1", None),
        ("WhiLbl0010_110502-DC-22", None),
        ("001", None),
    ],
)
def test_names_give_the_time(tmp_path, stem, suffix, expected):
    assert start_time(tmp_path / (stem + suffix)) == (
        expected and datetime.fromisoformat(expected).timestamp()
    )


@pytest.mark.parametrize("stem", ["song", "song.106", "gy6or6_baseline_220312_0901.106"])
@pytest.mark.parametrize("suffix", [".cbin", ".wav", ".cbin.not.mat", ".csv"])
def test_a_rec_file_gives_the_time_to_the_second(tmp_path, stem, suffix):
    (tmp_path / f"{stem}.rec").write_text(REC)
    assert start_time(tmp_path / (stem + suffix)) == datetime(2012, 3, 22, 9, 1, 49).timestamp()


@pytest.mark.parametrize("line", ["Hallo 123", "Thu, Mar 42, 2012, 09:01:49", "03/04/2012 09:01:49"])
def test_a_rec_file_without_a_clear_date_gives_none(tmp_path, line):
    (tmp_path / "song.rec").write_text(f"File created: {line}\n")
    assert start_time(tmp_path / "song.wav") is None


def test_a_date_that_may_have_the_year_first_is_not_guessed(tmp_path, caplog):
    warn_once.cache_clear()
    assert start_time(tmp_path / "bird_240312_090149.3.wav") is None
    assert "the day or the year may be first" in caplog.text
    assert start_time(tmp_path / "bird_240312_090149.3.cbin") == datetime(2012, 3, 24, 9, 1, 49).timestamp()
