"""Reading labels without their audio."""

from datetime import UTC, datetime

import pytest

from songbox.recordings.days import read_recordings


@pytest.mark.parametrize("zone", ["+01:00", " +0100", " UTC+1", " GMT+0100", " UTC +01:00"])
def test_an_offset_is_ahead_of_utc_however_it_is_spelt(tmp_path, zone):
    (path := tmp_path / "a.csv").write_text(f"start,onset_s,offset_s,label\n2012-03-22 08:57{zone},1,2,a\n")
    [recording] = read_recordings(path)
    assert recording.start_time == datetime(2012, 3, 22, 7, 57, tzinfo=UTC).timestamp()
