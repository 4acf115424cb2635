"""Recordings as the daemon saves them, made without a daemon."""

from contextlib import closing

import numpy as np
from records import NOON

from songbox.config import Box
from songbox.recordings.masks import HEADER_BYTES, StreamPosition
from songbox.store.song.header import count_samples
from songbox.store.song.names import recording_name
from songbox.store.song.writer import SongWriter

BOX = Box("box1", "bird")


def stream(start, stop, channel=1):
    """Each sample tells its channel and its place."""
    return (np.arange(start, stop) * channel % 30_011).astype(np.int16)


def save(state_dir, run, start, stop, labels=None, box=BOX, origin=NOON, extra_channels=(), mode="song"):
    """Saves these samples of a stream whose sample 0 came at `origin`, and returns the file."""
    time = origin + start / 32_000
    with closing(SongWriter(state_dir, None)) as writer:
        recording = writer.open_recording(box, "0123abcd", time, time, StreamPosition(run, start, time))
        recording.save, recording.extra_channels = mode, extra_channels
        recording.add(np.column_stack([stream(start, stop, each) for each in (1, *extra_channels)]))
        recording.finish(labels)
    return next(state_dir.glob(f"song/*/*/{recording_name(box, time)}*.wav"))


def remove_chunk(path):
    """Makes a mono recording what the first release saved."""
    audio = path.read_bytes()[: HEADER_BYTES + 2 * count_samples(path)]
    path.write_bytes(audio[:4] + (len(audio) - 8).to_bytes(4, "little") + audio[8:])
