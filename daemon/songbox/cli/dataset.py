"""`songbox check DIR`: a summary of labelled recordings."""

import logging
from collections import Counter, defaultdict, deque
from pathlib import Path
from statistics import median
from typing import NamedTuple

from songbox.cli.terminal import PrintedBadInputs, echo, print_table
from songbox.errors import SongboxError
from songbox.offline.birds import check_one_bird
from songbox.offline.dataset import CheckedRecording, check_recordings, obstacle
from songbox.recordings.audio import read_blocks, read_header
from songbox.recordings.folders import find_recordings
from songbox.recordings.formats import format_of
from songbox.recordings.formats.slips import describe_slips
from songbox.recordings.matching import list_first
from songbox.recordings.segments import read_with_slips
from songbox.song import SAMPLE_RATE, UNKNOWN

log = logging.getLogger(__name__)

FEW_EXAMPLES = 10
FEW_SYLLABLES = 300
ODD_LENGTH_FACTOR = 3.0
MAX_ROWS = 250


class SyllableExample(NamedTuple):
    length_ms: float
    onset_s: float
    audio: Path


def check_folders(folders: list[Path], channel: int | None) -> None:
    bad_inputs = PrintedBadInputs()
    labelled, unlabelled = find_recordings(folders, channel, bad_inputs.report)
    checked = check_recordings(labelled, bad_inputs)
    for audio in unlabelled:
        with bad_inputs.catch():
            deque(read_blocks(audio, channel=channel), maxlen=0)  # Reading it through shows any damage.
    classes = defaultdict(list)
    for recording, segments, _ in checked:
        for onset_s, offset_s, label in segments:
            classes[label].append(SyllableExample(1e3 * (offset_s - onset_s), onset_s, recording.audio))
    unknown = len(classes.pop(UNKNOWN, []))
    if checked:
        _print_overview(checked, sum(map(len, classes.values())), len(classes), unknown)
    if classes:
        _print_classes(dict(sorted(classes.items())))
    try:
        check_one_bird([each.recording for each in checked])
    except SongboxError as error:
        log.warning("`train` will refuse these recordings as they are: %s", error)
    if unlabelled:
        log.warning("%d recording(s) have no labels: %s", len(unlabelled), list_first(unlabelled))

    cause = obstacle(len(classes), sum(each.length_ms for own in classes.values() for each in own) / 1e3)
    if not checked and not bad_inputs.count:
        cause = "no recording has labels; `songbox discover` can draft them"
    if cause:
        raise SongboxError(f"{list_first(folders)}: cannot be trained on: {cause}")
    bad_inputs.exit_if_any("cannot be used")
    echo(f"{list_first(folders)}: ready for `songbox train`.")


def _print_overview(checked: list[CheckedRecording], syllables: int, classes: int, unknown: int) -> None:
    recordings = [each.recording for each in checked]
    unlabelled_s = sum(each.unlabelled_s for each in checked)
    headers = {each.audio: read_header(each.audio) for each in recordings}
    audio = Counter(
        f"{a.suffix.lower()} at {h.rate} Hz in {h.channels} channel(s)" for a, h in headers.items()
    )
    formats = Counter(kind.title for each in recordings if (kind := format_of(each.labels)))
    echo(
        f"Recordings  {len(checked)} with labels, {sum(each.duration_s for each in headers.values()):.1f} s",
        "Audio       " + "; ".join(f"{count} {name}" for name, count in audio.most_common()),
        "Labels      " + "; ".join(f"{count} {name}" for name, count in formats.most_common()),
        f"Syllables   {syllables} in {classes} classes",
        f"Unlabelled  {unlabelled_s:.1f} s, with {unknown} segment(s); learnt neither as song nor as silence",
    )
    slips = (slip for each in recordings for slip in read_with_slips(each)[1])
    if corrected := describe_slips(slips, with_rows=False):
        echo(f"Corrected   {corrected}")
    if len(rates := {each.rate for each in headers.values()}) > 1 and min(rates) < SAMPLE_RATE:
        log.warning("the sample rates differ, and the model will use only what %d Hz holds", min(rates))
    if 0 < syllables < FEW_SYLLABLES:
        log.warning("only %d syllables are labelled; two minutes of song hold about 800", syllables)


def _print_classes(classes: dict[str, list[SyllableExample]]) -> None:
    rows = []
    for label, own in classes.items():
        lengths_ms = [each.length_ms for each in own]
        usual_ms, recordings = median(lengths_ms), len({each.audio for each in own})
        figures = len(own), recordings, min(lengths_ms), usual_ms, max(lengths_ms)
        rows.append([label, *(f"{figure:.0f}" for figure in figures)])
        odd = [e for e in own if not 1 / ODD_LENGTH_FACTOR < e.length_ms / usual_ms < ODD_LENGTH_FACTOR]
        if odd and len(own) >= FEW_EXAMPLES:
            places = [f"{e.audio} at {e.onset_s:.3f} s ({e.length_ms:.0f} ms)" for e in odd]
            log.warning("%r usually lasts %.0f ms, but not in %s", label, usual_ms, list_first(places, 3))
    header = ["Label", "Count", "Recordings", "Shortest ms", "Median ms", "Longest ms"]
    print_table(header, rows[:MAX_ROWS], numbers=slice(1, None))
    if rare := [f"{label!r} ({len(own)})" for label, own in classes.items() if len(own) < FEW_EXAMPLES]:
        log.warning(
            f"under {FEW_EXAMPLES} examples, so a typing error or too few to learn: {list_first(rare, 20)}"
        )
