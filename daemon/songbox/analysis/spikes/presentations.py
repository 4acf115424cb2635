"""Read a table of presentations, and find the stimuli that it names."""

import unicodedata
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from songbox.errors import SongboxError
from songbox.grammar.contexts import Flags, Floats, Ints
from songbox.recordings.audio import AUDIO_SUFFIXES, duration_s
from songbox.recordings.folders import find_audio, find_recordings
from songbox.recordings.formats.columns import column_name, find_header
from songbox.recordings.formats.named_columns import has_columns, read_columns
from songbox.recordings.formats.rows import head_lines
from songbox.recordings.matching import list_first
from songbox.recordings.notices import warn_once
from songbox.recordings.segments import read_segments
from songbox.song import STIMULUS_KINDS, Segment

_ALIASES = {"stimulus": ("stim", "stimulus_name"), "onset_s": ("onset",)}
MAX_STIMULUS_S = 600
_LENGTH_SLACK_S = 0.2  # Two clocks may drift this far apart in the longest stimulus.


class Stimulus(NamedTuple):
    name: str
    path: Path
    duration_s: float
    segments: list[Segment]

    @property
    def kind(self) -> str | None:
        """One of STIMULUS_KINDS, for a file that `songbox stimuli` named."""
        return next((kind for kind in STIMULUS_KINDS if _is_kind(self.path.stem, kind)), None)

    @property
    def song(self) -> str:
        """What the stimuli that were made from one song share."""
        return self.path.stem[: -len(self.kind)] if self.kind else self.path.stem


class Presentations(NamedTuple):
    """Every sound that was played, whole or not, in time order."""

    path: Path
    stimuli: list[Stimulus]
    codes: Ints
    """Each presentation's place in `stimuli`."""
    onsets_s: Floats
    offsets_s: Floats
    is_whole: Flags
    not_whole: dict[str, int]
    """The count of each other outcome, which includes those that never began."""


def holds_presentations(path: Path, expected: bool) -> bool:
    """Tells presentations from syllables. A table that is neither gets the error of what was expected."""
    if path.suffix.lower() in (*AUDIO_SUFFIXES, ".mat"):
        return False
    if has_columns(path, ["stimulus", "onset_s"], _ALIASES):
        return True
    return expected and not find_header(head_lines(path))


def read_presentations(path: Path, folder: Path) -> Presentations:
    optional = ["offset_s", "outcome", "box"]
    numbers, texts = read_columns(
        path, ["onset_s", "offset_s"], ["stimulus", "outcome", "box"], optional, ["onset_s"], _ALIASES
    )
    if "box" in texts and len(texts["box"].values) > 1:
        raise SongboxError(f"{path}: has the boxes {list_first(texts['box'].values)}; keep the rows of one")
    onsets_s = numbers["onset_s"]
    outcomes = texts["outcome"].cells() if "outcome" in texts else [""] * len(onsets_s)
    outcomes = [outcome.lower() or "played" for outcome in outcomes]
    is_whole = np.array([outcome == "played" for outcome in outcomes], bool)
    if not is_whole.any():
        raise SongboxError(f"{path}: has no presentation{' whose outcome is `played`' * bool(outcomes)}")
    if np.isnan(onsets_s[is_whole]).any():
        raise SongboxError(f"{path}: onset_s is empty for a presentation that played whole")

    stimuli, places = _find_stimuli(path, folder, texts["stimulus"].values)
    codes = np.array(places)[texts["stimulus"].codes]
    offsets_s = onsets_s + np.array([stimulus.duration_s for stimulus in stimuli])[codes]
    given_s = numbers.get("offset_s", offsets_s)
    if (differs := is_whole & (np.abs(given_s - offsets_s) > _LENGTH_SLACK_S)).any():
        row = differs.argmax()
        stimulus = stimuli[codes[row]]
        raise SongboxError(
            f"{path}: the presentation at {onsets_s[row]:.10g} s lasts {given_s[row] - onsets_s[row]:.3f} s, "
            f"but {stimulus.path} lasts {stimulus.duration_s:.3f} s; is that the file that was played?"
        )
    offsets_s = np.where(is_whole | np.isnan(given_s), offsets_s, given_s)
    sounded = np.flatnonzero(offsets_s > onsets_s)
    order = sounded[np.argsort(onsets_s[sounded], kind="stable")]
    not_whole = dict(Counter(outcome for outcome in outcomes if outcome != "played"))
    return Presentations(
        path, stimuli, codes[order], onsets_s[order], offsets_s[order], is_whole[order], not_whole
    )


def find_file(where: str, name: str, files: Sequence[Path]) -> Path:
    """A stimulus is named by its file, by the file's stem, or by its kind."""
    last = name.replace("\\", "/").rpartition("/")[2]
    stem = last.rpartition(".")[0] if last.lower().endswith(AUDIO_SUFFIXES) else last
    found = (
        [file for file in files if file.name == last]
        or [file for file in files if file.stem == stem]
        or [file for file in files if _folded(file.stem) == _folded(stem)]
        or [file for file in files if _kind_named(stem) and _is_kind(file.stem, _kind_named(stem))]
    )
    if len(found) > 1:
        raise SongboxError(f"{where}: the stimulus {name!r} may be any of {list_first(found)}; name its file")
    if not found:
        stems = list_first([file.stem for file in files])
        raise SongboxError(f"{where}: the stimulus {name!r} is not among {stems}")
    return found[0]


def _folded(name: str) -> str:
    """A Mac may spell é in a file's name as two characters."""
    return unicodedata.normalize("NFC", name).casefold()


def _kind_named(name: str) -> str:
    return next((kind for kind in STIMULUS_KINDS if column_name(kind) == column_name(name)), "")


def _is_kind(stem: str, kind: str) -> bool:
    return f"_{stem}".endswith(f"_{kind}")


def _find_stimuli(path: Path, folder: Path, names: list[str]) -> tuple[list[Stimulus], list[int]]:
    """Returns the stimuli song by song, and the place among them of each name."""
    files = find_audio([folder])
    named = [find_file(str(path), name, files) for name in names]
    recordings = find_recordings(set(named), report=lambda fault: warn_once(str(fault))).labelled
    segments = {recording.audio: read_segments(recording) for recording in recordings}
    stimuli = []
    for file in dict.fromkeys(named):
        if not 0 < (seconds := duration_s(file)) <= MAX_STIMULUS_S:
            raise SongboxError(f"{file}: lasts {seconds:.0f} s; a stimulus may last up to {MAX_STIMULUS_S} s")
        # The results use the table's own name for a stimulus.
        kinds = {_kind_named(name) for name, own in zip(names, named, strict=True) if own == file}
        is_stem_shared = len({own for own in named if own.stem == file.stem}) > 1
        name = file.name if is_stem_shared else file.stem if "" in kinds else kinds.pop()
        stimuli.append(Stimulus(name, file, seconds, segments.get(file, [])))
    stimuli.sort(key=lambda own: (not own.kind, own.song, [*STIMULUS_KINDS, None].index(own.kind), own.name))
    places = {stimulus.path: place for place, stimulus in enumerate(stimuli)}
    return stimuli, [places[file] for file in named]
