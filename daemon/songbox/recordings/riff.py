"""Tell the chunks that may follow a WAV file's audio from audio that its header does not count."""

import os
import re
import struct
from pathlib import Path
from typing import BinaryIO

_CHUNK_HEADS = {
    b"RIFF": struct.Struct("<4sI"),
    b"RF64": struct.Struct("<4sI"),
    b"RIFX": struct.Struct(">4sI"),
}
_HEAD_BYTES = 8
_CHUNK_NAME = re.compile(rb"[ -~]{3}[\0 -~]")
_PADDING_OR_TEXT = re.compile(rb"\0*|[\t\n\r -~]*\0?")
_MAX_CHUNKS = 10_000
_MAX_PADDING_BYTES = 16_384  # some recorders fill up the disk's last block
_MAX_STRAY_BYTES = 1024  # As audio, this would be 16 ms at 32 kHz, which is too short for a syllable.
_MAX_METADATA_BYTES = 1 << 18  # in another container that is named .wav
_SIZE_ELSEWHERE = 0xFFFF_FFFF
_ID3V2_HEAD_BYTES = 10


def uncounted_bytes(path: Path, frames: int, frame_bytes: int) -> int:
    """Count the bytes after the audio that are not metadata. `frame_bytes` is 0 if it is unknown."""
    size, audio_bytes = path.stat().st_size, frames * frame_bytes
    with path.open("rb") as file:
        start = file.read(12)
        if (head := _CHUNK_HEADS.get(start[:4])) and (length := _seek_audio(file, head)) is not None:
            counted = audio_bytes if audio_bytes and length == _SIZE_ELSEWHERE else max(length, audio_bytes)
            end, riff_end = file.tell() + counted, _HEAD_BYTES + head.unpack_from(start)[1]
            return 0 if _is_metadata(file, head, end, size, riff_end) else size - end
    extra = size - audio_bytes
    return extra if frame_bytes and extra > _MAX_METADATA_BYTES else 0


def _seek_audio(file: BinaryIO, head: struct.Struct) -> int | None:
    """Go to the start of the audio, and return the length that its chunk gives."""
    for _ in range(_MAX_CHUNKS):
        if len(data := file.read(_HEAD_BYTES)) < _HEAD_BYTES:
            break
        name, length = head.unpack(data)
        if name == b"data":
            return int(length)
        file.seek(length + length % 2, os.SEEK_CUR)
    return None


def _is_metadata(file: BinaryIO, head: struct.Struct, at: int, size: int, riff_end: int) -> bool:
    """Whether whole chunks and tags lead from `at` to the end of the file."""
    for _ in range(_MAX_CHUNKS):
        if size - at <= _MAX_STRAY_BYTES:
            return True
        file.seek(at)
        data = file.read(_MAX_PADDING_BYTES + 1)
        if size - at <= _MAX_PADDING_BYTES and _PADDING_OR_TEXT.fullmatch(data):
            return True
        if at % 2 and not data[0]:  # a chunk of odd length should be padded, and not every program does it
            at += 1
            continue
        name, length = head.unpack_from(data)
        if data.startswith(b"APETAGEX"):
            return True
        if name in (b"ID3\2", b"ID3\3", b"ID3\4"):
            at += _ID3V2_HEAD_BYTES + sum(byte << 7 * (3 - place) for place, byte in enumerate(data[6:10]))
        elif _CHUNK_NAME.fullmatch(name):
            at += _HEAD_BYTES + length
        else:
            return False
        if at > size + _MAX_STRAY_BYTES:
            return at <= riff_end <= at + 1  # the last chunk was cut short, but the header knows of it
    return False
