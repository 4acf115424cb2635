"""Writes recordings to `song/BIRD/DATE/` on a thread of its own."""

import logging
import math
import shutil
import time
from collections import deque
from collections.abc import Callable
from contextlib import closing, suppress
from datetime import date, timedelta
from functools import partial
from pathlib import Path

import numpy as np

from songbox.config import Box
from songbox.errors import SongboxError
from songbox.recordings.masks import SavedMask, StreamPosition
from songbox.song import SAMPLE_RATE, Syllable
from songbox.store.database.losses import Loss
from songbox.store.folder import file_id
from songbox.store.song import retention
from songbox.store.song.names import SONG_FOLDER, UNFINISHED_FOLDER, recording_name, safe_name
from songbox.store.song.unfinished import Pcm, UnfinishedFile, masks_within
from songbox.support.threads import PeriodicThread

WRITE_INTERVAL_S = 0.25
CLEANUP_INTERVAL_S = 600
SLOW_S = 10.0
NOTICE_S = 3600.0
MAX_WAITING_SAMPLES = 30 * 60 * SAMPLE_RATE  # of all channels together, which is 115 MB
MAX_WAITING_RECORDINGS = 10_000

log = logging.getLogger(__name__)


class OpenRecording:
    """The live loop adds to a recording, and the writer's thread writes it."""

    def __init__(
        self,
        writer: "SongWriter",
        box: Box,
        model: str,
        start_time: float,
        day: date,
        start: StreamPosition | None,
    ) -> None:
        self.has_bout = self.is_finished = self.is_cut_short = False
        self._writer, self.box, self.model, self.start_time, self._day = writer, box, model, start_time, day
        self.file = self._new_file(start)
        self.save: str = "song"
        self.extra_channels: tuple[int, ...] = ()  # With any, the audio has a column for each channel.
        self.waiting: deque[Pcm] = deque()
        self.queued_samples = self.dropped_samples = 0
        self.masks: list[SavedMask] = []  # It is replaced and never changed, as the other thread reads it.
        self.labels: list[Syllable] | None = None
        self.mislabelled_time = math.inf

    def add(self, pcm: Pcm) -> None:
        # Once a piece is dropped the rest must go too, or the file would hide a gap.
        self.is_cut_short |= self._writer.waiting_samples > MAX_WAITING_SAMPLES
        if self.is_cut_short:
            self.dropped_samples += len(pcm)
            self._writer.dropped_samples += len(pcm)
        else:
            self.queued_samples += len(pcm)
            self._writer.queued_samples += pcm.size
            self.waiting.append(pcm)

    def finish(self, labels: list[Syllable] | None) -> None:
        self.labels = None if self.is_cut_short else labels
        end = self.queued_samples + self.dropped_samples
        self.report_loss(self.queued_samples, end, "the disk could not take it in time")
        self.is_finished = True

    def time_of(self, sample: int) -> float:
        return self.start_time + sample / SAMPLE_RATE

    def report_loss(self, start: int, end: int, cause: str) -> None:
        if start < end:
            loss = Loss(self.box.name, self.box.bird, "song", self.time_of(start), self.time_of(end), cause)
            self._writer.losses.append(loss)

    def replace_file(self) -> None:
        """The file was removed while it waited for the disk. What is still in memory gets a new one."""
        lost, old = self.file.samples, self.file
        self.report_loss(0, lost, "its file was deleted or moved before it was finished")
        self.start_time, self.queued_samples = self.time_of(lost), self.queued_samples - lost
        start = old.start and StreamPosition(old.start.run, old.start.sample + lost, self.start_time)
        self.file, self.masks, self.labels = self._new_file(start), masks_within(self.masks, lost), None

    def _new_file(self, start: StreamPosition | None) -> UnfinishedFile:
        name = f"{self._day} {recording_name(self.box, self.start_time)}.part"
        return UnfinishedFile(
            self._writer.unfinished_folder / safe_name(self.box.bird) / name, self.model, start
        )


class SongWriter:
    """A recording grows in `unfinished/`, and is moved when it is whole."""

    def __init__(self, state_dir: Path, keep_days: int | None) -> None:
        self.folder, self.keep_days = state_dir / SONG_FOLDER, keep_days
        self.saved_files = self.queued_samples = self.written_samples = self.dropped_samples = 0
        self.free_bytes = shutil.disk_usage(state_dir).free
        self.losses: deque[Loss] = deque()  # The daemon collects these.
        self.unfinished_folder = state_dir / UNFINISHED_FOLDER
        self._recordings: deque[OpenRecording] = deque()
        left_by_kill = map(UnfinishedFile, self.unfinished_folder.glob("*/*.part"))
        # Each job is tried until it succeeds.
        self._jobs: deque[Callable[[], None]] = deque(partial(self._recover, file) for file in left_by_kill)
        self._start_times: dict[str, tuple[float, float]] = {}  # Each box has its earliest and latest.
        self._folder_ids: dict[Path, tuple[int, int] | None] = {}
        self._error, self._last_write, self._last_cleanup = "", time.monotonic(), -math.inf
        self._notice, self._last_notice = "", -math.inf
        self._watch_folders()
        self.thread = PeriodicThread("song writer", self._write_all, WRITE_INTERVAL_S)

    @property
    def waiting_samples(self) -> int:
        return self.queued_samples - self.written_samples

    @property
    def fault(self) -> str:
        is_slow = self.waiting_samples and time.monotonic() > self._last_write + SLOW_S
        return self._error or ("the disk is too slow" if is_slow else "")

    @property
    def notice(self) -> str:
        """Says for an hour that files in use were deleted or moved, and is empty otherwise."""
        return self._notice if time.monotonic() < self._last_notice + NOTICE_S else ""

    def open_recording(
        self, box: Box, model: str, start_time: float, song_time: float, start: StreamPosition | None = None
    ) -> OpenRecording:
        """The file is named for its first sample, and lies under the date on which its song began."""
        earlier = self._start_times.get(box.name, ())
        # A reload can end a file after a few samples, and the next must not get the same name.
        if earlier and abs(start_time - earlier[1]) < 0.001:
            start_time = earlier[1] + 0.001
        starts = (*earlier, start_time)
        self._start_times[box.name] = min(starts), max(starts)
        recording = OpenRecording(self, box, model, start_time, date.fromtimestamp(song_time), start)
        recording.is_cut_short = len(self._recordings) >= MAX_WAITING_RECORDINGS
        if not recording.is_cut_short:
            self._recordings.append(recording)
        return recording

    def remove_labels(self, box: Box, since_time: float) -> None:
        """The box's recordings so far that go on past this time lose their labels, unless edited."""
        for recording in list(self._recordings):
            if (recording.box.name, recording.box.bird) == (box.name, box.bird):
                recording.mislabelled_time = min(recording.mislabelled_time, since_time)
        if starts := self._start_times.get(box.name):
            self._jobs.append(partial(retention.remove_labels, self.folder, box, since_time, *starts))

    def close(self) -> None:
        self.thread.close()
        unsaved = self.dropped_samples
        while self._recordings:
            recording, saved = self._recordings.popleft(), 0
            with suppress(OSError):  # The next start finishes what is on the disk.
                saved = recording.file.samples if recording.file.is_in_place else 0
                recording.file.close()
            end = recording.queued_samples + (0 if recording.is_finished else recording.dropped_samples)
            recording.report_loss(saved, end, f"it was unwritten when the daemon stopped ({self.fault})")
            unsaved += recording.queued_samples - saved
        if unsaved:
            raise SongboxError(
                f"{self.folder}: {unsaved / SAMPLE_RATE:.0f} s of song could not be saved; check the disk"
            )

    def _write_all(self) -> None:
        self._watch_folders()
        # These are listed before the writing, so that a recording that was just finishing is on the disk.
        jobs = list(self._jobs)
        errors = [self._try(partial(self._write, recording)) for recording in list(self._recordings)]
        for job in jobs:
            errors.append(self._try(job))
            if not errors[-1]:
                self._jobs.remove(job)
        self._watch_folders()
        self._clean_up()
        error = next(filter(None, errors), "")
        if error and not self._error:
            log.error("cannot write to %s: %s; holding the song and trying again", self.folder, error)
        self._error, self._last_write = error, time.monotonic()

    def _try(self, job: Callable[[], None]) -> str:
        try:
            job()
        except OSError as error:
            return error.strerror or str(error)
        finally:
            self._last_write = time.monotonic()
        return ""

    def _recover(self, file: UnfinishedFile) -> None:
        file.recover()
        with closing(file):
            self.saved_files += file.finish(None)

    def _write(self, recording: OpenRecording) -> None:
        is_finished = recording.is_finished  # This is read first, as the last audio comes before it.
        if not recording.file.is_in_place:
            self._report_removal(recording.file.path.parent)
            if not recording.file.restore():
                recording.replace_file()
        file = recording.file
        try:
            if pieces := list(recording.waiting):
                file.save, file.extra_channels = recording.save, recording.extra_channels
                file.append(np.concatenate(pieces), recording.masks)
                self.written_samples += sum(recording.waiting.popleft().size for _ in pieces)
            if is_finished:
                file.masks = recording.masks
                is_right = recording.time_of(file.samples) <= recording.mislabelled_time
                self.saved_files += file.finish(recording.labels if is_right else None)
                self._recordings.remove(recording)
        except OSError:
            if is_finished and file.is_in_place:  # Otherwise a long fault would use up the open files.
                file.close()
            raise

    def _watch_folders(self) -> None:
        for folder in (self.unfinished_folder, self.folder):
            known = self._folder_ids.get(folder)
            with suppress(OSError):  # The next write reports it.
                self._folder_ids[folder] = file_id(folder)
            if known not in (None, self._folder_ids.get(folder)):
                self._report_removal(folder)

    def _report_removal(self, folder: Path) -> None:
        # The unfinished files of all boxes share one line of the log.
        if time.monotonic() > self._last_notice + SLOW_S or folder == self.folder:
            self._notice = f"files in {folder} were deleted or moved; song is being saved in new files"
            self._last_notice = time.monotonic()
            log.warning("%s", self._notice)

    def _clean_up(self) -> None:
        try:
            with suppress(FileNotFoundError):  # The next song makes the folder again.
                self.free_bytes = shutil.disk_usage(self.folder.parent).free
            if self.keep_days and time.monotonic() > self._last_cleanup + CLEANUP_INTERVAL_S:
                self._last_cleanup = time.monotonic()
                retention.delete_before(self.folder, date.today() - timedelta(self.keep_days))
        except OSError as error:
            log.warning("cannot tidy %s: %s", self.folder, error)
