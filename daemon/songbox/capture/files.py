"""The process that plays every box's file."""

import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from songbox.capture.ring import MAX_BLOCK, LevelMeter, RingBuffer
from songbox.errors import SongboxError
from songbox.song import SAMPLE_RATE, Audio
from songbox.support.processes import Report

AHEAD = SAMPLE_RATE // 2


class FileInput(NamedTuple):
    path: Path
    channel: int | None
    loop: bool


def play_files(files: Sequence[FileInput], ring: RingBuffer, report: Report) -> None:
    """Keep the ring filled a little ahead of the present. The reader takes each sample when it is due."""
    streams = dict(enumerate(map(played_blocks, files)))
    meter = LevelMeter(ring, SAMPLE_RATE)
    # A new block in each round would cost more in page faults than reading the files does.
    block = np.empty((ring.rows, MAX_BLOCK), np.float32)
    while streams:
        block[:] = 0
        for row, stream in list(streams.items()):
            try:
                audio = next(stream)
            except (SongboxError, OSError) as error:
                report(row, str(error))
                audio = block[row, :0]
            block[row, : len(audio)] = audio
            if len(audio) < MAX_BLOCK:
                ring.ends[row] = ring.header.end + len(audio)
                del streams[row]
        ring.header.origin = ring.header.origin or time.perf_counter()
        time.sleep(max(0, ring.header.end - AHEAD - ring.present_sample()) / SAMPLE_RATE)
        ring.write(block)
        meter.measure(block)


def played_blocks(file: FileInput) -> Iterator[Audio]:
    """Blocks of MAX_BLOCK samples, with no seam where the file repeats, and then one shorter block."""
    # Imported here so that the processes of sound cards do not load it.
    from songbox.recordings.audio import read_blocks

    rest: Audio = np.zeros(0, np.float32)
    while True:
        samples = 0
        for audio in read_blocks(
            file.path, block_samples=MAX_BLOCK, channel=file.channel, invalid_as_silence=True
        ):
            samples += len(audio)
            rest = np.concatenate([rest, audio]) if len(rest) else audio
            while len(rest) >= MAX_BLOCK:
                yield rest[:MAX_BLOCK]
                rest = rest[MAX_BLOCK:]
        if not (file.loop and samples):
            yield rest
            return
