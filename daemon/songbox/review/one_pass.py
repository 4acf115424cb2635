"""Work on every recording of a table or a Koumura file in one pass.

`recordings.segments` goes through the whole file for each recording, which would take minutes here.
"""

import codecs
import csv
import io
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from songbox.recordings.formats import FORMATS, format_of, table
from songbox.recordings.formats.rows import NUMBER
from songbox.review.marks import NOISE
from songbox.song import Segment


class NewLabel(NamedTuple):
    label: str
    keeps_confidence: bool


Wanted = Mapping[str | None, Mapping[int, NewLabel]]
"""By the recording's entry in the file, and then by the segment's place in time order."""


def relabeller(path: Path) -> Callable[[Path, Wanted], bytes] | None:
    """What gives this file's new bytes, if it has a format that may hold many recordings."""
    kind = format_of(path)
    if kind is FORMATS["koumura"]:
        return _koumura
    return _table if kind and kind.read is table.read else None


def confidences(path: Path) -> dict[str, list[float | None]]:
    """As `read_confidences`, for every recording that the file names. Empty if it has none."""
    if relabeller(path) is not _table:
        return {}
    header, records = table.read_table(path)
    if "confidence" not in header.names:
        return {}
    column = header.names.index("confidence")
    return {
        entry: [
            float(cell.replace(",", ".")) if NUMBER.fullmatch(cell := rows[0].cells[column]) else None
            for rows in segments
        ]
        for entry, segments in _by_recording(records).items()
    }


def _by_recording(records: Iterable[table.Record]) -> dict[str, list[list[table.Record]]]:
    """Each recording's segments in time order, with their rows: Raven has one for each view."""
    found: defaultdict[str, dict[Segment, list[table.Record]]] = defaultdict(dict)
    for record in records:
        if record.segment:
            found[record.recording].setdefault(record.segment, []).append(record)
    return {entry: [rows for _, rows in sorted(own.items())] for entry, own in found.items()}


def _table(path: Path, wanted: Wanted) -> bytes:
    header, records = table.read_table(path)
    if None in wanted:
        rows = _by_recording(record._replace(recording="") for record in records)
    else:
        rows = _by_recording(record for record in records if record.recording in wanted)
    lines = path.read_bytes().splitlines(keepends=True)

    def rewrite(row: int, cells: list[str]) -> None:
        line, text = lines[row - 1], io.StringIO()
        csv.writer(
            text,
            delimiter=header.separator,
            lineterminator="",
            quoting=csv.QUOTE_ALL if header.separator == " " else csv.QUOTE_MINIMAL,  # keeps an empty cell
        ).writerow(cells)
        start = codecs.BOM_UTF8 if line.startswith(codecs.BOM_UTF8) else b""
        lines[row - 1] = start + text.getvalue().encode() + line[len(line.rstrip(b"\r\n")) :]

    if header.cells[-1].encode() not in lines[header.row - 1]:  # a Raven table without labels so far
        rewrite(header.row, header.cells)
    for entry, labels in wanted.items():
        for place, (label, keeps_confidence) in labels.items():
            cells = {header.label: table.text_cell(label)} | ({} if keeps_confidence else {"confidence": ""})
            for record in rows[entry or ""][place]:
                if label == NOISE:
                    lines[record.row - 1] = b""
                else:
                    rewrite(record.row, list(map(cells.get, header.names, record.cells)))
    return b"".join(lines)


def _koumura(path: Path, wanted: Wanted) -> bytes:
    root = ElementTree.parse(path).getroot()
    notes = defaultdict(list)
    for sequence in root.iterfind("Sequence"):
        entry, start = sequence.findtext("WaveFileName", "").strip(), int(sequence.findtext("Position", ""))
        for note in sequence.iterfind("Note") if entry in wanted else ():
            notes[entry].append((start + int(note.findtext("Position", "")), sequence, note))
    for entry, own in notes.items():
        own.sort(key=lambda found: found[0])
        for place, (label, _) in wanted[entry].items():
            _, sequence, note = own[place]
            if label == NOISE:
                sequence.remove(note)
                _set_text(sequence, "NumNote", str(len(sequence.findall("Note"))))
            else:
                _set_text(note, "Label", label)
    data: bytes = ElementTree.tostring(root, "UTF-8", xml_declaration=True)
    return data


def _set_text(parent: ElementTree.Element, tag: str, text: str) -> None:
    child = parent.find(tag)
    (ElementTree.SubElement(parent, tag) if child is None else child).text = text
