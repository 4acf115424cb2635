"""Writes takes to `song/BIRD/DATE/` on a thread of its own."""

import logging
import math
import shutil
import time
from collections import deque
from collections.abc import Callable
from contextlib import closing, suppress
from datetime import date, timedelta
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from songbox.config import Box
from songbox.errors import SongboxError
from songbox.recordings.masks import Span
from songbox.song import SAMPLE_RATE, Syllable
from songbox.store.song import retention
from songbox.store.song.names import DRAFTS_FOLDER, SONG_FOLDER, recording_name, safe_name
from songbox.store.song.unfinished import Pcm, UnfinishedFile
from songbox.support.threads import PeriodicThread

WRITE_INTERVAL_S = 0.25
TIDY_INTERVAL_S = 600
SLOW_S = 10.0
NOTICE_S = 3600.0
MAX_WAITING_SAMPLES = 30 * 60 * SAMPLE_RATE  # 115 MB
MAX_WAITING_TAKES = 10_000

T = TypeVar("T")

log = logging.getLogger(__name__)


class LostSong(NamedTuple):
    """A stretch of song that should have been saved, and was not."""

    box: str
    bird: str
    start_time: float
    end_time: float
    cause: str


class OpenRecording:
    """One recording. The live loop adds to it, and the archive's thread writes it."""

    def __init__(
        self, archive: "SongWriter", draft: UnfinishedFile, box: Box, model: str, start_time: float
    ) -> None:
        self.has_bout = self.is_finished = False
        self.draft, self.box, self.model, self.start_time = draft, box, model, start_time
        self.waiting: deque[Pcm] = deque()
        self.taken_samples = self.dropped_samples = 0
        self.masks: list[Span] = []  # replaced and never changed, since the other thread reads it
        self.labels: list[Syllable] | None = None
        self.mislabelled_from = math.inf  # a time
        self._archive, self._is_cut_short = archive, not archive.admit(self)

    def add(self, pcm: Pcm) -> None:
        archive = self._archive
        # Once a piece is dropped the rest must go too, or the file would join what was never joined.
        self._is_cut_short |= archive.waiting_samples > MAX_WAITING_SAMPLES
        if self._is_cut_short:
            self.dropped_samples += len(pcm)
            archive.dropped_samples += len(pcm)
        else:
            self.taken_samples += len(pcm)
            archive.taken_samples += len(pcm)
            self.waiting.append(pcm)

    def finish(self, labels: list[Syllable] | None) -> None:
        self.labels = None if self._is_cut_short else labels
        self.report_loss(self.taken_samples, self.offered_samples, "the disk could not take it in time")
        self.is_finished = True

    @property
    def offered_samples(self) -> int:
        return self.taken_samples + self.dropped_samples

    def time_of(self, sample: int) -> float:
        return self.start_time + sample / SAMPLE_RATE

    def report_loss(self, start: int, end: int, cause: str) -> None:
        if start < end:
            self._archive.losses.append(
                LostSong(self.box.name, self.box.bird, self.time_of(start), self.time_of(end), cause)
            )


class SongWriter:
    """A take grows in `unfinished/`, and is moved when it is whole."""

    def __init__(self, state_dir: Path, keep_days: int | None) -> None:
        self.folder, self.keep_days = state_dir / SONG_FOLDER, keep_days
        self.saved_files = self.taken_samples = self.written_samples = self.dropped_samples = 0
        self.free_bytes = shutil.disk_usage(state_dir).free
        self.losses: deque[LostSong] = deque()  # for the daemon to collect
        self._drafts = state_dir / DRAFTS_FOLDER
        self._takes: deque[OpenRecording] = deque()
        self._left_over = [
            UnfinishedFile(path) for path in self._drafts.glob("*/*.part")
        ]  # by a killed daemon
        self._starts: dict[str, tuple[float, float]] = {}  # the earliest and latest of each box's takes
        self._mislabelled: deque[retention.Mislabelled] = deque()
        self._inodes: dict[Path, int] = {}
        self._error, self._last_write, self._last_tidy = "", time.monotonic(), -math.inf
        self._notice, self._last_notice = "", -math.inf
        self._watch_folders()
        self.thread = PeriodicThread("archive", self._work, WRITE_INTERVAL_S)

    @property
    def waiting_samples(self) -> int:
        return self.taken_samples - self.written_samples

    @property
    def fault(self) -> str:
        is_slow = self.waiting_samples and time.monotonic() > self._last_write + SLOW_S
        return self._error or ("the disk is too slow" if is_slow else "")

    @property
    def notice(self) -> str:
        """Says for an hour that files were deleted or moved from under the daemon, and is empty otherwise."""
        return self._notice if time.monotonic() < self._last_notice + NOTICE_S else ""

    def open_recording(self, box: Box, model: str, start_time: float, song_time: float) -> OpenRecording:
        """The file is named for its first sample, and lies under the date on which its song began."""
        name = f"{date.fromtimestamp(song_time)} {recording_name(box, start_time)}.part"
        starts = (*self._starts.get(box.name, ()), start_time)
        self._starts[box.name] = min(starts), max(starts)
        return OpenRecording(
            self, UnfinishedFile(self._drafts / safe_name(box.bird) / name), box, model, start_time
        )

    def admit(self, take: OpenRecording) -> bool:
        if has_room := len(self._takes) < MAX_WAITING_TAKES:
            self._takes.append(take)
        return has_room

    def remove_labels(self, box: Box, since_time: float) -> None:
        """The box's recordings so far that go on past this time lose their labels, unless edited."""
        for take in list(self._takes):
            if (take.box.name, take.box.bird) == (box.name, box.bird):
                take.mislabelled_from = min(take.mislabelled_from, since_time)
        if box.name in self._starts:
            self._mislabelled.append(retention.Mislabelled(box, since_time, *self._starts[box.name]))

    def close(self) -> None:
        self.thread.close()
        unsaved = self.dropped_samples
        while self._takes:
            take, saved = self._takes.popleft(), 0
            with suppress(OSError):
                saved = take.draft.samples if take.draft.is_in_place else 0  # the next start files it
                take.draft.close()
            end = take.taken_samples if take.is_finished else take.offered_samples
            take.report_loss(saved, end, f"it was unwritten when the daemon stopped ({self.fault})")
            unsaved += take.taken_samples - saved
        if unsaved:
            raise SongboxError(
                f"{self.folder}: {unsaved / SAMPLE_RATE:.0f} s of song could not be saved; check the disk"
            )

    def _work(self) -> None:
        self._watch_folders()
        errors = [self._try(self._file_left_over, draft) for draft in list(self._left_over)]
        # Listed before the takes are written, so that one that was just being filed is found on the disk.
        mislabelled = list(self._mislabelled)
        errors += [self._try(self._write, take) for take in list(self._takes)]
        errors += [self._try(self._remove_labels, request) for request in mislabelled]
        self._watch_folders()
        self._tidy()
        error = next(filter(None, errors), "")
        if error and not self._error:
            log.error("cannot write to %s: %s; holding the song and trying again", self.folder, error)
        self._error, self._last_write = error, time.monotonic()

    def _try(self, job: Callable[[T], None], subject: T) -> str:
        try:
            job(subject)
        except OSError as fault:
            return fault.strerror or str(fault)
        finally:
            self._last_write = time.monotonic()
        return ""

    def _file_left_over(self, draft: UnfinishedFile) -> None:
        draft.recover()
        with closing(draft):
            self._file(draft, None, "")
        self._left_over.remove(draft)

    def _write(self, take: OpenRecording) -> None:
        draft, is_finished = take.draft, take.is_finished  # read first: its last audio comes before this
        if not draft.is_in_place:
            self._notice_removal(draft.path.parent)
            if not draft.restore():
                self._give_up(take)
                return
        try:
            if pieces := list(take.waiting):
                draft.append(np.concatenate(pieces), take.masks)
                self.written_samples += sum(len(take.waiting.popleft()) for _ in pieces)
            if is_finished:
                draft.masks = take.masks
                is_right = take.time_of(draft.samples) <= take.mislabelled_from
                self._file(draft, take.labels if is_right else None, take.model)
                self._takes.remove(take)
        except OSError:
            if is_finished and draft.is_in_place:  # or a long fault would use up the open files
                draft.close()
            raise

    def _give_up(self, take: OpenRecording) -> None:
        """A finished take had to wait for the disk, and its file is gone. What is in memory is saved."""
        lost = take.draft.samples
        take.report_loss(0, lost, "its file was deleted or moved before it was finished")
        start_time = take.time_of(lost)
        day = take.draft.path.name.partition(" ")[0]
        take.draft = UnfinishedFile(
            take.draft.path.with_name(f"{day} {recording_name(take.box, start_time)}.part")
        )
        take.masks = [(max(start - lost, 0), end - lost) for start, end in take.masks if end > lost]
        take.start_time, take.taken_samples, take.labels = start_time, take.taken_samples - lost, None
        self._write(take)

    def _file(self, draft: UnfinishedFile, labels: list[Syllable] | None, model: str) -> None:
        if draft.samples:
            draft.finish(labels, model)
            self.saved_files += 1
        else:
            draft.discard()

    def _remove_labels(self, request: retention.Mislabelled) -> None:
        retention.remove_labels(self.folder, request)
        self._mislabelled.remove(request)

    def _watch_folders(self) -> None:
        for folder in (self._drafts, self.folder):
            known = self._inodes.get(folder)
            try:
                self._inodes[folder] = folder.stat().st_ino
            except FileNotFoundError:
                self._inodes.pop(folder, None)
            except OSError:  # writing will tell of it
                continue
            if known not in (None, self._inodes.get(folder)):
                self._notice_removal(folder)

    def _notice_removal(self, folder: Path) -> None:
        if time.monotonic() > self._last_notice + SLOW_S or folder == self.folder:  # one line for all drafts
            self._notice = f"files in {folder} were deleted or moved; song is being saved in new files"
            self._last_notice = time.monotonic()
            log.warning("%s", self._notice)

    def _tidy(self) -> None:
        try:
            with suppress(FileNotFoundError):  # the next song makes the folder anew
                self.free_bytes = shutil.disk_usage(self.folder.parent).free
            if self.keep_days and time.monotonic() > self._last_tidy + TIDY_INTERVAL_S:
                self._last_tidy = time.monotonic()
                retention.delete_before(self.folder, date.today() - timedelta(self.keep_days))
        except OSError as fault:
            log.warning("cannot tidy %s: %s", self.folder, fault)
