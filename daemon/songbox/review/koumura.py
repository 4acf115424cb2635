"""Edit Koumura's annotation of many recordings, parsing it only once."""

from collections import defaultdict
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from songbox.recordings.segments import Labelled


class Note(NamedTuple):
    onset_sample: int
    sequence: Element
    element: Element


class Annotation:
    """With the methods of `tables.Table`. The file has already passed the reader's checks."""

    def __init__(self, path: Path) -> None:
        self._root = ElementTree.parse(path).getroot()
        self._sequences: defaultdict[str | None, list[Element]] = defaultdict(list)
        for sequence in self._root.iterfind("Sequence"):
            self._sequences[sequence.findtext("WaveFileName", "").strip()].append(sequence)

    def __bytes__(self) -> bytes:
        _set_text(self._root, "NumSequence", len(self._root.findall("Sequence")))
        data: bytes = ElementTree.tostring(self._root, "UTF-8", xml_declaration=True)
        return data

    def segments(self, entry: str | None) -> list[Note]:
        notes = (
            Note(_position(sequence) + _position(note), sequence, note)
            for sequence in self._sequences[entry]
            for note in sequence.iterfind("Note")
        )
        return sorted(notes, key=lambda note: note.onset_sample)

    def relabel(self, note: Note, label: str, keep_confidence: bool) -> None:
        _set_text(note.element, "Label", label)

    def remove(self, note: Note) -> None:
        note.sequence.remove(note.element)
        _set_text(note.sequence, "NumNote", len(note.sequence.findall("Note")))

    def excerpt(self, recording: Labelled, path: Path) -> None:
        root = Element("Sequences")
        root.extend(self._sequences[recording.entry])
        ElementTree.ElementTree(root).write(path, "UTF-8")

    def absorb(self, recording: Labelled, path: Path) -> None:
        old = self._sequences[recording.entry]
        at = list(self._root).index(old[0])
        for sequence in old:
            self._root.remove(sequence)
        self._root[at:at] = ElementTree.parse(path).findall("Sequence")


def _position(element: Element) -> int:
    return int(element.findtext("Position", ""))


def _set_text(parent: Element, tag: str, value: object) -> None:
    child = parent.find(tag)
    (ElementTree.SubElement(parent, tag) if child is None else child).text = str(value)
