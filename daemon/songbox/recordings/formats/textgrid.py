"""Praat's TextGrids, in their long and short text forms. An interval without text is silence."""

import codecs
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from songbox.errors import SongboxError
from songbox.recordings.formats.rows import (
    MAX_ROWS,
    NUMBER,
    Annotation,
    FileEdit,
    check_size,
    parse_label,
    to_float,
)
from songbox.song import Segment

_MAX_TIERS = 1000
_TIER_NAMES = ("syllables", "syllable", "labels", "label")
_INTERVAL_WORDS = ("IntervalTier", "intervals", ["xmin", "xmax", "text"])
_POINT_WORDS = ("TextTier", "points", ["number", "mark"])
# Both forms are the same series of texts and numbers. All else is comment, as is what follows a `!`.
_TOKEN = re.compile(
    r'(?:[\s=]++|![^\n]*+|\[[^][\n]*+\]|[^\s"=+.0-9-][^\s"=]*+)*+'
    rf'((?P<text>"(?:[^"]++|"")*+")|(?P<number>(?![^\s"=]{{101}}){NUMBER.pattern})(?![^\s"=])|'
    r'(?P<end>\Z)|.[^\s"=]*)'
)


class Tier(NamedTuple):
    name: str
    of_intervals: bool
    start_s: float
    end_s: float
    items: list[tuple[list[float], str]]
    """An interval has two times, and a point one."""


def read(path: Path) -> dict[str, Annotation]:
    tiers = _read_tiers(path)
    rows = [
        (row, Segment(times[0], times[1], parse_label(f"{path}, row {row}", text)))
        for row, (times, text) in enumerate(tiers[_syllable_tier(path, tiers)].items, 1)
        if text.strip()
    ]
    return {"": Annotation(rows)}


def render(edit: FileEdit) -> bytes:
    [recording] = edit.recordings
    tiers = _read_tiers(edit.path) if edit.keep else [Tier(_TIER_NAMES[0], True, 0, 0, [])]
    chosen = _syllable_tier(edit.path, tiers)
    items, end_s = [], 0.0
    for onset_s, offset_s, label in recording.segments:
        if onset_s > end_s:
            items.append(([end_s, onset_s], ""))
        items.append(([max(onset_s, end_s), offset_s], label))
        end_s = offset_s
    if (whole_s := max(end_s, recording.audio.duration_s, tiers[chosen].end_s)) > end_s or not items:
        items.append(([end_s, whole_s], ""))
    tiers[chosen] = tiers[chosen]._replace(start_s=0.0, end_s=whole_s, items=items)
    return "".join(f"{line}\n" for line in _lines(tiers)).encode()


def _syllable_tier(path: Path, tiers: list[Tier]) -> int:
    intervals = [index for index, tier in enumerate(tiers) if tier.of_intervals]
    well_named = [index for index in intervals if tiers[index].name.strip().lower() in _TIER_NAMES]
    filled = [index for index in intervals if any(text.strip() for _, text in tiers[index].items)]
    choice = [index for index in well_named if index in filled] or well_named or filled or intervals[:1]
    if not choice:
        raise SongboxError(f"{path}: has no interval tier; syllables need an onset and an offset")
    if len(choice) > 1:
        names = ", ".join(repr(tiers[index].name[:40]) for index in choice[:5])
        raise SongboxError(f"{path}: any of the tiers {names} may hold the syllables; name one `syllables`")
    return choice[0]


def _read_tiers(path: Path) -> list[Tier]:
    check_size(path)
    data = path.read_bytes()
    try:
        # Praat saves as UTF-16 as soon as a text is not ASCII.
        is_utf16 = data.startswith((codecs.BOM_UTF16_BE, codecs.BOM_UTF16_LE))
        tokens = _TokenReader(path, data.decode("utf-16" if is_utf16 else "utf-8-sig"))
    except UnicodeDecodeError as error:
        raise SongboxError(f"{path}: is not UTF-8 or UTF-16; in Praat, save it as a text file") from error
    if not tokens.text().startswith("ooTextFile") or tokens.text() != "TextGrid":
        raise SongboxError(f"{path}: is not a TextGrid; in Praat, choose `Save as text file`")
    tokens.numbers(2)
    tiers: list[Tier] = []
    items_left = MAX_ROWS
    for _ in range(int(*tokens.numbers(1))):
        of_intervals, name = tokens.text() == "IntervalTier", tokens.text()
        start_s, end_s, count = tokens.numbers(3)
        items_left -= max(0, int(count))
        if items_left < 0 or len(tiers) == _MAX_TIERS:
            raise SongboxError(
                f"{path}: a TextGrid may hold {MAX_ROWS:,} intervals and points in {_MAX_TIERS} tiers at most"
            )
        items = [(tokens.numbers(1 + of_intervals), tokens.text()) for _ in range(int(count))]
        tiers.append(Tier(name, of_intervals, start_s, end_s, items))
    tokens.take("end", "the end, by the sizes that the file gives")
    return tiers


class _TokenReader:
    def __init__(self, path: Path, text: str) -> None:
        self._path, self._matches = path, _TOKEN.finditer(text)

    def text(self) -> str:
        return self.take("text", "a text in quotation marks")[1:-1].replace('""', '"')

    def numbers(self, count: int) -> list[float]:
        return [to_float(self.take("number", "a number")) for _ in range(count)]

    def take(self, kind: str, description: str) -> str:
        match = next(self._matches)
        if (token := match[kind]) is not None:
            return token
        if not match[1]:
            raise SongboxError(f"{self._path}: is cut short, or is not a TextGrid saved as a text file")
        line = match.string.count("\n", 0, match.start(1)) + 1
        raise SongboxError(
            f"{self._path}, line {line}: has {match[1][:40]!r} where there should be {description}"
        )


def _lines(tiers: list[Tier]) -> Iterator[str]:
    def number(time_s: float) -> str:
        return np.format_float_positional(float(time_s), trim="-")

    def quoted(text: str) -> str:
        return '"' + text.replace('"', '""') + '"'

    yield from ('File type = "ooTextFile"', 'Object class = "TextGrid"', "")
    yield f"xmin = {number(min(tier.start_s for tier in tiers))}"
    yield f"xmax = {number(max(tier.end_s for tier in tiers))}"
    yield from ("tiers? <exists>", f"size = {len(tiers)}", "item []:")
    for place, tier in enumerate(tiers, 1):
        kind, noun, keys = _INTERVAL_WORDS if tier.of_intervals else _POINT_WORDS
        yield f"    item [{place}]:"
        yield f'        class = "{kind}"'
        yield f"        name = {quoted(tier.name)}"
        yield f"        xmin = {number(tier.start_s)}"
        yield f"        xmax = {number(tier.end_s)}"
        yield f"        {noun}: size = {len(tier.items)}"
        for row, (times, text) in enumerate(tier.items, 1):
            yield f"        {noun} [{row}]:"
            for key, value in zip(keys, [*map(number, times), quoted(text)], strict=True):
                yield f"            {key} = {value}"
