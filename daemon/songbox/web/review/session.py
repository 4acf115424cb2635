"""A folder under review. Its marks always say what its files say: an edit counts only once it is saved."""

import logging
import os
import threading
import uuid
import zlib
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from songbox.errors import SongboxError
from songbox.recordings.audio import read_header
from songbox.recordings.segments import read_with_confidences
from songbox.web.review import finding, rendering, saving
from songbox.web.review.confirmations import includes
from songbox.web.review.edits import Bird, Edit, Redo, Step, Undo
from songbox.web.review.hearing import Hearing
from songbox.web.review.likeness import Likeness
from songbox.web.review.marks import Change, Mark, Marks
from songbox.web.review.saving import LabelFile, Update
from songbox.web.review.sound import Recording, fitting_contrast

log = logging.getLogger(__name__)

MAX_SYLLABLES = 1_000_000
_HISTORY_BYTES = 200_000_000
_CHANGE_BYTES = 200


class _Past(NamedTuple):
    """A step, and how to get back from it. Whole files, so that undoing restores every byte."""

    step: Step
    packed: dict[LabelFile, bytes | None]
    """None where only confirmations changed."""

    @property
    def size(self) -> int:
        return _CHANGE_BYTES * len(self.step.changes) + sum(map(len, filter(None, self.packed.values())))


class Session:
    """Hold `lock` to use the marks, the likeness or the history."""

    def __init__(self, folder: Path, audio: Path | None = None, channel: int | None = None) -> None:
        self.name = folder.resolve().name
        self.run = uuid.uuid4().hex[:12]
        self.revision = 0
        self.lock = threading.Lock()
        self.marks = Marks()
        self.likeness = Likeness(self.marks)
        self.recordings: list[Recording] = []
        self.problems: dict[str, None] = {}  # a set that keeps its order
        self.undone: list[_Past] = []
        self.done: list[_Past] = []
        self.originals: set[Path] = set()
        self._files: dict[Path, LabelFile] = {}
        self._unreadable: dict[int, str] = {}
        self._closed = False
        self._open(folder, audio, channel)
        self.contrast = fitting_contrast(self.recordings, list(self.marks.by_id.values()))
        self.hearing = Hearing(self.recordings, self.marks, self.likeness, self.lock, self.report)

    def close(self) -> None:
        """Waits for a save that is under way."""
        with self.lock:
            self._closed = True
        self.hearing.close()

    def report(self, error: SongboxError) -> None:
        if str(error) not in self.problems:
            log.warning("%s", error)
            self.problems[str(error)] = None

    def edit(self, edit: Edit) -> Step:
        """Checks, saves and applies an edit, or raises SongboxError and changes nothing."""
        if self._closed:
            raise SongboxError("songbox review is stopping.")
        try:
            if isinstance(edit, Undo):
                return self._travel("Undone", self.done, self.undone)
            if isinstance(edit, Redo):
                return self._travel("Redone", self.undone, self.done)
            return self._make(edit.plan(Bird(self.marks, self.recordings, self.likeness)))
        except OSError as error:
            self.refresh()
            raise SongboxError(f"{error.filename}: cannot be saved ({error.strerror}).") from error

    def refresh(self) -> None:
        """Takes in what other programs have written."""
        for file in self._files.values():
            if file.changed_on_disk:
                self._reload(file)

    def _open(self, folder: Path, audio: Path | None, channel: int | None) -> None:
        found = finding.find(folder, audio, channel, self.report)
        self._second_files = finding.second_files(folder, found)
        root = audio or folder
        for source in found:
            file = self._files.get(source.labels) or LabelFile(source.labels)
            name = source.audio.name if source.audio == root else os.path.relpath(source.audio, root)
            try:
                recording = Recording(source, name, read_header(source.audio).duration_s)
                recording.audio(0, 0)  # it may lack the channel
                self._read(len(self.recordings), recording, file)
            except SongboxError as error:
                self.report(error)
                continue
            self._files[file.path] = file
            file.recordings.append(len(self.recordings))
            self.recordings.append(recording)
            if len(self.marks.by_id) > MAX_SYLLABLES:
                raise SongboxError(f"{folder}: has over {MAX_SYLLABLES:,} syllables; review a part of it")
        if not self.recordings:
            raise SongboxError(f"{folder}: has no labels that can be reviewed; see above")

    def _read(self, index: int, recording: Recording, file: LabelFile) -> None:
        confirmed = file.read_confirmed().get(recording.source.entry or "", [])
        self.marks.apply(
            Change(None, Mark(self.marks.new_id(), index, *segment, confidence, includes(confirmed, segment)))
            for segment, confidence in read_with_confidences(recording.source)
        )

    def _reload(self, file: LabelFile) -> None:
        file.start_afresh()
        for index in file.recordings:
            self.marks.apply([Change(mark, None) for mark in self.marks.of_recording(index)])
            self.problems.pop(self._unreadable.pop(index, ""), None)
            try:
                self._read(index, self.recordings[index], file)
            except SongboxError as error:
                self.report(error)
                self._unreadable[index] = str(error)
            self.hearing.ask(index)
        # Going back past this point would throw away the other program's work.
        for history in (self.done, self.undone):
            while any(file in past.packed for past in history):
                del history[0]
        self.likeness.forget()
        self.revision += 1

    def _make(self, step: Step) -> Step:
        changes = [change for change in step.changes if change.before != change.after]
        if not changes:
            return Step("Nothing to change", [])
        by_file = self._by_file(changes)
        self._require_unchanged(list(by_file))
        for index in {change.mark.recording for change in changes}:
            self._require_editable(index)
        contents = {file: rendering.render(self.recordings, self.marks, own) for file, own in by_file.items()}
        self.done.append(self._save(step._replace(changes=changes), contents))
        self.undone.clear()
        excess = sum(past.size for past in self.done) - _HISTORY_BYTES
        while excess > 0 and len(self.done) > 1:
            excess -= self.done.pop(0).size
        return self.done[-1].step

    def _travel(self, word: str, source: list[_Past], target: list[_Past]) -> Step:
        if not source:
            return Step("No more steps", [])
        step, packed = source[-1]
        self._require_unchanged(list(packed))
        back = step._replace(changes=[Change(after, before) for before, after in step.changes])
        target.append(
            self._save(back, {file: data and zlib.decompress(data) for file, data in packed.items()})
        )
        source.pop()
        return back._replace(summary=f"{word}: {step.summary}")

    def _by_file(self, changes: list[Change]) -> dict[LabelFile, list[Change]]:
        by_file: defaultdict[LabelFile, list[Change]] = defaultdict(list)
        for change in changes:
            by_file[self._files[self.recordings[change.mark.recording].source.labels]].append(change)
        return by_file

    def _require_unchanged(self, files: list[LabelFile]) -> None:
        if changed := [file for file in files if file.changed_on_disk]:
            self.refresh()
            raise SongboxError(
                f"{changed[0].path}: another program has changed it. The page now shows that version."
            )

    def _require_editable(self, index: int) -> None:
        audio, labels = self.recordings[index].source.audio, self.recordings[index].source.labels
        if index in self._unreadable:
            raise SongboxError(self._unreadable[index])
        if (second := self._second_files.get(audio)) and second.exists():
            raise SongboxError(
                f"{audio}: has two label files, {labels.name} and {second.name}, and `train` would refuse "
                f"them once they differ. Move {second.name} out of the folder."
            )

    def _save(self, step: Step, contents: dict[LabelFile, bytes | None]) -> _Past:
        packed = {
            file: None if data is None else zlib.compress(file.path.read_bytes(), 1)
            for file, data in contents.items()
        }
        saving.commit(
            {
                file: Update(contents[file], rendering.confirmed(self.recordings, self.marks, own))
                for file, own in self._by_file(step.changes).items()
            }
        )
        self.originals.update(file.original for file in contents if file.original)
        self.marks.apply(step.changes)
        self.hearing.follow(step.changes)
        self.revision += 1
        return _Past(step, packed)
