"""Koumura's Annotation.xml: sequences of notes in many recordings, timed in samples.

A note's position counts from its sequence. Nobody labelled the audio outside the sequences.
"""

import re
from bisect import bisect_right
from collections import defaultdict
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from songbox.errors import SongboxError
from songbox.recordings.formats.rows import AudioReference, Part, Row, Sheet, Span, count_bytes, parse_label
from songbox.song import Segment

MAX_TAGS = 10_000_000  # a note has eight
_MAX_DEPTH = 20


def resembles(lines: list[str]) -> bool:
    return any(re.search(r"<Sequences[\s>/]", line) for line in lines)


def read(path: Path) -> dict[str, Sheet]:
    rows: defaultdict[str, list[Row]] = defaultdict(list)
    spans: defaultdict[str, list[Span]] = defaultdict(list)
    row = 0
    for number, sequence in enumerate(_parse(path).iterfind("Sequence"), 1):
        where = f"{path}, sequence {number}"
        if not (name := _wave(sequence)):
            raise SongboxError(f"{where}: has no WaveFileName")
        start, end = _span(where, sequence)
        spans[name].append((start, end))
        for note in sequence.iterfind("Note"):
            row += 1
            where = f"{path}, row {row}"
            onset, offset = _span(where, note)
            label = parse_label(where, note.findtext("Label", ""))
            rows[name].append((row, Segment(start + onset, start + offset, label)))
    return {name: Sheet(rows[name], spans[name], in_samples=True) for name in spans}


def render(target: AudioReference) -> bytes:
    root = _parse(target.path) if target.keep else Element("Sequences")
    spans: defaultdict[str, list[tuple[int, int]]] = defaultdict(list)
    for sequence in root.iterfind("Sequence"):
        spans[_wave(sequence)].append(_span(str(target.path), sequence))
    named = {part.entry or part.audio_name: part for part in target.parts}
    new = {name: _sequences(name, part, spans[name]) for name, part in named.items()}
    children = []
    for child in root:  # a recording's sequences go where its first one was
        children += new.pop(_wave(child), []) if _wave(child) in named else [child]
    root[:] = [*children, *(sequence for rest in new.values() for sequence in rest)]
    if (count := root.find("NumSequence")) is None:
        root.insert(0, count := Element("NumSequence"))
    count.text = str(len(root.findall("Sequence")))
    data: bytes = ElementTree.tostring(root, "UTF-8", xml_declaration=True)
    return data


def _sequences(name: str, part: Part, spans: list[tuple[int, int]]) -> list[Element]:
    """The recording keeps its sequences. They grow, or gain new ones, to hold notes outside them."""
    notes = [(round(s.onset_s * part.rate), round(s.offset_s * part.rate), s.label) for s in part.segments]
    notes = [(onset, max(offset, onset + 1), label) for onset, offset, label in notes]
    spans = spans or [(0, round(part.duration_s * part.rate))]
    merged: list[list[int]] = []
    for start, end in sorted([*spans, *(note[:2] for note in notes)]):
        if merged and start < merged[-1][1]:
            merged[-1][1] = max(merged[-1][1], end)
        else:
            merged.append([start, end])

    starts = [start for start, _ in merged]
    held: list[list[Element]] = [[] for _ in merged]
    for onset, offset, label in notes:
        index = bisect_right(starts, onset) - 1
        held[index].append(
            _element("Note", Position=onset - starts[index], Length=offset - onset, Label=label)
        )
    sequences = []
    for (start, end), inside in zip(merged, held, strict=True):
        sequences.append(
            _element("Sequence", WaveFileName=name, Position=start, Length=end - start, NumNote=len(inside))
        )
        sequences[-1].extend(inside)
    return sequences


def _element(tag: str, **children: object) -> Element:
    element = Element(tag)
    for name, value in children.items():
        SubElement(element, name).text = str(value)
    return element


def _wave(sequence: Element) -> str:
    return sequence.findtext("WaveFileName", "").strip()


def _span(where: str, element: Element) -> tuple[int, int]:
    values = []
    for name in ("Position", "Length"):
        text = element.findtext(name, "").strip()
        if not re.fullmatch("[0-9]{1,15}", text):
            raise SongboxError(f"{where}: {name} is {text[:40]!r}; it must be a whole number of samples")
        values.append(int(text))
    return values[0], sum(values)


class _PlainTree(ElementTree.TreeBuilder):
    """Refuses what no annotation has, and what could take all the memory: entities and deep nesting."""

    _depth = 0

    def doctype(self, *_: str) -> None:
        raise ValueError("it has a DOCTYPE")

    def start(self, tag: str, attributes: dict[str, str], /) -> Element:
        self._depth += 1
        if self._depth > _MAX_DEPTH:
            raise ValueError(f"it is nested over {_MAX_DEPTH} deep")
        return super().start(tag, attributes)

    def end(self, tag: str, /) -> Element:
        self._depth -= 1
        return super().end(tag)


def _parse(path: Path) -> Element:
    if count_bytes(path, b"<=") > MAX_TAGS:
        raise SongboxError(f"{path}: may hold {MAX_TAGS:,} tags and attributes at most; split it")
    try:
        root = ElementTree.parse(path, ElementTree.XMLParser(target=_PlainTree())).getroot()
        if root.tag != "Sequences":
            raise ValueError("it does not start with <Sequences>")
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise SongboxError(f"{path}: cannot be read as Koumura's annotation ({error})") from error
    return root
