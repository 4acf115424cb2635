"""The .not.mat files of evsonganaly and Moove: times in milliseconds, and one character for each label.

scipy.io is imported on use, since it would slow the start of every command.
"""

import io
import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from songbox.errors import SongboxError
from songbox.recordings.evtaf import is_from_moove
from songbox.recordings.formats.rows import Sheet, Target, check_size, forebears, refuse_seconds
from songbox.recordings.notices import warn_once
from songbox.song import UNKNOWN, Segment

MAX_SEGMENTS = 1_000_000
PLACEHOLDERS = "-0"
_FIELDS = ("onsets", "offsets", "labels")
_NUMERIC = ("double", "single", *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)))
_HEADER_BYTES = 128
_OUR_TITLE = b"MATLAB 5.0 MAT-file, written by songbox".ljust(116)
# evsonganaly needs these to open a file. They matter only if its user segments the recording again.
_SEGMENTER = {"min_int": 5.0, "min_dur": 20.0, "threshold": 1500.0, "sm_win": 2.0}


def read(path: Path) -> dict[str, Sheet]:
    marked = _marked(path)
    marks = {segment.label for segment in marked}
    if "0" in marks and marks & set("123456789"):
        warn_once(f"{path}: 0 is read as the placeholder for no label; if it is a class, rename it")
    rows = [(row, s._replace(label=_label(s.label))) for row, s in enumerate(marked, 1)]
    refuse_seconds(path, rows)
    # Placeholders up to the end show where the labelling stopped. A single one is a last call or noise.
    named_to_s = max((s.offset_s for _, s in rows if s.label != UNKNOWN), default=0.0)
    tail = [s.onset_s for _, s in rows if s.onset_s >= named_to_s]
    if tail and not named_to_s:
        return {"": Sheet(rows, [])}
    return {"": Sheet(rows, [(0.0, min(tail))] if len(tail) > 1 else None)}


def check_label(where: str, label: str) -> None:
    if len(label) > 1 or ord(label) > 0xFFFF:
        raise SongboxError(
            f"{where}: a .not.mat file holds one character for each label, so not {label!r}; "
            "rename the class, or use another format"
        )
    if _label(label) != label:
        raise SongboxError(
            f"{where}: in a .not.mat file {label!r} means that there is no label; "
            "rename the class, or use another format"
        )


def render(target: Target, segments: Sequence[Segment]) -> bytes:
    from scipy.io.matlab import savemat, varmats_from_mat

    old = _marked(target.path) if target.keep else []
    came_from = forebears(old, segments)
    placeholders = {new: was.label for new, was in came_from.items() if _label(was.label) == UNKNOWN}
    onsets, offsets = (1e3 * np.array([s[side] for s in segments], float).reshape(-1, 1) for side in (0, 1))
    fields: dict[str, object] = {
        "onsets": onsets,
        "offsets": offsets,
        "labels": "".join(placeholders.get(s, "-") if s.label == UNKNOWN else s.label for s in segments),
    }
    kept = {}
    if target.keep:
        # As bytes, since not everything that MATLAB saves would survive being loaded and saved by scipy.
        with _matlab_faults(target.path), target.path.open("rb") as file:
            if file.read(_HEADER_BYTES)[-2:] != b"IM":
                raise ValueError("too old a version to edit")
            kept = {name: part.getvalue()[_HEADER_BYTES:] for name, part in varmats_from_mat(file)}
        derived = {
            "durations": offsets - onsets,
            "pauses": onsets[1:] - offsets[:-1],
            "bout_duration": offsets[-1] - onsets[0] if segments else 0.0,
            "num_syls": float(len(segments)),
        }
        fields |= {name: value for name, value in derived.items() if name in kept}
    else:
        name = target.audio_name.encode(errors="replace").decode()
        fields |= {"Fs": float(target.rate), "fname": name, **_SEGMENTER}
    savemat(saved := io.BytesIO(), fields)
    ours = _OUR_TITLE + saved.getvalue()[len(_OUR_TITLE) :]
    return ours + b"".join(part for name, part in kept.items() if name not in fields)


def _label(mark: str) -> str:
    """A slip of the hand leaves a tab or a space, which is no label either."""
    return UNKNOWN if mark in PLACEHOLDERS or mark.isspace() or not mark.isprintable() else mark


def _marked(path: Path) -> list[Segment]:
    """The segments, with their placeholders as the file has them."""
    from scipy.io.matlab import loadmat, whosmat

    with _matlab_faults(path), path.open("rb") as file:
        check_size(path)
        # A small file can unpack to any size, so look before loading.
        found = [variable for variable in whosmat(file, chars_as_strings=False) if variable[0] in _FIELDS]
        for name in _FIELDS:
            if name not in [variable[0] for variable in found]:
                raise SongboxError(f"{path}: has no variable `{name}`; it needs {', '.join(_FIELDS)}")
        for name, shape, kind in found:
            if math.prod(shape) > MAX_SEGMENTS:
                raise SongboxError(f"{path}: `{name}` has over {MAX_SEGMENTS:,} values; split the recording")
            if kind not in _NUMERIC and (name, kind) != ("labels", "char"):
                wanted = "one character for each segment" if name == "labels" else "numbers"
                raise SongboxError(f"{path}: `{name}` is a {kind} array; it must be {wanted}")
        loaded = loadmat(file, variable_names=_FIELDS, chars_as_strings=False, uint16_codec="utf-16-le")
        onsets, offsets = ((loaded[name].ravel().astype(float) / 1e3).tolist() for name in _FIELDS[:2])
        marks = loaded["labels"].ravel().tolist()
        if loaded["labels"].dtype.kind != "U":  # assigning to an empty array in MATLAB gives codes
            if not all(code >= ord("\t") for code in marks):
                raise SongboxError(
                    f"{path}: `labels` holds numbers; it must be one character for each segment"
                )
            marks = [chr(int(code)) for code in marks]
        file.seek(0)
        if "x" in marks and file.read(len(_OUR_TITLE)) != _OUR_TITLE and _x_is_placeholder(path, marks):
            marks = ["-" if mark == "x" else mark for mark in marks]
    if not len(onsets) == len(offsets) == len(marks):
        raise SongboxError(
            f"{path}, row {min(len(onsets), len(offsets), len(marks)) + 1}: there are {len(onsets)} onsets, "
            f"{len(offsets)} offsets and {len(marks)} characters of labels; each segment needs one of each"
        )
    for row, times in enumerate(zip(onsets, offsets, strict=True), 1):
        if not all(map(math.isfinite, times)):
            raise SongboxError(f"{path}, row {row}: a time is not a number")
    return list(map(Segment, onsets, offsets, (mark or " " for mark in marks)))


def _x_is_placeholder(path: Path, marks: list[str]) -> bool:
    """Moove marks a new segment x, which elsewhere is a class like any other."""
    return set(marks) == {"x"} or is_from_moove(path.with_name(path.name[: -len(".not.mat")]))


@contextmanager
def _matlab_faults(path: Path) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except SongboxError:
        raise
    except Exception as error:  # scipy raises a dozen kinds of error for a damaged file
        cause = "it is in MATLAB's format 7.3" if isinstance(error, NotImplementedError) else error
        raise SongboxError(
            f"{path}: cannot be read as a MATLAB file ({cause}); load it in MATLAB and `save -v7` it"
        ) from error
