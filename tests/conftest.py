import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from songbox.demo import MODEL_PATH, synth

settings.register_profile("quick", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("quick")

ROOT = Path(__file__).parent.parent


def train_together(jobs):
    """Run `songbox train` once for each list of arguments, all at the same time."""
    trainings = [
        subprocess.Popen(
            [sys.executable, "-m", "songbox", "train", *map(str, arguments)],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        for arguments in jobs
    ]
    outputs = [training.communicate()[0] for training in trainings]
    assert not any(training.returncode for training in trainings), outputs


@pytest.fixture(scope="session")
def shared():
    """The folder of real, labelled song."""
    folder = Path(os.environ.get("SONGBOX_DATA", ROOT.parent / "shared"))
    if not (folder / "song").is_dir():
        pytest.skip(f"no real song in {folder}; set SONGBOX_DATA to the folder that holds song/")
    return folder


@pytest.fixture(scope="session")
def model_paths(tmp_path_factory):
    """Models of synthetic birds 0 and 1."""
    folder = tmp_path_factory.mktemp("synthetic1")
    synth.write_recordings(folder / "song", bird=1, seconds=60, seed=0)
    train_together([[folder / "song", "--out", folder / "bird1.songbox", "--steps", 400]])
    return [MODEL_PATH, folder / "bird1.songbox"]


@pytest.fixture(scope="session")
def real_models(shared, tmp_path_factory):
    """Models of two real finches, by name, trained on two minutes of song with the defaults."""
    folder = tmp_path_factory.mktemp("real")
    models = {bird: folder / f"{bird}.songbox" for bird in ("bird0", "gy6or6")}
    train_together([shared / "song" / bird / "train-2min", "--out", path] for bird, path in models.items())
    return models
