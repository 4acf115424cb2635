import sys
from datetime import UTC, datetime

import numpy as np
import pytest

from songbox.analysis.spikes.units import read_units
from songbox.errors import SongboxError

PARAMS = (
    "dat_path = r'D:\\m\xfcller\\a.bin'\nraise SystemExit\n# sample_rate = 1\nsample_rate = 20000.  # Hz\n"
)


def summary(path):
    units, noise = read_units(path)
    return [(unit.name, unit.times_s.tolist(), unit.group) for unit in units], noise


@pytest.fixture
def phy(tmp_path):
    """Kilosort found templates 0, 1 and 2. In Phy, 0 and 1 were merged as cluster 10."""
    np.save(tmp_path / "spike_times.npy", np.array([[20_000], [30_000], [40_000], [50_000]], np.uint64))
    np.save(tmp_path / "spike_templates.npy", np.array([[1], [2], [0], [3]], np.uint32))
    np.save(tmp_path / "spike_clusters.npy", np.array([10, 2, 10, 3], np.int32))
    (tmp_path / "params.py").write_bytes(PARAMS.encode("cp1252"))
    (tmp_path / "cluster_KSLabel.tsv").write_text("cluster_id\tKSLabel\n0\tgood\n1\tmua\n2\tmua\n3\tgood\n")
    (tmp_path / "cluster_group.tsv").write_text("cluster_id\tgroup\n2\t\n3\tnoise\n10\tgood\n")
    return tmp_path


def test_a_table_gives_its_units_in_natural_order(tmp_path):
    (path := tmp_path / "spikes.csv").write_text("time,cluster_id\n3,u10\n1,u10\n-2,u9\n")
    assert summary(path) == ([("u9", [-2], None), ("u10", [1, 3], None)], 0)


def test_units_that_are_numbered_within_each_channel_are_not_merged(tmp_path):
    (path := tmp_path / "spikes.csv").write_text("Channel,Unit,Timestamp\n1,1,0.5\n2,2,0.6\n1,1,0.7\n")
    assert summary(path) == ([("1", [0.5, 0.7], None), ("2", [0.6], None)], 0)
    path.write_text(f"{path.read_text()}2,1,0.8\n")
    with pytest.raises(SongboxError, match="unit 1 has more than one channel"):
        read_units(path)


def test_phy_curation_is_honoured_and_its_python_is_not_run(phy):
    assert summary(phy) == summary(phy / "params.py") == ([("2", [1.5], None), ("10", [1, 2], "good")], 1)
    (phy / "spike_clusters.npy").unlink()
    (phy / "cluster_group.tsv").unlink()
    uncurated = [("0", [2], "good"), ("1", [1], "mua"), ("2", [1.5], "mua"), ("3", [2.5], "good")]
    assert summary(phy) == (uncurated, 0)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("spike_times.npy", None, "has no spike_times.npy"),
        ("spike_times.npy", np.array([1, 2, 3, {}], object), "not a whole .npy file of numbers"),
        ("spike_times.npy", b"\x93NUMPY\x01\x00\x10\x00{'descr': (((((\n", "not a whole .npy file"),
        ("spike_times.npy", np.array([0.5, 1, 2, 3]), "one whole number for each spike"),
        ("spike_times.npy", np.ones((2, 2), int), "one list of numbers"),
        ("spike_clusters.npy", np.array([1]), "has 1 spikes, but spike_times.npy has 4"),
        ("spike_clusters.npy", np.array([3] * 4), "no spikes except noise"),
        ("params.py", None, "params.py: "),
        ("params.py", b"sample_rate = 30 * 1000\n", "needs a line with the sample rate"),
        ("params.py", b"sample_rate = 30\n", "needs a line with the sample rate"),
        ("cluster_group.tsv", b"3\tnoise\n", "needs a header row"),
    ],
)
def test_a_damaged_folder_is_refused(phy, name, content, message):
    (phy / name).unlink()
    if isinstance(content, bytes):
        (phy / name).write_bytes(content)
    elif content is not None:
        np.save(phy / name, content)
    with pytest.raises(SongboxError, match=message):
        read_units(phy)


@pytest.mark.slow
def test_nwb_units_come_with_their_names_quality_and_intervals(tmp_path):
    pynwb = pytest.importorskip("pynwb")

    def write(units):
        file = pynwb.NWBFile("playback", "1", datetime(2026, 3, 20, tzinfo=UTC))
        for column in ("unit_name", "quality") if units else ():
            file.add_unit_column(column, column)
        for name, quality, times_s in units:
            intervals = [[5.0, 9.0], [0.0, 2.0], [2.0, 4.0]]
            file.add_unit(spike_times=times_s, obs_intervals=intervals, unit_name=name, quality=quality)
        with pynwb.NWBHDF5IO(tmp_path / "a.nwb", "w") as io:
            io.write(file)
        return tmp_path / "a.nwb"

    path = write([("b", "good", [2.0, 1.0]), ("a", "mua", []), ("c", "Noise", [3.0])])
    assert summary(path) == ([("a", [], "mua"), ("b", [1, 2], "good")], 1)
    assert read_units(path)[0][0].recorded_s.tolist() == [[0, 4], [5, 9]]
    with pytest.raises(SongboxError, match="no table of units"):
        read_units(write([]))
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(SongboxError, match="cannot be read as an NWB file"):
        read_units(path)


def test_nwb_without_pynwb_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pynwb", None)
    with pytest.raises(SongboxError, match="`nwb` extra"):
        read_units(tmp_path / "a.nwb")
