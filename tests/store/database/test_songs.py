import pytest
from rig import Rig, box, song_file

from songbox.analysis import read_songs


@pytest.mark.slow
def test_songs_stay_apart_when_a_reload_begins_the_samples_again(tmp_path):
    for seed in (5, 6):
        song_file(tmp_path / f"{seed}.wav", 2, seed)
    with Rig(tmp_path, [box("box1", file="5.wav", loop=True)]) as rig:
        rig.expect("bout", 2)
        rig.reload([box("box1", file="6.wav", loop=True)])
        rig.expect_more("bout", 2)
        rig.stop()
    bouts = rig.select("bout")
    assert [bout["onset_sample"] for bout in bouts] != sorted(bout["onset_sample"] for bout in bouts)
    assert [list(song.labels) for song in read_songs(tmp_path / "state")] == [
        bout["labels"] for bout in bouts
    ]
