"""The .not.mat files of evsonganaly and Moove: times in milliseconds, and one character for each label."""

import math
from pathlib import Path

import numpy as np

from songbox.errors import SongboxError
from songbox.recordings.evtaf import is_cbin, is_from_moove
from songbox.recordings.formats.matlab import OUR_TITLE, Variables, join, load_array, read_variables
from songbox.recordings.formats.rows import AudioReference, Sheet, refuse_tiny
from songbox.recordings.formats.slips import forebears
from songbox.recordings.notices import warn_once
from songbox.song import UNKNOWN, Segment

PLACEHOLDERS = "-0"
_LAST_CODE = 0xFFFF  # a character in MATLAB has 16 bits
# evsonganaly needs these to open a file. They matter only if its user segments the recording again.
_SEGMENTER = {"min_int": 5.0, "min_dur": 20.0, "sm_win": 2.0}
# The threshold is of squared samples. evsonganaly reads a .cbin as 16-bit counts, and a WAV from -1 to 1.
_CBIN_THRESHOLD = 1500.0
_WAV_THRESHOLD = _CBIN_THRESHOLD / 32768**2


def read(path: Path) -> dict[str, Sheet]:
    marked = _marked(path)
    marks = {segment.label for segment in marked}
    if "0" in marks and marks & set("123456789"):
        warn_once(f"{path}: 0 is read as the placeholder for no label; if it is a class, rename it")
    rows = [(row, s._replace(label=_label(s.label))) for row, s in enumerate(marked, 1)]
    refuse_tiny(path, rows)
    # Placeholders up to the end show where the labelling stopped. A single one is a last call or noise.
    named_to_s = max((s.offset_s for _, s in rows if s.label != UNKNOWN), default=0.0)
    tail = [s.onset_s for _, s in rows if s.onset_s >= named_to_s]
    if tail and not named_to_s:
        return {"": Sheet(rows, [])}
    return {"": Sheet(rows, [(0.0, min(tail))] if len(tail) > 1 else None)}


def check_label(where: str, label: str) -> None:
    if len(label) > 1 or ord(label) > _LAST_CODE:
        raise SongboxError(
            f"{where}: a .not.mat file holds one character for each label, so not {label!r}; "
            "rename the class, or use another format"
        )
    if _label(label) != label:
        raise SongboxError(
            f"{where}: in a .not.mat file {label!r} means that there is no label; "
            "rename the class, or use another format"
        )


def render(target: AudioReference) -> bytes:
    [part] = target.parts
    segments = part.segments
    old = _marked(target.path) if target.keep else []
    came_from = forebears(old, segments)
    placeholders = {new: was.label for new, was in came_from.items() if _label(was.label) == UNKNOWN}
    onsets, offsets = (1e3 * np.array([s[side] for s in segments], float).reshape(-1, 1) for side in (0, 1))
    fields: dict[str, object] = {
        "onsets": onsets,
        "offsets": offsets,
        "labels": "".join(placeholders.get(s, "-") if s.label == UNKNOWN else s.label for s in segments),
    }
    kept = read_variables(target.path) if target.keep else {}
    if target.keep:
        derived = {
            "durations": offsets - onsets,
            "pauses": onsets[1:] - offsets[:-1],
            "bout_duration": offsets[-1] - onsets[0] if segments else 0.0,
            "num_syls": float(len(segments)),
        }
        fields |= {name: value for name, value in derived.items() if name in kept}
        if _has_row_vectors(target.path, kept):
            fields = {
                name: value.T if isinstance(value, np.ndarray) else value for name, value in fields.items()
            }
    else:
        name = part.audio_name.encode(errors="replace").decode()
        threshold = _CBIN_THRESHOLD if is_cbin(Path(name)) else _WAV_THRESHOLD
        fields |= {"Fs": float(part.rate), "fname": name, "threshold": threshold, **_SEGMENTER}
    return join(target.path, kept, fields)


def _has_row_vectors(path: Path, variables: Variables) -> bool:
    """Moove writes rows, and evsonganaly columns. One segment or none may not show which."""
    rows, columns, *_ = np.atleast_2d(load_array(path, variables, "onsets")).shape
    return _is_mooves(path) if rows == columns else rows == 1


def _is_mooves(path: Path) -> bool:
    return is_from_moove(path.parent / (path.name[: -len(".not.mat")] or path.name))


def _label(mark: str) -> str:
    """A slip of the hand leaves a tab or a space, which is no label either."""
    return UNKNOWN if mark in PLACEHOLDERS or mark.isspace() or not mark.isprintable() else mark


def _marked(path: Path) -> list[Segment]:
    """The segments, with their placeholders as the file has them."""
    variables = read_variables(path)
    onsets, offsets, labels = (
        load_array(path, variables, name).ravel() for name in ("onsets", "offsets", "labels")
    )
    if "U" in (onsets.dtype.kind, offsets.dtype.kind) and onsets.size:
        raise SongboxError(f"{path}: `onsets` and `offsets` must be numbers, not text")
    marks = labels.tolist()
    if labels.dtype.kind != "U":  # assigning to an empty array in MATLAB gives codes
        if not all(ord("\t") <= code <= _LAST_CODE for code in marks):
            raise SongboxError(f"{path}: `labels` holds numbers; it must be one character for each segment")
        marks = [chr(int(code)) for code in marks]
    if "x" in marks and not variables["labels"].startswith(OUR_TITLE) and _x_is_placeholder(path, marks):
        marks = ["-" if mark == "x" else mark for mark in marks]
    if not len(onsets) == len(offsets) == len(marks):
        raise SongboxError(
            f"{path}, row {min(len(onsets), len(offsets), len(marks)) + 1}: there are {len(onsets)} onsets, "
            f"{len(offsets)} offsets and {len(marks)} characters of labels; each segment needs one of each"
        )
    onsets_s, offsets_s = ([time_ms / 1e3 for time_ms in times.tolist()] for times in (onsets, offsets))
    for row, times in enumerate(zip(onsets_s, offsets_s, strict=True), 1):
        if not all(map(math.isfinite, times)):
            raise SongboxError(f"{path}, row {row}: a time is not a number")
    return list(map(Segment, onsets_s, offsets_s, (mark or " " for mark in marks)))


def _x_is_placeholder(path: Path, marks: list[str]) -> bool:
    """Moove marks a new segment x, which elsewhere is a class like any other."""
    return set(marks) == {"x"} or _is_mooves(path)
