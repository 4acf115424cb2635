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
    AudioReference,
    Sheet,
    check_size,
    parse_label,
    parse_time,
)
from songbox.song import Segment

_MAX_TIERS = 1000
_TIER_NAMES = ("syllables", "syllable", "labels", "label")
# Both forms are the same series of texts and numbers. All else is comment, as is what follows a `!`.
_TOKEN = re.compile(r'"(?:[^"]++|"")*+"?|![^\n]*|\[[^][\n]*\]|[^\s"=]+')


class Tier(NamedTuple):
    name: str
    of_intervals: bool
    start_s: float
    end_s: float
    items: list[tuple[list[float], str]]
    """An interval has two times, and a point one."""


def read(path: Path) -> dict[str, Sheet]:
    tiers = _read_tiers(path)
    rows = [
        (row, Segment(times[0], times[1], parse_label(f"{path}, row {row}", text)))
        for row, (times, text) in enumerate(tiers[_syllable_tier(path, tiers)].items, 1)
        if text.strip()
    ]
    return {"": Sheet(rows)}


def render(target: AudioReference) -> bytes:
    [part] = target.parts
    tiers = _read_tiers(target.path) if target.keep else [Tier(_TIER_NAMES[0], True, 0, 0, [])]
    own = _syllable_tier(target.path, tiers)
    items, end_s = [], 0.0
    for onset_s, offset_s, label in part.segments:
        if onset_s > end_s:
            items.append(([end_s, onset_s], ""))
        items.append(([max(onset_s, end_s), offset_s], label))
        end_s = offset_s
    if (whole_s := max(end_s, part.duration_s, tiers[own].end_s)) > end_s or not items:
        items.append(([end_s, whole_s], ""))
    tiers[own] = tiers[own]._replace(start_s=0.0, end_s=whole_s, items=items)
    return "".join(f"{line}\n" for line in _lines(tiers)).encode()


def _syllable_tier(path: Path, tiers: list[Tier]) -> int:
    intervals = [index for index, tier in enumerate(tiers) if tier.of_intervals]
    named = [index for index in intervals if tiers[index].name.strip().lower() in _TIER_NAMES]
    filled = [index for index in intervals if any(text.strip() for _, text in tiers[index].items)]
    choice = [index for index in named if index in filled] or named or filled or intervals[:1]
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
        wide = data.startswith((codecs.BOM_UTF16_BE, codecs.BOM_UTF16_LE))
        tokens = _Tokens(path, data.decode("utf-16" if wide else "utf-8-sig"))
    except UnicodeDecodeError as error:
        raise SongboxError(f"{path}: is not UTF-8 or UTF-16; in Praat, save it as a text file") from error
    if not tokens.text().startswith("ooTextFile") or tokens.text() != "TextGrid":
        raise SongboxError(f"{path}: is not a TextGrid; in Praat, choose `Save as text file`")
    tokens.times(2)
    tiers: list[Tier] = []
    room = MAX_ROWS
    for _ in range(int(tokens.number())):
        of_intervals, name = tokens.text() == "IntervalTier", tokens.text()
        start_s, end_s = tokens.times(2)
        room -= (count := max(0, int(tokens.number())))
        if room < 0 or len(tiers) == _MAX_TIERS:
            raise SongboxError(
                f"{path}: a TextGrid may hold {MAX_ROWS:,} intervals and points in {_MAX_TIERS} tiers at most"
            )
        items = [(tokens.times(1 + of_intervals), tokens.text()) for _ in range(count)]
        tiers.append(Tier(name, of_intervals, start_s, end_s, items))
    tokens.finish()
    return tiers


class _Tokens:
    def __init__(self, path: Path, text: str) -> None:
        self._path, self._text = path, text
        self._matches = (m for m in _TOKEN.finditer(text) if m[0][0] in '"+-.0123456789')

    def text(self) -> str:
        match = self._next()
        if not match[0].startswith('"') or match[0].count('"') % 2:
            raise self._fault(match, "a text in quotation marks")
        return match[0][1:-1].replace('""', '"')

    def number(self) -> float:
        match = self._next()
        if not NUMBER.fullmatch(match[0][:100]):
            raise self._fault(match, "a number")
        return parse_time("", "", match[0][:100])

    def times(self, count: int) -> list[float]:
        return [self.number() for _ in range(count)]

    def finish(self) -> None:
        if match := next(self._matches, None):
            raise self._fault(match, "the end, by the sizes that the file gives")

    def _next(self) -> re.Match[str]:
        if not (match := next(self._matches, None)):
            raise SongboxError(f"{self._path}: is cut short, or is not a TextGrid saved as a text file")
        return match

    def _fault(self, match: re.Match[str], wanted: str) -> SongboxError:
        line = self._text.count("\n", 0, match.start()) + 1
        return SongboxError(
            f"{self._path}, line {line}: has {match[0][:40]!r} where there should be {wanted}"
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
        kind, noun, time_keys, text_key = (
            ("IntervalTier", "intervals", ("xmin", "xmax"), "text")
            if tier.of_intervals
            else ("TextTier", "points", ("number",), "mark")
        )
        yield f"    item [{place}]:"
        yield f'        class = "{kind}"'
        yield f"        name = {quoted(tier.name)}"
        yield f"        xmin = {number(tier.start_s)}"
        yield f"        xmax = {number(tier.end_s)}"
        yield f"        {noun}: size = {len(tier.items)}"
        for row, (times, text) in enumerate(tier.items, 1):
            yield f"        {noun} [{row}]:"
            for key, time_s in zip(time_keys, times, strict=True):
                yield f"            {key} = {number(time_s)}"
            yield f"            {text_key} = {quoted(text)}"
