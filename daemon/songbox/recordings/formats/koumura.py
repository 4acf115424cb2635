"""Koumura's Annotation.xml: sequences of notes in many recordings, timed in samples.

A note's position counts from its sequence. Nobody labelled the audio outside the sequences.
"""

import re
from collections import defaultdict
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from songbox.errors import SongboxError
from songbox.recordings.formats.rows import (
    Annotation,
    FileEdit,
    RecordingEdit,
    Row,
    Span,
    count_bytes,
    parse_label,
)
from songbox.song import Segment

MAX_TAGS = 10_000_000  # a note has eight
_MAX_DEPTH = 20


def resembles(lines: list[str]) -> bool:
    return any(re.search(r"<Sequences[\s>/]", line) for line in lines)


def read(path: Path) -> dict[str, Annotation]:
    rows: defaultdict[str, list[Row]] = defaultdict(list)
    spans: defaultdict[str, list[Span]] = defaultdict(list)
    row = 0
    for number, sequence in enumerate(_parse(path).iterfind("Sequence"), 1):
        where = f"{path}, sequence {number}"
        if not (name := _wave_name(sequence)):
            raise SongboxError(f"{where}: has no WaveFileName")
        start, end = _span(where, sequence)
        spans[name].append((start, end))
        for note in sequence.iterfind("Note"):
            row += 1
            where = f"{path}, row {row}"
            onset, offset = _span(where, note)
            label = parse_label(where, note.findtext("Label", ""))
            rows[name].append((row, Segment(start + onset, start + offset, label)))
    return {name: Annotation(rows[name], spans[name], in_samples=True) for name in spans}


def render(edit: FileEdit) -> bytes:
    root = _parse(edit.path) if edit.keep else Element("Sequences")
    spans: defaultdict[str, list[tuple[int, int]]] = defaultdict(list)
    for sequence in root.iterfind("Sequence"):
        spans[_wave_name(sequence)].append(_span(str(edit.path), sequence))
    by_name = {recording.entry or recording.audio_name: recording for recording in edit.recordings}
    new = {name: _sequences(name, recording, spans[name]) for name, recording in by_name.items()}
    children = []
    for child in root:  # a recording's sequences go where its first one was
        children += new.pop(_wave_name(child), []) if _wave_name(child) in by_name else [child]
    root[:] = [*children, *(sequence for rest in new.values() for sequence in rest)]
    if (count := root.find("NumSequence")) is None:
        root.insert(0, count := Element("NumSequence"))
    count.text = str(len(root.findall("Sequence")))
    data: bytes = ElementTree.tostring(root, "UTF-8", xml_declaration=True)
    return data


def _sequences(name: str, recording: RecordingEdit, spans: list[tuple[int, int]]) -> list[Element]:
    """The recording keeps its sequences. They grow, or gain new ones, to hold notes outside them."""
    rate = recording.audio.rate
    notes = []
    for onset_s, offset_s, label in recording.segments:
        onset = round(onset_s * rate)
        notes.append((onset, max(round(offset_s * rate), onset + 1), label))
    spans = spans or [(0, round(recording.audio.duration_s * rate))]
    merged: list[tuple[int, int, list[Element]]] = []
    # An old sequence takes part as a note without a label.
    for onset, offset, label in sorted([*notes, *((*span, "") for span in spans)]):
        start, end, inside = merged.pop() if merged and onset < merged[-1][1] else (onset, offset, [])
        if label:
            inside.append(_element("Note", Position=onset - start, Length=offset - onset, Label=label))
        merged.append((start, max(end, offset), inside))
    return [
        _element(
            "Sequence", *inside, WaveFileName=name, Position=start, Length=end - start, NumNote=len(inside)
        )
        for start, end, inside in merged
    ]


def _element(tag: str, *children: Element, **fields: object) -> Element:
    element = Element(tag)
    for name, value in fields.items():
        SubElement(element, name).text = str(value)
    element.extend(children)
    return element


def _wave_name(sequence: Element) -> str:
    return sequence.findtext("WaveFileName", "").strip()


def _span(where: str, element: Element) -> tuple[int, int]:
    values = []
    for name in ("Position", "Length"):
        text = element.findtext(name, "").strip()
        if not re.fullmatch("[0-9]{1,15}", text):
            raise SongboxError(f"{where}: {name} is {text[:40]!r}; it must be a whole number of samples")
        values.append(int(text))
    return values[0], sum(values)


class _LimitedTreeBuilder(ElementTree.TreeBuilder):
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
        root = ElementTree.parse(path, ElementTree.XMLParser(target=_LimitedTreeBuilder())).getroot()
        if root.tag != "Sequences":
            raise ValueError("it does not start with <Sequences>")
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise SongboxError(f"{path}: cannot be read as Koumura's annotation ({error})") from error
    return root
