"""The daemon's side of a source."""

import time
from pathlib import Path

from songbox.capture.files import FileInput
from songbox.capture.source import FileSource


def test_a_source_is_behind_only_on_audio_that_it_will_read():
    source = FileSource({"box1": (FileInput(Path("song.wav"), 1, True), 1)})
    source.ring.header.origin, source.ring.header.end = time.perf_counter() - 2, 64_000
    assert not source.is_behind
    source.supervisor.process = object()
    assert source.is_behind
    source.rows.clear()  # its boxes have gone, but the process still plays their files
    assert not source.is_behind
