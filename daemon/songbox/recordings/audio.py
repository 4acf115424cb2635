"""Read a WAV, FLAC or .cbin recording at 32 kHz, usually as one channel."""

import math
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile
import soxr

from songbox.errors import SongboxError
from songbox.recordings.evtaf import CBIN_SUFFIX, is_cbin, read_rec
from songbox.recordings.notices import file_errors, warn_once
from songbox.recordings.riff import uncounted_bytes
from songbox.song import SAMPLE_RATE, Audio

AUDIO_SUFFIXES = (".wav", ".flac", CBIN_SUFFIX)
BLOCK_SAMPLES = 8 * SAMPLE_RATE
MIN_RATE_HZ, MAX_RATE_HZ = 4_000, 1_000_000
PASSBAND = 0.45  # of the sample rate
_MIN_READ_SAMPLES = SAMPLE_RATE // 4
_MAX_READ_VALUES = 1 << 22  # bounds a block's memory whatever the rate and the channel count
_SAMPLE_BYTES = {"PCM_U8": 1, "PCM_16": 2, "PCM_24": 3, "PCM_32": 4, "FLOAT": 4, "DOUBLE": 8}
_MAX_LEVEL = 2.0**31  # no recorder writes more, and far more would overflow a spectrogram
_UNKNOWN_LENGTH = 2**63 - 1
_WARM_UP_SAMPLES = SAMPLE_RATE // 20


class AudioHeader(NamedTuple):
    rate: int
    channels: int
    duration_s: float


def read_blocks(
    path: Path,
    block_samples: int = BLOCK_SAMPLES,
    channel: int | None = None,
    invalid_as_silence: bool = False,
) -> Iterator[Audio]:
    """Yield the recording in blocks of 1 to `block_samples` samples, in bounded memory.

    `channel` counts from 1; None means the first. With `invalid_as_silence`, a NaN or infinite sample is
    silence, and not an error.
    """
    with _open(path) as file:
        _warn_if_incomplete(path, file)
        column = _column(path, file, channel)
        blocks = _read(path, file, column, block_samples, range(file.frames), invalid_as_silence)
        for block in resample(blocks, file.samplerate):
            for start in range(0, len(block), block_samples):
                yield block[start : start + block_samples]


def read_all_channels(path: Path, block_samples: int, invalid_as_silence: bool = False) -> Iterator[Audio]:
    """Yield the recording at 32 kHz with a column for each channel, in blocks of about `block_samples`."""
    with _open(path) as file:
        _warn_if_incomplete(path, file)
        blocks = _read(path, file, slice(None), block_samples, range(file.frames), invalid_as_silence)
        yield from resample(blocks, file.samplerate, (file.channels,))


def read_as_recorded(path: Path, block_samples: int, channel: int | None = None) -> Iterator[Audio]:
    """Yield one channel at the file's own sample rate, in blocks of about `block_samples`."""
    with _open(path) as file:
        _warn_if_incomplete(path, file)
        yield from _read(path, file, _column(path, file, channel), block_samples, range(file.frames))


def read_audio(path: Path, channel: int | None = None) -> Audio:
    """Read the whole recording into memory."""
    return np.concatenate([np.empty(0, np.float32), *read_blocks(path, channel=channel)])


def read_stretch(path: Path, start_s: float, end_s: float, channel: int | None = None) -> Audio:
    """Read one part of what `read_audio` gives, by seeking. The part is cut off at the recording's ends."""
    first, last = (max(0, round(time_s * SAMPLE_RATE)) for time_s in (start_s, end_s))
    with _open(path) as file:
        # Start where a sample of the file falls on one of ours, and early enough to warm up the filter.
        period = SAMPLE_RATE // math.gcd(SAMPLE_RATE, file.samplerate)
        lead = max(0, first - _WARM_UP_SAMPLES) // period * period
        start, stop = (sample * file.samplerate // SAMPLE_RATE for sample in (lead, last + _WARM_UP_SAMPLES))
        part = range(start, min(stop, file.frames))
        blocks = _read(path, file, _column(path, file, channel), BLOCK_SAMPLES, part)
        audio = np.concatenate([np.empty(0, np.float32), *resample(blocks, file.samplerate)])
        return audio[first - lead : max(first, last) - lead]


def read_header(path: Path) -> AudioHeader:
    with _open(path) as file:
        return AudioHeader(file.samplerate, file.channels, file.frames / file.samplerate)


def duration_s(path: Path) -> float:
    """The recording's length, from its header."""
    return read_header(path).duration_s


def highest_hz(path: Path) -> int:
    """The top of the band that the recording's sample rate can hold."""
    return int(PASSBAND * read_header(path).rate)


@contextmanager
def _open(path: Path) -> Iterator[soundfile.SoundFile]:
    try:
        # Python opens the file, as libsndfile says only "System error" of a missing or forbidden file.
        with file_errors(path), path.open("rb") as raw:
            layout = _cbin_layout(path) if is_cbin(path) else {}
            file = soundfile.SoundFile(os.dup(raw.fileno()), **layout)
    except soundfile.LibsndfileError as error:
        cause = error.error_string.rstrip(".") if path.stat().st_size else "the file is empty"
        raise SongboxError(f"{path}: cannot be read as WAV or FLAC ({cause})") from error
    with file:
        _check_header(path, file)
        yield file


def _cbin_layout(path: Path) -> dict[str, object]:
    rate, channels, _ = read_rec(path)
    return {"format": "RAW", "subtype": "PCM_16", "endian": "BIG", "samplerate": rate, "channels": channels}


def _check_header(path: Path, file: soundfile.SoundFile) -> None:
    if not MIN_RATE_HZ <= file.samplerate <= MAX_RATE_HZ:
        raise SongboxError(
            f"{path}: the sample rate is {file.samplerate} Hz; songbox reads {MIN_RATE_HZ} to "
            f"{MAX_RATE_HZ} Hz"
        )
    if file.frames == _UNKNOWN_LENGTH:
        raise SongboxError(
            f"{path}: the header gives no length, as when a recorder is stopped abruptly; "
            "convert the file again, for example with `sox IN.flac OUT.flac`"
        )
    frame_bytes = file.channels * _SAMPLE_BYTES.get(file.subtype, 0)
    # libsndfile trusts a header that was never updated, and would skip the rest of the night.
    if file.format not in ("FLAC", "RAW") and (extra := uncounted_bytes(path, file.frames, frame_bytes)):
        room = f"{(file.frames + extra / frame_bytes) / file.samplerate:.1f} s" if frame_bytes else "more"
        raise SongboxError(
            f"{path}: the header gives {file.frames / file.samplerate:.1f} s but the file has room for "
            f"{room} ({extra} more bytes), as when a recorder is stopped abruptly; "
            "repair it, for example with `sox --ignore-length IN.wav OUT.flac`"
        )


def _warn_if_incomplete(path: Path, file: soundfile.SoundFile) -> None:
    if not file.frames:
        warn_once(f"{path}: holds no audio")
    # libsndfile reads what is left of a cut WAV, and tells of it only in its log.
    elif re.search(r"^data : \d+ \(should be", file.extra_info, re.MULTILINE) or (
        is_cbin(path) and file.frames < read_rec(path).frames
    ):
        seconds = file.frames / file.samplerate
        warn_once(f"{path}: is shorter than its header says; reading the {seconds:.1f} s that are there")


def _column(path: Path, file: soundfile.SoundFile, channel: int | None) -> int:
    if channel is not None and not 1 <= channel <= file.channels:
        raise SongboxError(f"{path}: has no channel {channel}; choose from 1 to {file.channels}")
    return (channel or 1) - 1


def _read(
    path: Path,
    file: soundfile.SoundFile,
    columns: int | slice,
    block_samples: int,
    part: range,
    invalid_as_silence: bool = False,
) -> Iterator[Audio]:
    """Yield the frames in `part`, at the file's own sample rate."""
    step = min(
        max(block_samples, _MIN_READ_SAMPLES) * file.samplerate // SAMPLE_RATE,
        _MAX_READ_VALUES // file.channels,
    )
    # numpy turns 16-bit samples into floats five times as fast as libsndfile, and all of them are valid.
    is_16_bit = file.subtype == "PCM_16"
    for start in part[::step]:
        wanted = min(step, part.stop - start)
        damaged = f"{path}: is damaged or cut short, somewhere after {start / file.samplerate:.1f} s"
        try:
            if start == part.start > 0:
                file.seek(start)
            frames = file.read(wanted, dtype="int16" if is_16_bit else "float32", always_2d=True)
        except soundfile.LibsndfileError as error:
            raise SongboxError(damaged) from error
        if len(frames) < wanted:
            raise SongboxError(damaged)
        if is_16_bit:
            yield np.multiply(frames[:, columns], 2.0**-15, dtype=np.float32)
            continue
        block = np.ascontiguousarray(frames[:, columns])
        valid = np.abs(block) <= _MAX_LEVEL  # false for NaN too
        if invalid_as_silence and not valid.all():
            warn_once(f"{path}: has samples that are not valid numbers; taking them for silence")
            block[~valid] = 0
        elif not valid.all():
            bad = int(valid.argmin())
            at_s = (start + bad * len(block) // block.size) / file.samplerate
            raise SongboxError(f"{path}: is damaged at {at_s:.3f} s, where a sample is {block.flat[bad]:g}")
        yield block


def resample(blocks: Iterator[Audio], rate: float, frame_shape: tuple[int, ...] = ()) -> Iterator[Audio]:
    """`frame_shape` is `(channels,)` if the blocks have a column for each channel."""
    if rate == SAMPLE_RATE:
        yield from blocks
        return
    # The stream takes out its filter's delay, so sample n lies at n / SAMPLE_RATE in the file.
    stream = soxr.ResampleStream(rate, SAMPLE_RATE, math.prod(frame_shape), dtype="float32")
    for block in blocks:
        yield stream.resample_chunk(block)
    yield stream.resample_chunk(np.empty((0, *frame_shape), np.float32), last=True)
