"""A recording's file while it grows in `unfinished/`."""

import errno
import os
import shutil
import sys
import zlib
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import msgspec
import numpy as np
from numpy.typing import NDArray

from songbox.recordings.labels import write_labels
from songbox.recordings.masks import HEADER_BYTES, Metadata, SavedMask, StreamPosition
from songbox.song import Syllable
from songbox.store.folder import FOLDER_MODE
from songbox.store.song.header import channels_in, wav_header
from songbox.store.song.names import LABELLED, SONG_FOLDER, UNLABELLED
from songbox.support.atomic import atomic_write

Pcm = NDArray[np.int16]
FULL_SCALE = 32768


class UnfinishedFile:
    """A valid WAV file at every moment, at `unfinished/BIRD/DATE NAME.part`.

    It stays open, so that deleting or moving it loses no audio. Its masks and the rest of its chunk lie in a
    file beside it, in case the daemon is killed. Every method can be tried again after an OSError.
    """

    def __init__(self, path: Path, model: str = "", start: StreamPosition | None = None) -> None:
        self.path, self.samples, self._model, self.start = path, 0, model, start
        self.save: str = "song"
        self.extra_channels: tuple[int, ...] = ()
        self._recovered_channels = 0
        self.masks: list[SavedMask] = []
        self._state_dir, self._masks_path = path.parents[2], path.with_suffix(".masks")
        day, _, self._name = path.stem.partition(" ")
        self._folder = self._state_dir / SONG_FOLDER / path.parent.name / day
        self._descriptor: int | None = None

    def recover(self) -> None:
        """Reads what a daemon had written before it was killed."""
        with suppress(FileNotFoundError), self.path.open("rb") as file:
            header = file.read(HEADER_BYTES)
            whole, audio = (int.from_bytes(header[at : at + 4], "little") for at in (4, 40))
            # The header lags behind the audio, until it makes room for the chunk that ends the file.
            size = file.seek(0, os.SEEK_END) - HEADER_BYTES
            self._recovered_channels = channels_in(header)
            size = max(0, min(size, audio) if whole > audio + HEADER_BYTES - 8 else size)
            if noted := self.read_metadata():
                self.masks, self._model, self.start = noted.masks, noted.model, noted.start
                self.save, self.extra_channels = noted.save, noted.extra_channels
            self.samples = size // (2 * self._channels)
        labelled, unlabelled = self._name + LABELLED, self._name + UNLABELLED
        if any(self._folder.glob(f"{labelled}*.wav")) or (self._folder / f"{unlabelled}.wav").exists():
            self.samples = 0  # It was moved away and put back, and the whole recording has been saved.
        else:
            for labels in self._folder.glob(f"{labelled}*.csv"):  # The kill came just before the move.
                labels.unlink()

    def read_metadata(self) -> Metadata | None:
        with suppress(FileNotFoundError, msgspec.DecodeError):  # A power cut can leave it empty.
            return msgspec.json.decode(self._masks_path.read_bytes(), type=Metadata)
        return None

    @property
    def _channels(self) -> int:
        return self._recovered_channels or 1 + len(self.extra_channels)

    @property
    def is_in_place(self) -> bool:
        """False once its file has been deleted or moved."""
        if not self.path.exists():
            return not self.samples and self._descriptor is None
        return self._descriptor is None or os.path.samestat(self.path.stat(), os.fstat(self._descriptor))

    def restore(self) -> bool:
        """Writes the file again in its place. Returns False if it was closed, so that its audio is gone."""
        if self._descriptor is None:
            return False
        self._make_folder(self.path.parent)
        self._write_masks(self.masks)
        self._copy_to(self.path)
        descriptor = _open(self.path)
        self.close()
        self._descriptor = descriptor
        return True

    def append(self, pcm: Pcm, masks: list[SavedMask]) -> None:
        """`masks` are all of the recording's so far."""
        with self._file() as file:
            if masks != self.masks or not self.samples:
                self._write_masks(masks)
            file.seek(HEADER_BYTES + 2 * self._channels * self.samples)
            file.write(pcm.data)
            file.seek(0)
            file.write(wav_header(self.samples + len(pcm), self._channels))
        self.samples += len(pcm)

    def finish(self, labels: list[Syllable] | None) -> bool:
        """Moves the file to `song/BIRD/DATE/`, with any labels. An empty one is deleted, and gives False."""
        if self.samples:
            self._save(labels)
        self.close()
        for path in (self.path, self._masks_path):
            with suppress(OSError):
                path.unlink()
        return self.samples > 0

    def close(self) -> None:
        descriptor, self._descriptor = self._descriptor, None
        if descriptor is not None:
            os.close(descriptor)

    def _save(self, labels: list[Syllable] | None) -> None:
        self._make_folder(self._folder)
        metadata = self._metadata(masks_within(self.masks, 0, self.samples))
        labelled = self._folder / f"{self._name}{LABELLED}{self._model[:8]}.csv"
        path = self._folder / f"{self._name}{UNLABELLED}.wav"
        try:
            if labels is not None:  # These go first, so that whoever sees the audio finds its labels.
                write_labels(labelled, labels)
                metadata.labels_crc32, path = zlib.crc32(labelled.read_bytes()), labelled.with_suffix(".wav")
            self._end_with(metadata.as_chunk())
            self._move_to(path)
        except OSError:
            labelled.unlink(missing_ok=True)
            raise

    def _file(self) -> BinaryIO:
        if self._descriptor is None:
            if not self.samples:
                self._make_folder(self.path.parent)
                self.path.touch()
            self._descriptor = _open(self.path)
        return open(self._descriptor, "r+b", closefd=False)

    def _make_folder(self, folder: Path) -> None:
        self._state_dir.mkdir(FOLDER_MODE, parents=True, exist_ok=True)
        folder.mkdir(parents=True, exist_ok=True)

    def _metadata(self, masks: list[SavedMask]) -> Metadata:
        return Metadata(self._name, masks, self._model, None, self.start, self.save, self.extra_channels)

    def _write_masks(self, masks: list[SavedMask]) -> None:
        with atomic_write(self._masks_path) as partial:
            partial.write_bytes(msgspec.json.encode(self._metadata(masks)))
        self.masks = masks

    def _end_with(self, chunk: bytes) -> None:
        with self._file() as file:
            file.seek(0)
            file.write(wav_header(self.samples, self._channels, len(chunk)))
            file.seek(HEADER_BYTES + 2 * self._channels * self.samples)
            file.write(chunk)
            file.truncate()
            os.fsync(file.fileno())

    def _move_to(self, path: Path) -> None:
        if os.name == "nt":  # Windows cannot move an open file.
            self.close()
        try:
            self.path.rename(path)
        except OSError as error:
            if error.errno != errno.EXDEV:  # The song's folder may be a link to a larger disk.
                raise
            self._copy_to(path)

    def _copy_to(self, path: Path) -> None:
        with self._file() as file, atomic_write(path) as partial, partial.open("wb") as copy:
            file.seek(0)
            shutil.copyfileobj(file, copy)
            copy.flush()
            os.fsync(copy.fileno())


def masks_within(masks: list[SavedMask], start: int, stop: int = sys.maxsize) -> list[SavedMask]:
    """The masks of a recording of these samples."""
    return [mask.within(start, stop) for mask in masks if mask.offset > start and mask.onset < stop]


def _open(path: Path) -> int:
    with path.open("r+b") as file:
        return os.dup(file.fileno())
