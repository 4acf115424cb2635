"""The WAV header of the daemon's recordings, which is always of the same length."""

import struct
from pathlib import Path

from songbox.recordings.masks import HEADER_BYTES
from songbox.song import SAMPLE_RATE


def wav_header(samples: int, channels: int, chunk_bytes: int = 0) -> bytes:
    frame_bytes = 2 * channels
    form = struct.pack("<IHHIIHH", 16, 1, channels, SAMPLE_RATE, frame_bytes * SAMPLE_RATE, frame_bytes, 16)
    sizes = (struct.pack("<I", frame_bytes * samples + more) for more in (HEADER_BYTES - 8 + chunk_bytes, 0))
    return b"RIFF%bWAVEfmt %bdata%b" % (next(sizes), form, next(sizes))


def read_shape(path: Path) -> tuple[int, int]:
    """The samples in each channel of one of the daemon's recordings, finished or not, and its channels."""
    with path.open("rb") as file:
        header = file.read(HEADER_BYTES)
    channels = channels_in(header) or 1
    return int.from_bytes(header[40:], "little") // (2 * channels), channels


def count_samples(path: Path) -> int:
    return read_shape(path)[0]


def channels_in(header: bytes) -> int:
    """Gives 0 if the header is not yet written."""
    return int.from_bytes(header[22:24], "little")
