"""A folder under review. An edit counts only once it is saved, so the syllables always match the files."""

import logging
import os
import threading
import uuid
import zlib
from collections import defaultdict, deque
from pathlib import Path
from typing import NamedTuple

from songbox.errors import SongboxError
from songbox.recordings.audio import read_header
from songbox.support.threads import PeriodicThread
from songbox.web.review.edits import Edit, EditContext, EditPlan, Redo, Undo
from songbox.web.review.excerpts import PickedSong, open_picked
from songbox.web.review.finding import find_recordings, find_second_label_files
from songbox.web.review.label_files import LabelFile, save
from songbox.web.review.recording import Recording, fit_contrast
from songbox.web.review.syllables import ItemChange, ReviewItem, is_class

log = logging.getLogger(__name__)

MAX_SYLLABLES = 1_000_000
_MAX_HISTORY_BYTES = 200_000_000
_CHANGE_BYTES = 200


class _HistoryEntry(NamedTuple):
    """An edit, with the whole files from before it, compressed, so that undoing restores every byte."""

    plan: EditPlan
    files: dict[LabelFile, bytes | None]
    """None means that only confirmations changed."""

    @property
    def size(self) -> int:
        return _CHANGE_BYTES * len(self.plan.changes) + sum(map(len, filter(None, self.files.values())))


class ReviewSession(EditContext):
    """Hold `lock` to use the syllables, their similarity or the history."""

    def __init__(
        self, folder: Path, audio: Path | None = None, channel: int | None = None, pick: int | None = None
    ) -> None:
        """With `pick`, the folder holds saved song, of which that many syllables are shown."""
        super().__init__()
        self.name = folder.resolve().name
        self.run = uuid.uuid4().hex[:12]
        self.revision = 0
        self.lock = threading.RLock()
        self.problems: dict[str, None] = {}  # This is a set that keeps its order.
        self.undo_stack: list[_HistoryEntry] = []
        self.redo_stack: list[_HistoryEntry] = []
        self.originals: set[Path] = set()
        self._files: dict[Path, LabelFile] = {}
        self._unreadable: dict[int, str] = {}
        self._is_closed = False
        if pick:
            self._open_picked(open_picked(folder, pick, self._report))
        else:
            self._open(folder, audio, channel)
        self.contrast = fit_contrast(self.recordings, list(self.syllables.by_id.values()))
        # The syllables are measured in the background, so that the page can open at once.
        self._unmeasured = deque(range(len(self.recordings)))
        self._measuring = PeriodicThread("measuring", self._measure_recordings, 0.05)

    @property
    def share_measured(self) -> float:
        return max(0.0, 1 - len(self._unmeasured) / len(self.recordings))

    def unchecked_picks(self) -> list[ReviewItem]:
        """They come class by class, because a wrong one then stands out among its neighbours."""
        left = (each for each in self.syllables.by_id.values() if not each.confirmed and self.is_picked(each))
        return sorted(left, key=lambda each: (not is_class(each.label), each.label, -(each.confidence or 0)))

    def close(self) -> None:
        """Waits for a save that is under way."""
        with self.lock:
            self._is_closed = True
        self._measuring.close()

    def edit(self, edit: Edit) -> EditPlan:
        """Checks, saves and applies an edit, or raises SongboxError and changes nothing."""
        if self._is_closed:
            raise SongboxError("songbox review is stopping.")
        try:
            if isinstance(edit, Undo):
                return self._revert("Undone", self.undo_stack, self.redo_stack)
            if isinstance(edit, Redo):
                return self._revert("Redone", self.redo_stack, self.undo_stack)
            return self._apply(edit.plan(self))
        except OSError as error:
            self.refresh()
            raise SongboxError(f"{error.filename}: cannot be saved ({error.strerror}).") from error

    def refresh(self) -> None:
        """Reloads the files that other programs have changed."""
        for file in self._files.values():
            if file.changed_on_disk:
                self._reload(file)

    def _report(self, error: SongboxError) -> None:
        if str(error) not in self.problems:
            log.warning("%s", error)
            self.problems[str(error)] = None

    def _open(self, folder: Path, audio: Path | None, channel: int | None) -> None:
        found = find_recordings(folder, audio, channel, self._report)
        self._second_files = find_second_label_files(folder, found)
        root = audio or folder
        for source in found:
            file = self._files.get(source.labels) or LabelFile(source.labels, self.syllables)
            name = source.audio.name if source.audio == root else os.path.relpath(source.audio, root)
            try:
                recording = Recording(source, name, read_header(source.audio).duration_s)
                recording.audio(0, 0)  # This fails if the file lacks the channel.
                file.load(len(self.recordings), recording)
            except SongboxError as error:
                self._report(error)
                continue
            self._files[file.path] = file
            self.recordings.append(recording)
            if len(self.syllables.by_id) > MAX_SYLLABLES:
                raise SongboxError(f"{folder}: has over {MAX_SYLLABLES:,} syllables; review a part of it")
        if not self.recordings:
            raise SongboxError(f"{folder}: has no labels that can be reviewed; see above")

    def _open_picked(self, song: PickedSong) -> None:
        self._open(song.folder, None, None)
        for number, recording in enumerate(self.recordings):
            excerpt = song.note.excerpts.get(recording.name)
            self.picks[number] = excerpt.picked if excerpt else []

    def _reload(self, old: LabelFile) -> None:
        file = self._files[old.path] = LabelFile(old.path, self.syllables)
        file.recordings = old.recordings
        for number, recording in file.recordings.items():
            self.syllables.apply([ItemChange(each, None) for each in self.syllables.of_recording(number)])
            self.problems.pop(self._unreadable.pop(number, ""), None)
            try:
                file.load(number, recording)
            except SongboxError as error:
                self._report(error)
                self._unreadable[number] = str(error)
            self._unmeasured.append(number)
        # Undoing past this point would discard the other program's work.
        for stack in (self.undo_stack, self.redo_stack):
            while any(old in entry.files for entry in stack):
                del stack[0]
        self.similarity.invalidate()
        self.revision += 1

    def _apply(self, plan: EditPlan) -> EditPlan:
        plan = plan._replace(changes=[change for change in plan.changes if change.before != change.after])
        if not plan.changes:
            return EditPlan("Nothing to change", [])
        by_file = self._by_unchanged_file(plan.changes)
        for number in {change.syllable.recording for change in plan.changes}:
            self._require_editable(number)
        contents = {file: file.contents_after(changes) for file, changes in by_file.items()}
        self.undo_stack.append(self._save(plan, by_file, contents))
        self.redo_stack.clear()
        excess = sum(entry.size for entry in self.undo_stack) - _MAX_HISTORY_BYTES
        while excess > 0 and len(self.undo_stack) > 1:
            excess -= self.undo_stack.pop(0).size
        return plan

    def _revert(self, verb: str, source: list[_HistoryEntry], target: list[_HistoryEntry]) -> EditPlan:
        if not source:
            return EditPlan("No more steps", [])
        plan, files = source[-1]
        plan = plan._replace(changes=[ItemChange(after, before) for before, after in plan.changes])
        contents = {file: data and zlib.decompress(data) for file, data in files.items()}
        target.append(self._save(plan, self._by_unchanged_file(plan.changes), contents))
        source.pop()
        return plan._replace(summary=f"{verb}: {plan.summary}")

    def _by_unchanged_file(self, changes: list[ItemChange]) -> dict[LabelFile, list[ItemChange]]:
        """Groups the changes by file, and refuses them if another program has changed one of the files."""
        by_file = defaultdict(list)
        for change in changes:
            by_file[self._files[self.recordings[change.syllable.recording].source.labels]].append(change)
        for file in by_file:
            if file.changed_on_disk:
                self.refresh()
                raise SongboxError(
                    f"{file.path}: another program has changed it. The page now shows that version."
                )
        return by_file

    def _require_editable(self, number: int) -> None:
        source = self.recordings[number].source
        if number in self._unreadable:
            raise SongboxError(self._unreadable[number])
        if (second := self._second_files.get(source.audio)) and second.exists():
            raise SongboxError(
                f"{source.audio}: has two label files, {source.labels.name} and {second.name}, and `train` "
                f"would refuse them once they differ. Move {second.name} out of the folder."
            )

    def _save(
        self,
        plan: EditPlan,
        by_file: dict[LabelFile, list[ItemChange]],
        contents: dict[LabelFile, bytes | None],
    ) -> _HistoryEntry:
        previous = {
            file: None if data is None else zlib.compress(file.path.read_bytes(), 1)
            for file, data in contents.items()
        }
        save(by_file, contents)
        self.originals.update(file.original for file in contents if file.original)
        self.syllables.apply(plan.changes)
        for before, after in plan.changes:
            if after and (before is None or before.span != after.span):
                self._measure(after.recording, [after])
        self.similarity.invalidate({each.label for change in plan.changes for each in change if each})
        self.revision += 1
        return _HistoryEntry(plan, previous)

    def _measure_recordings(self) -> None:
        while self._unmeasured and not self._is_closed:
            with self.lock:
                syllables = self.syllables.of_recording(self._unmeasured[0])
            self._measure(self._unmeasured[0], syllables)
            with self.lock:
                self._unmeasured.popleft()
                if not self._unmeasured:
                    self.similarity.invalidate()

    def _measure(self, number: int, syllables: list[ReviewItem]) -> None:
        try:
            for batch, features in self.recordings[number].features(syllables):
                with self.lock:
                    if self._is_closed:
                        return
                    self.similarity.store_features(batch, features)
        except SongboxError as error:
            self._report(error)
