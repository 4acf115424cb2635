from pathlib import Path
from urllib.parse import unquote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from songbox.store.song.names import safe_name


@given(st.text(min_size=1, max_size=64), st.text(min_size=1, max_size=64))
def test_a_name_stays_one_visible_part_of_a_path(text, other):
    name = safe_name(text)
    assert Path(name).parts == (name,) and not name.startswith(".") and len(name.encode()) <= 80
    assert (name == safe_name(other)) == (text == other)


@pytest.mark.parametrize("bird", ["con", "Aux", "NUL", "com1", "lpt9", "a:b*?", "red.", "red "])
def test_a_name_that_windows_forbids_still_gives_a_folder(tmp_path, bird):
    (tmp_path / safe_name(bird)).mkdir()
    assert [unquote(folder.name) for folder in tmp_path.iterdir()] == [bird]
