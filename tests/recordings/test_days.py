"""Reading labels without their audio."""

from datetime import UTC, datetime

import pytest

from songbox.errors import SongboxError
from songbox.recordings.clock import _date_order
from songbox.recordings.days import read_folder, read_recordings
from songbox.recordings.notices import warn_once


@pytest.mark.parametrize("zone", ["+01:00", " +0100", " UTC+1", " GMT+0100", " UTC +01:00"])
def test_an_offset_is_ahead_of_utc_however_it_is_spelt(tmp_path, zone):
    (path := tmp_path / "a.csv").write_text(f"start,onset_s,offset_s,label\n2012-03-22 08:57{zone},1,2,a\n")
    [recording] = read_recordings(path)
    assert recording.start_time == datetime(2012, 3, 22, 7, 57, tzinfo=UTC).timestamp()


def test_each_recording_has_its_own_channel(tmp_path, caplog):
    (path := tmp_path / "all.csv").write_text(
        "file,onset_s,offset_s,label,channel\na,1,2,a,1\nb,1,2,b,3\nb,1,2,x,4\n"
    )
    assert [[s.label for s in each.segments] for each in read_recordings(path)] == [["a"], ["b"]]
    assert "1 in a but 3 in b" in caplog.text


@pytest.mark.parametrize("in_table", [False, True])
@pytest.mark.parametrize(
    ("dates", "days"),
    [
        (["240311", "240312", "240313"], ["2024-03-11", "2024-03-12", "2024-03-13"]),
        (["210315", "220315"], ["2015-03-21", "2015-03-22"]),
        (["240311", "240411"], [None, None]),
    ],
)
def test_the_names_together_show_whether_the_day_or_the_year_is_first(
    tmp_path, caplog, dates, days, in_table
):
    warn_once.cache_clear()
    _date_order.cache_clear()
    names = [f"bird_{date}_0901_1" for date in dates]
    if in_table:
        (tmp_path / "all.csv").write_text(
            "file,onset_s,offset_s,label\n" + "".join(f"{n},1,2,a\n" for n in names)
        )
    for name in [] if in_table else names:
        (tmp_path / name).mkdir()
        (tmp_path / name / f"{name}.csv").write_text("onset_s,offset_s,label\n1,2,a\n")
    expected = [day and datetime.fromisoformat(f"{day} 09:01").timestamp() for day in days]
    assert [each.start_time for each in read_folder(tmp_path)] == expected
    assert ("the day or the year may be first" in caplog.text) == (None in days)


def test_a_later_file_of_a_raven_series_gets_no_shifted_clock_time(tmp_path):
    text = "Begin Time (s)\tEnd Time (s)\tBegin File\n61\t62\tbird_300912_0725.4.wav\n"
    (own := tmp_path / "bird_300912_0725.4.Table.1.selections.txt").write_text(text)
    assert read_recordings(own)[0].start_time == datetime(2012, 9, 30, 7, 25).timestamp()
    with pytest.raises(SongboxError, match="without the column `File Offset"):
        read_recordings(own.rename(tmp_path / "series.selections.txt"))
