"""The process that plays every box's file."""

import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from songbox.capture.ring import MAX_BLOCK, Block, LevelMeter, RingBuffer
from songbox.errors import SongboxError
from songbox.song import SAMPLE_RATE
from songbox.support.processes import Report

AHEAD = SAMPLE_RATE // 2


class FileInput(NamedTuple):
    """A file is played with all of its `channels`, like a card, so that a reload can take up another."""

    path: Path
    channels: int
    loop: bool


def play_files(first_rows: Mapping[FileInput, int], ring: RingBuffer, report: Report) -> None:
    """Keep the ring filled a little ahead of the present. The reader takes each sample when it is due."""
    streams = {row: (file.channels, played_blocks(file)) for file, row in first_rows.items()}
    meter = LevelMeter(ring, SAMPLE_RATE)
    # A new block in each round would cost more in page faults than reading the files does.
    block = np.empty((ring.rows, MAX_BLOCK), np.float32)
    while streams:
        block[:] = 0
        for first, (channels, stream) in list(streams.items()):
            try:
                audio = next(stream)
            except (SongboxError, OSError) as error:
                for row in range(first, first + channels):
                    report(row, str(error))
                audio = block[:channels, :0]
            block[first : first + channels, : audio.shape[1]] = audio
            if audio.shape[1] < MAX_BLOCK:
                ring.ends[first : first + channels] = [ring.header.end + audio.shape[1]] * channels
                del streams[first]
        ring.header.origin = ring.header.origin or time.perf_counter()
        time.sleep(max(0, ring.header.end - AHEAD - ring.present_sample()) / SAMPLE_RATE)
        ring.write(block)
        meter.measure(block)


def played_blocks(file: FileInput) -> Iterator[Block]:
    """Blocks of MAX_BLOCK samples, with no seam where the file repeats, and then one shorter block."""
    # Imported here so that the processes of sound cards do not load it.
    from songbox.recordings.audio import read_all_channels

    rest: Block = np.zeros((0, file.channels), np.float32)
    while True:
        samples = 0
        for frames in read_all_channels(file.path, MAX_BLOCK, invalid_as_silence=True):
            if frames.shape[1] != file.channels:
                raise SongboxError(f"{file.path}: now has another number of channels; reload the config")
            samples += len(frames)
            rest = np.concatenate([rest, frames]) if len(rest) else frames
            while len(rest) >= MAX_BLOCK:
                yield rest[:MAX_BLOCK].T
                rest = rest[MAX_BLOCK:]
        if not (file.loop and samples):
            yield rest.T
            return
