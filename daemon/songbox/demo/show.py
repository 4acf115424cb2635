"""The demo: the real daemon, hearing synthetic finches."""

import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import soundfile

from songbox.demo import MODEL_PATH, synth
from songbox.demo.launch import PrivateDaemon, write_config
from songbox.song import SAMPLE_RATE


@contextmanager
def demo_daemon(seconds: float) -> Iterator[PrivateDaemon]:
    """A daemon with two boxes, which exits when they have sung for this long."""
    with tempfile.TemporaryDirectory(prefix="songbox-demo-") as name:
        folder = Path(name)
        boxes = []
        for number in (1, 2):
            path = folder / f"{number}.wav"
            soundfile.write(path, synth.sing(0, seconds, seed=number)[0], SAMPLE_RATE)
            boxes.append(
                {"name": f"box{number}", "bird": f"synthetic{number}", "model": MODEL_PATH, "file": path}
            )
        with closing(PrivateDaemon(write_config(folder, boxes, provider="cpu"))) as daemon:
            yield daemon
