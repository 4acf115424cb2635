"""Summarise labelled recordings, and what would spoil a model trained on them."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from songbox.model.manifest import MAX_CLASSES
from songbox.offline.examine import Examined
from songbox.recordings.formats import format_of
from songbox.recordings.formats.slips import describe
from songbox.recordings.matching import some
from songbox.song import UNKNOWN

MAX_SUNG_S = 3600
FEW_EXAMPLES = 10
FEW_SYLLABLES = 300
_ODD_LENGTH = 3.0
_SILENCES = ("sil", "silence", "silent")


class Example(NamedTuple):
    length_s: float
    onset_s: float
    audio: Path


def examples_of(found: Sequence[Examined]) -> dict[str, list[Example]]:
    examples = defaultdict(list)
    for item in found:
        for onset_s, offset_s, label in item.segments:
            examples[label].append(Example(offset_s - onset_s, onset_s, item.recording.audio))
    return {label: examples[label] for label in sorted(examples) if label != UNKNOWN}


def overview(found: Sequence[Examined]) -> list[tuple[str, str]]:
    labels = [segment.label for item in found for segment in item.segments]
    unnamed, unlabelled_s = labels.count(UNKNOWN), sum(item.unlabelled_s for item in found)
    audio = (
        f"{item.recording.audio.suffix.lower()} at {item.header.rate} Hz in {item.header.channels} channel(s)"
        for item in found
    )
    slips = describe((slip for item in found for slip in item.slips), with_rows=False)
    return [
        ("Recordings", f"{len(found)} with labels, {sum(item.header.duration_s for item in found):.1f} s"),
        ("Audio", _tally(Counter(audio))),
        (
            "Labels",
            _tally(Counter(kind.title for item in found if (kind := format_of(item.recording.labels)))),
        ),
        ("Syllables", f"{len(labels) - unnamed} in {len(set(labels) - {UNKNOWN})} classes"),
        (
            "Unlabelled",
            f"{unlabelled_s:.1f} s, with {unnamed} segment(s); learnt neither as song nor as silence",
        ),
        *([("Settled", slips)] if slips else []),
    ]


def obstacle(classes: int, sung_s: float) -> str | None:
    """Why no model can be trained on this many classes, with this much time in their syllables."""
    if not classes:
        return "the label files hold no labelled syllable to learn from"
    if classes > MAX_CLASSES:
        return f"{classes} different labels; the limit is {MAX_CLASSES}"
    if sung_s > MAX_SUNG_S:
        return "over an hour of labelled syllables; a few minutes of song are enough"
    return None


def doubts(found: Sequence[Examined], examples: dict[str, list[Example]]) -> Iterator[str]:
    """What does not stop training, but may make the model worse or its score too good."""
    yield from file_doubts(found)
    if 0 < (count := sum(map(len, examples.values()))) < FEW_SYLLABLES:
        yield f"only {count} syllables are labelled; two minutes of song hold about 800"
    if rare := [f"{label!r} ({len(own)})" for label, own in examples.items() if len(own) < FEW_EXAMPLES]:
        yield f"under {FEW_EXAMPLES} examples, so a slip or too few to learn well: {some(rare, 20)}"
    for label, own in examples.items():
        usual_s = statistics.median(example.length_s for example in own)
        odd = [e for e in own if not usual_s / _ODD_LENGTH < e.length_s < usual_s * _ODD_LENGTH]
        if odd and len(own) >= FEW_EXAMPLES:
            places = [f"{e.audio} at {e.onset_s:.3f} s ({1e3 * e.length_s:.0f} ms)" for e in odd]
            yield f"{label!r} usually lasts {1e3 * usual_s:.0f} ms, but not in {some(places, 3)}"
    if len(rates := {item.header.rate for item in found}) > 1 and min(rates) < 32_000:
        yield f"the sample rates differ, and the model will hear only what {min(rates)} Hz holds"


def file_doubts(found: Sequence[Examined]) -> Iterator[str]:
    """Those of the doubts that a file is to blame for."""
    first: dict[bytes, Examined] = {}
    for item in found:
        yield from item.doubts
        if item.segments and (twin := first.setdefault(item.digest, item)) is not item:
            yield f"{item.recording.audio}: is a copy of {twin.recording.audio}; keep one"
    if blank := [item.recording.labels for item in found if not item.segments and not item.unlabelled_s]:
        yield f"no segments, so all of the recording will be learnt as silence: {some(blank)}"
    for label in sorted({segment.label for item in found for segment in item.segments}):
        if label.casefold() in _SILENCES:
            yield f"{label!r} will be learnt as a syllable; if it marks silence, remove its segments"
        elif label == "-":  # converters carry evsonganaly's placeholder into other formats
            yield f"{label!r} will be learnt as a syllable; if it stands for no label, rename it to {UNKNOWN}"


def _tally(counts: Counter[str]) -> str:
    return "; ".join(f"{count} {name}" for name, count in counts.most_common())
