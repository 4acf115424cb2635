import shutil
import stat

import pytest
from records import serials
from rig import Rig, box, saved_song, song_file, wait_for
from systems import require_linux

from songbox.demo import MODEL_PATH
from songbox.model import load_model
from songbox.store.database.writer import DatabaseWriter


def test_a_new_state_folder_is_closed_to_others(tmp_path, group_umask):
    require_linux("the modes of files")
    DatabaseWriter(tmp_path / "state").close()
    assert stat.S_IMODE((tmp_path / "state").stat().st_mode) == 0o770


@pytest.mark.slow
def test_the_daemon_outlives_the_removal_of_its_folder_and_keeps_its_models(tmp_path):
    require_linux("an open file is moved or deleted")
    shutil.copy(MODEL_PATH, own := tmp_path / "own.songbox")
    copy = tmp_path / f"state/models/{load_model(own).hash}.songbox"
    boxes = [box("box1", model=own, file=song_file(tmp_path / "a.wav", 2), loop=True)]
    with Rig(tmp_path, boxes) as rig:
        rig.expect("bout")
        assert copy.exists()
        (tmp_path / "state").rename(tmp_path / "gone")
        wait_for(lambda: "was moved" in rig.get("/healthz")[1] and copy.exists(), lambda: rig.log)
        assert rig.metric("songbox_state_displaced") == 1
        rig.expect_more("bout")
        rig.stop()
    own.unlink()
    assert load_model(copy).hash == rig.select("syllable")[0]["model"] and saved_song(tmp_path)
    kept = serials(tmp_path / "gone/songbox.sqlite") + serials(tmp_path / "state/songbox.sqlite")
    assert kept == [event["serial"] for event in rig.select("syllable")]
