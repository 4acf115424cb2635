"""WhisperSeg's JSON: the lists `onset` and `offset`, in seconds, and `cluster`, the labels."""

import re
from pathlib import Path

import msgspec

from songbox.errors import SongboxError
from songbox.recordings.formats.rows import TIME_DECIMALS, Annotation, FileEdit, count_bytes, parse_label
from songbox.song import Segment

MAX_VALUES = 3_000_000


class _Lists(msgspec.Struct):
    onset: list[float]
    offset: list[float]
    cluster: list[str | int]


def resembles(lines: list[str]) -> bool:
    return bool(re.search(r'"(onset|offset|cluster)"\s*:\s*\[', "".join(lines)))


def read(path: Path) -> dict[str, Annotation]:
    lists, _ = _parse(path)
    onsets, offsets, labels = lists.onset, lists.offset, lists.cluster
    if not len(onsets) == len(offsets) == len(labels):
        raise SongboxError(
            f"{path}: has {len(onsets)} onsets, {len(offsets)} offsets and {len(labels)} clusters; "
            "each segment needs one of each"
        )
    rows = [
        (row, Segment(onset_s, offset_s, parse_label(f"{path}, row {row}", str(label))))
        for row, (onset_s, offset_s, label) in enumerate(zip(onsets, offsets, labels, strict=True), 1)
    ]
    return {"": Annotation(rows)}


def render(edit: FileEdit) -> bytes:
    [(segments, *_)] = edit.recordings
    lists = {
        "onset": [round(float(s.onset_s), TIME_DECIMALS) for s in segments],
        "offset": [round(float(s.offset_s), TIME_DECIMALS) for s in segments],
        "cluster": [s.label for s in segments],
    }
    return msgspec.json.encode({**(_parse(edit.path)[1] if edit.keep else {}), **lists}) + b"\n"


def _parse(path: Path) -> tuple[_Lists, dict[str, msgspec.Raw]]:
    """The three lists, and everything in the file as it is written."""
    if count_bytes(path, b",") >= MAX_VALUES:
        raise SongboxError(f"{path}: a JSON file may hold {MAX_VALUES:,} values at most; split the recording")
    try:
        text = path.read_text(encoding="utf-8-sig")
        return msgspec.json.decode(text, type=_Lists), msgspec.json.decode(text, type=dict[str, msgspec.Raw])
    except (ValueError, msgspec.MsgspecError, RecursionError) as error:
        raise SongboxError(f"{path}: cannot be read as WhisperSeg's labels ({error})") from error
