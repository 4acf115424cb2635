"""Writes takes to `song/BIRD/DATE/` on a thread of its own."""

import errno
import hashlib
import logging
import math
import os
import re
import shutil
import struct
import time
from collections import deque
from contextlib import suppress
from datetime import date, datetime, timedelta
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from songbox.atomic import atomic_write
from songbox.background import Chore
from songbox.config import Box
from songbox.errors import SongboxError
from songbox.recordings.labels import write_labels
from songbox.song import SAMPLE_RATE, Syllable

WRITE_INTERVAL_S = 0.25
TIDY_INTERVAL_S = 600
SLOW_S = 10.0
MAX_WAITING_SAMPLES = 30 * 60 * SAMPLE_RATE  # 115 MB
MAX_WAITING_TAKES = 10_000
MAX_NAME_BYTES = 80
HEADER_BYTES = 44
SONG_FOLDER, DRAFTS_FOLDER = "song", "unfinished"
OUR_FILE = re.compile(r".*\d{4}-\d\d-\d\dT\d{6}_\d{3}[-+]\d{4}_.*_(unlabelled|model-labelled-\w+)\.(wav|csv)")

Pcm = NDArray[np.int16]

log = logging.getLogger(__name__)


class Take:
    """One recording. The live loop adds to it, and the archive's thread writes it."""

    def __init__(self, archive: "Archive", draft: Path, model: str) -> None:
        self.has_bout = self.is_finished = False
        self.draft, self.model = draft, model
        self.waiting: deque[Pcm] = deque()
        self.written_samples = 0
        self.labels: list[Syllable] | None = None
        self._archive, self._is_cut_short = archive, not archive.admit(self)

    def add(self, pcm: Pcm) -> None:
        archive = self._archive
        # Once a piece is dropped the rest must go too, or the file would join what was never joined.
        self._is_cut_short |= archive.waiting_samples > MAX_WAITING_SAMPLES
        if self._is_cut_short:
            archive.dropped_samples += len(pcm)
        else:
            archive.taken_samples += len(pcm)
            self.waiting.append(pcm)

    def finish(self, labels: list[Syllable] | None) -> None:
        self.labels = None if self._is_cut_short else labels
        self.is_finished = True


class Archive:
    """A take grows in `unfinished/`, as a valid WAV file at every moment, and is moved when it is whole."""

    def __init__(self, state_dir: Path, keep_days: int | None) -> None:
        self.folder, self.keep_days = state_dir / SONG_FOLDER, keep_days
        self.saved_takes = self.taken_samples = self.written_samples = self.dropped_samples = 0
        self.free_bytes = shutil.disk_usage(state_dir).free
        self._drafts = state_dir / DRAFTS_FOLDER
        self._takes: deque[Take] = deque()
        self._error, self._last_write, self._last_tidy = "", time.monotonic(), -math.inf
        for draft in self._drafts.glob("*/*.part"):  # left by a daemon that was killed
            Take(self, draft, "").finish(None)
        self.chore = Chore("archive", self._write_takes, WRITE_INTERVAL_S)

    @property
    def waiting_samples(self) -> int:
        return self.taken_samples - self.written_samples

    @property
    def fault(self) -> str:
        is_slow = self.waiting_samples and time.monotonic() > self._last_write + SLOW_S
        return self._error or ("the disk is too slow" if is_slow else "")

    def open_take(self, box: Box, model: str, start_time: float, song_time: float) -> Take:
        """The file is named for its first sample, and lies under the date on which its song began."""
        start, bird = datetime.fromtimestamp(start_time).astimezone(), safe_name(box.bird)
        name = (
            f"{bird}_{start:%Y-%m-%dT%H%M%S}_{start.microsecond // 1000:03}{start:%z}_{safe_name(box.name)}"
        )
        return Take(self, self._drafts / bird / f"{date.fromtimestamp(song_time)} {name}.part", model)

    def admit(self, take: Take) -> bool:
        if has_room := len(self._takes) < MAX_WAITING_TAKES:
            self._takes.append(take)
        return has_room

    def close(self) -> None:
        self.chore.close()
        if unsaved := self.waiting_samples + self.dropped_samples:
            raise SongboxError(
                f"{self.folder}: {unsaved / SAMPLE_RATE:.0f} s of song could not be saved; check the disk"
            )

    def _write_takes(self) -> None:
        error = ""
        for take in list(self._takes):
            try:
                is_finished = take.is_finished  # read first: its last audio is added before this is set
                self._write_audio(take)
                if is_finished:
                    self._file_away(take)
                    self._takes.remove(take)
            except OSError as fault:
                error = fault.strerror or str(fault)
            self._last_write = time.monotonic()
        try:
            self.free_bytes = shutil.disk_usage(self.folder.parent).free
            if self.keep_days and time.monotonic() > self._last_tidy + TIDY_INTERVAL_S:
                self._last_tidy = time.monotonic()
                self._delete_before(date.today() - timedelta(self.keep_days))
        except OSError as fault:
            log.warning("cannot tidy %s: %s", self.folder, fault)
        if error and not self._error:
            log.error("cannot write to %s: %s; holding the song and trying again", self.folder, error)
        self._error, self._last_write = error, time.monotonic()

    def _write_audio(self, take: Take) -> None:
        if not (pieces := list(take.waiting)):
            return
        if not take.written_samples:
            take.draft.parent.mkdir(parents=True, exist_ok=True)
            take.draft.touch()
        pcm = np.concatenate(pieces)
        # Written in place, so that a try that fails half-way can be made again.
        with take.draft.open("r+b") as file:
            file.seek(HEADER_BYTES + 2 * take.written_samples)
            file.write(pcm.data)
            file.seek(0)
            file.write(_wav_header(take.written_samples + len(pcm)))
        for _ in pieces:
            take.waiting.popleft()
        take.written_samples += len(pcm)
        self.written_samples += len(pcm)

    def _file_away(self, take: Take) -> None:
        samples = (take.draft.stat().st_size - HEADER_BYTES) // 2 if take.draft.exists() else 0
        if samples <= 0:
            take.draft.unlink(missing_ok=True)
            return
        with take.draft.open("r+b") as file:
            file.write(_wav_header(samples))
            file.flush()
            os.fsync(file.fileno())
        day, _, name = take.draft.stem.partition(" ")
        folder = self.folder / take.draft.parent.name / day
        folder.mkdir(parents=True, exist_ok=True)
        name += "_unlabelled" if take.labels is None else f"_model-labelled-{take.model[:8]}"
        if take.labels is not None:  # first, so that whoever sees the audio finds its labels
            write_labels(folder / f"{name}.csv", take.labels)
        _move(take.draft, folder / f"{name}.wav")
        self.saved_takes += 1

    def _delete_before(self, first_kept: date) -> None:
        for day in self.folder.glob("*/????-??-??"):
            if day.name < str(first_kept):
                for file in day.iterdir():
                    if OUR_FILE.fullmatch(file.name):
                        file.unlink()
                with suppress(OSError):  # it holds something of the user's
                    day.rmdir()


def safe_name(text: str) -> str:
    """A bird's or box's name as one part of a path. Different names stay different."""
    name = re.sub(r"[^\w-]", lambda match: "".join(f"%{byte:02X}" for byte in match[0].encode()), text)
    if len(name.encode()) <= MAX_NAME_BYTES:
        return name
    start = name.encode()[: MAX_NAME_BYTES - 13].decode(errors="ignore")
    return f"{start}~{hashlib.sha256(text.encode()).hexdigest()[:12]}"


def _move(draft: Path, path: Path) -> None:
    try:
        draft.rename(path)
    except OSError as error:
        if error.errno != errno.EXDEV:  # the song's folder may be a link to a larger disk
            raise
        with atomic_write(path) as partial, partial.open("wb") as file:
            file.write(draft.read_bytes())
            file.flush()
            os.fsync(file.fileno())
        draft.unlink()


def _wav_header(samples: int) -> bytes:
    mono_16_bit = struct.pack("<IHHIIHH", 16, 1, 1, SAMPLE_RATE, 2 * SAMPLE_RATE, 2, 16)
    sizes = (struct.pack("<I", 2 * samples + more) for more in (HEADER_BYTES - 8, 0))
    return b"RIFF%bWAVEfmt %bdata%b" % (next(sizes), mono_16_bit, next(sizes))
