"""The .not.mat files of evsonganaly and Moove: times in milliseconds, and one character for each label."""

import math
from pathlib import Path

import numpy as np

from songbox.errors import SongboxError
from songbox.recordings.evtaf import is_cbin, is_from_moove
from songbox.recordings.formats import matlab
from songbox.recordings.formats.rows import Annotation, FileEdit, refuse_tiny
from songbox.recordings.formats.slips import find_originals
from songbox.recordings.notices import warn_once
from songbox.song import UNKNOWN, Segment

_PLACEHOLDERS = "-0"
_LAST_CODE = 0xFFFF  # a character in MATLAB has 16 bits
# evsonganaly needs these to open a file. They matter only if its user segments the recording again.
_SEGMENTER = {"min_int": 5.0, "min_dur": 20.0, "sm_win": 2.0}
# The threshold is of squared samples. evsonganaly reads a .cbin as 16-bit counts, and a WAV from -1 to 1.
_CBIN_THRESHOLD = 1500.0
_WAV_THRESHOLD = _CBIN_THRESHOLD / 32768**2


def read(path: Path) -> dict[str, Annotation]:
    raw = _raw_segments(path, matlab.read_variables(path))
    chars = {segment.label for segment in raw}
    if "0" in chars and chars & set("123456789"):
        warn_once(f"{path}: 0 is read as the placeholder for no label; if it is a class, rename it")
    rows = [(row, s._replace(label=_label(s.label))) for row, s in enumerate(raw, 1)]
    refuse_tiny(path, rows)
    # Placeholders up to the end show where the labelling stopped. A single one is a last call or noise.
    labelled_to_s = max((s.offset_s for _, s in rows if s.label != UNKNOWN), default=0.0)
    tail = [s.onset_s for _, s in rows if s.onset_s >= labelled_to_s]
    if tail and not labelled_to_s:
        return {"": Annotation(rows, [])}
    return {"": Annotation(rows, [(0.0, min(tail))] if len(tail) > 1 else None)}


def render(edit: FileEdit) -> bytes:
    [recording] = edit.recordings
    segments = recording.segments
    for row, (_, _, label) in enumerate(segments, 1):
        if len(label) > 1 or ord(label) > _LAST_CODE:
            cause = f"a .not.mat file holds one character for each label, so not {label!r}"
        elif _label(label) != label:
            cause = f"in a .not.mat file {label!r} means that there is no label"
        else:
            continue
        raise SongboxError(f"{edit.path}, row {row}: {cause}; rename the class, or use another format")
    kept = matlab.read_variables(edit.path) if edit.keep else {}
    originals = find_originals(_raw_segments(edit.path, kept) if edit.keep else [], segments)
    placeholders = {new: old.label for new, old in originals.items() if _label(old.label) == UNKNOWN}
    onsets, offsets = (1e3 * np.array([s[side] for s in segments], float).reshape(-1, 1) for side in (0, 1))
    fields: dict[str, object] = {
        "onsets": onsets,
        "offsets": offsets,
        "labels": "".join(placeholders.get(s, "-") if s.label == UNKNOWN else s.label for s in segments),
    }
    if edit.keep:
        derived = {
            "durations": offsets - onsets,
            "pauses": onsets[1:] - offsets[:-1],
            "bout_duration": offsets[-1] - onsets[0] if segments else 0.0,
            "num_syls": float(len(segments)),
        }
        fields |= {name: value for name, value in derived.items() if name in kept}
        if _has_row_vectors(edit.path, kept):
            fields |= {name: value.T for name, value in fields.items() if isinstance(value, np.ndarray)}
    else:
        name = recording.audio_name.encode(errors="replace").decode()
        threshold = _CBIN_THRESHOLD if is_cbin(Path(name)) else _WAV_THRESHOLD
        fields |= {"Fs": float(recording.audio.rate), "fname": name, "threshold": threshold, **_SEGMENTER}
    return matlab.write_variables(edit.path, kept, fields)


def _has_row_vectors(path: Path, variables: matlab.Variables) -> bool:
    """Moove writes rows, and evsonganaly columns. One segment or none may not show which."""
    rows, columns, *_ = np.atleast_2d(matlab.load_array(path, variables, "onsets")).shape
    return is_from_moove(path) if rows == columns else rows == 1


def _label(char: str) -> str:
    """A placeholder is UNKNOWN, and so is a tab or a space that was typed by mistake."""
    return UNKNOWN if char in _PLACEHOLDERS or char.isspace() or not char.isprintable() else char


def _raw_segments(path: Path, variables: matlab.Variables) -> list[Segment]:
    """Read the segments, with their placeholders as the file has them."""
    onsets, offsets, labels = (
        matlab.load_array(path, variables, name).ravel() for name in ("onsets", "offsets", "labels")
    )
    if "U" in (onsets.dtype.kind, offsets.dtype.kind) and onsets.size:
        raise SongboxError(f"{path}: `onsets` and `offsets` must be numbers, not text")
    chars = labels.tolist()
    if labels.dtype.kind != "U":  # assigning to an empty array in MATLAB gives codes
        if not all(ord("\t") <= code <= _LAST_CODE for code in chars):
            raise SongboxError(f"{path}: `labels` holds numbers; it must be one character for each segment")
        chars = [chr(int(code)) for code in chars]
    # Moove labels a new segment x, which elsewhere is a class like any other.
    is_ours = variables["labels"].startswith(matlab.OUR_TITLE)
    if "x" in chars and not is_ours and (set(chars) == {"x"} or is_from_moove(path)):
        chars = ["-" if char == "x" else char for char in chars]
    if not len(onsets) == len(offsets) == len(chars):
        raise SongboxError(
            f"{path}, row {min(len(onsets), len(offsets), len(chars)) + 1}: there are {len(onsets)} onsets, "
            f"{len(offsets)} offsets and {len(chars)} characters of labels; each segment needs one of each"
        )
    onsets_s, offsets_s = ([time_ms / 1e3 for time_ms in times.tolist()] for times in (onsets, offsets))
    for row, times in enumerate(zip(onsets_s, offsets_s, strict=True), 1):
        if not all(map(math.isfinite, times)):
            raise SongboxError(f"{path}, row {row}: a time is not a number")
    return list(map(Segment, onsets_s, offsets_s, (char or " " for char in chars)))
