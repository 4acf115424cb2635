"""Runs the demo: the real daemon, with synthetic finches as its input."""

import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import soundfile

from songbox.demo import MODEL_PATH, synth
from songbox.demo.history import make_up_hours
from songbox.demo.launch import PrivateDaemon, write_config
from songbox.model import load_model
from songbox.song import SAMPLE_RATE
from songbox.store.database.counts import CountsKey
from songbox.web.tokens import new_token, write_token

MADE_UP_HOURS = 23
TARGET = {"name": "d-then-e", "pattern": "d e", "catch_share": 0.2}  # it plays nothing


@contextmanager
def demo_daemon(seconds: float) -> Iterator[PrivateDaemon]:
    """Start a daemon with two boxes. It exits when their birds have sung for this long."""
    # Windows cannot delete a file that one of the daemon's processes still has open.
    with tempfile.TemporaryDirectory(prefix="songbox-demo-", ignore_cleanup_errors=True) as name:
        folder = Path(name)
        boxes, model = [], load_model(MODEL_PATH).hash
        for number in (1, 2):
            path = folder / f"{number}.wav"
            soundfile.write(path, synth.sing(0, seconds, seed=number)[0], SAMPLE_RATE)
            subject = CountsKey(f"box{number}", f"synthetic{number}", model)
            make_up_hours(folder / "state", subject, MADE_UP_HOURS, seed=number)
            box = {"name": subject.box, "bird": subject.bird, "model": MODEL_PATH, "file": path}
            boxes.append(box | {"target": [TARGET] if number == 1 else None})
        write_token(folder / "state", new_token())  # so that the address is known at once
        with closing(PrivateDaemon(write_config(folder, boxes, provider="cpu"))) as daemon:
            print(f"Watch them at {daemon.url} (the hours before this one are made up).")
            yield daemon
