import hashlib
import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

import grimp
import pytest
from filelock import FileLock
from hypothesis import settings

import songbox
from songbox.demo import MODEL_PATH, synth

settings.register_profile("quick", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("quick")

# A shell's background job ignores Ctrl-C, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

ROOT = Path(__file__).parent.parent


def pytest_sessionstart(session):
    """Compiles the numba code once. Otherwise every worker and daemon would do so at the same time."""
    if not hasattr(session.config, "workerinput"):
        from songbox.acoustics.measuring import warm_up
        from songbox.recogniser import Recogniser

        Recogniser([songbox.load_model(MODEL_PATH)], "cpu")
        warm_up()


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


def training_digest():
    """A hash of torch's version and of every module that training imports, directly or not."""
    graph = grimp.build_graph("songbox", "songbox_training", cache_dir=None)
    modules = {"songbox.cli.train", "songbox.demo.synth"}
    modules |= {upstream for module in modules for upstream in graph.find_upstream_modules(module)}
    sources = [__file__, *(find_spec(module).origin for module in sorted(modules))]
    content = b"".join(Path(source).read_bytes() for source in sources) + version("torch").encode()
    return hashlib.sha256(content).hexdigest()[:12]


@contextmanager
def cached_models(request, name):
    """A folder that this process alone may fill. It is kept until the code that makes models changes."""
    given = os.environ.get("SONGBOX_TEST_MODELS")
    folder = Path(given or request.config.cache.mkdir(f"models-{training_digest()}"))
    with FileLock(folder / f"{name}.lock"):
        yield folder


@pytest.fixture(scope="session")
def shared():
    """The folder of real, labelled song."""
    folder = Path(os.environ.get("SONGBOX_DATA", ROOT.parent / "shared"))
    if not (folder / "song").is_dir():
        pytest.skip(f"no real song in {folder}; set SONGBOX_DATA to the folder that holds song/")
    return folder


@pytest.fixture(scope="session")
def model_paths(request, tmp_path_factory):
    """Models of synthetic birds 0 and 1."""
    with cached_models(request, "synthetic") as folder:
        if not (path := folder / "bird1.songbox").exists():
            synth.write_recordings(song := tmp_path_factory.mktemp("synthetic1"), bird=1, seconds=60, seed=0)
            songbox.train(song, path, steps=400)
    return [MODEL_PATH, path]


@pytest.fixture(scope="session")
def real_models(request, shared):
    """Models of two real finches, by name, trained on two minutes of song with the defaults."""
    with cached_models(request, "real") as folder:
        models = {bird: folder / f"{bird}.songbox" for bird in ("bird0", "gy6or6")}
        train_together(
            [shared / "song" / bird / "train-2min", "--out", path]
            for bird, path in models.items()
            if not path.exists()
        )
    return models
