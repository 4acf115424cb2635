"""Find recordings, and the label file of each."""

import logging
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from songbox.errors import SongboxError
from songbox.recordings.audio import AUDIO_SUFFIXES
from songbox.recordings.formats import format_of, has_label_suffix
from songbox.recordings.labelled import LabelledRecording
from songbox.recordings.matching import UNKNOWN_FORMAT, ErrorReporter, list_first, match_label_files
from songbox.recordings.notices import warn_once

log = logging.getLogger(__name__)

_ANY_AUDIO = "WAV, FLAC or .cbin recordings"
_PAIRING = "name each after its recording, or give it the columns file, onset_s, offset_s and label"
_EVTAF_SUFFIXES = (".rec", ".tmp")  # EvTAF writes these beside each recording
_OTHER_AUDIO = (
    *(".aac", ".aif", ".aifc", ".aiff", ".amr", ".ape", ".au", ".bwf", ".caf", ".m4a", ".mp2", ".mp3"),
    *(".oga", ".ogg", ".opus", ".rf64", ".snd", ".sph", ".w4v", ".w64", ".wac", ".wave", ".wma", ".wv"),
)
_CONVERT = "convert other audio to WAV or FLAC, for example with `ffmpeg -i IN OUT.flac`"
# Spreadsheets, and the annotations of ELAN, Sonic Visualiser, HTK, AviaNZ and MATLAB or Python programs.
_OTHER_LABELS = (".xlsx", ".xls", ".ods", ".eaf", ".svl", ".lab", ".data", ".mat", ".npz", ".pkl", ".h5")
_MEASURES_HEADER = re.compile(rb"\W*recording\W+onset_s\W.*\Wgap_before_ms\W")
_WORD_END = re.compile(r"[._ -]")


class FoundRecordings(NamedTuple):
    labelled: list[LabelledRecording]
    unlabelled: list[Path]
    """Recordings without a label file. Those whose labels are at fault are in neither list."""


def _raise(error: SongboxError) -> None:
    raise error


def find_audio(paths: Iterable[Path]) -> list[Path]:
    """List the given recordings and those in or under the given folders, sorted and each once."""
    paths = list(paths)
    found = unique(sorted(audio for path in paths for audio in audio_under(path)))
    if not found:
        raise SongboxError(f"no {_ANY_AUDIO} in {list_first(paths)}")
    return found


def audio_under(path: Path) -> list[Path]:
    """The recordings that one command-line argument stands for, sorted."""
    if path.is_dir():
        files = sorted(_walk(path))
        found = [file for file in files if file.suffix.lower() in AUDIO_SUFFIXES]
        others = _unconverted(files, found)
        if not found:
            cause = f", only {list_first(others)}; {_CONVERT}" if others else ""
            raise SongboxError(f"{path}: holds no {_ANY_AUDIO}{cause}")
        if others:
            warn_once(
                f"leaving out {len(others)} file(s) of other audio formats: {list_first(others)}; {_CONVERT}"
            )
        return found
    if not path.exists():
        raise SongboxError(f"{path}: no such file or folder")
    # The shell's `folder/*` names these too.
    if has_label_suffix(path) or path.suffix.lower() in _EVTAF_SUFFIXES:
        return []
    if path.suffix.lower() not in AUDIO_SUFFIXES:
        raise SongboxError(f"{path}: is not a .wav, .flac or .cbin recording; {_CONVERT}")
    return [path]


def find_labelled(
    paths: Iterable[Path], channel: int | None = None, report: ErrorReporter = _raise
) -> list[LabelledRecording]:
    """Find the recordings that have labels in any format, and warn of files without a partner.

    A recording whose label files are in doubt is left out and its fault given to `report`, or else raised.
    """
    paths, faults = list(paths), list[SongboxError]()
    labelled, unlabelled = find_recordings(paths, channel, faults.append)
    for fault in faults:
        report(fault)
    if faults and not labelled:
        raise SongboxError(f"no recording in {list_first(paths)} has labels that can be used")
    if not labelled:
        raise SongboxError(
            f"no label files in {list_first(paths)}; each recording needs one beside it, such as NAME.csv or "
            "NAME.wav.not.mat, or rows in a table that names it"
        )
    if unlabelled:
        log.warning("leaving out %d recording(s) with no labels: %s", len(unlabelled), list_first(unlabelled))
    return labelled


def find_recordings(
    paths: Iterable[Path], channel: int | None = None, report: ErrorReporter = _raise
) -> FoundRecordings:
    """Find every recording, as `find_labelled` does, but with or without labels."""
    paths = list(paths)
    recordings = find_audio(paths)
    given = _label_files(paths)
    nearby = {audio.parent for audio in recordings}
    # Koumura's annotation lies beside the folder Wave.
    above = [folder / ".." / "Annotation.xml" for folder in nearby if folder.resolve().name == "Wave"]
    beside = [file for folder in nearby for file in folder.iterdir() if not is_hidden(file.name)]
    files = sorted({*given, *filter(_is_label_file, beside)})
    files += _excluding(files, filter(Path.exists, sorted(above)))
    chosen, used = match_label_files(recordings, files, channel, report)
    if orphans := [file for file in _excluding(used, given) if format_of(file)]:
        log.warning(
            "leaving out %d label file(s) with no recording: %s; %s",
            len(orphans),
            list_first(orphans),
            _PAIRING,
        )
    unlabelled = [audio for audio in recordings if audio not in chosen]
    if unlabelled and (unread := _unreadable_labels(unlabelled, beside)):
        log.warning("%s: %s%s", list_first(unread), "each " * (len(unread) > 1), UNKNOWN_FORMAT)
    return FoundRecordings([found for found in chosen.values() if found], unlabelled)


def find_label_files(folder: Path) -> list[Path]:
    """Every label file in or under a folder, with or without its recording."""
    found = [file for file in unique(_label_files([folder])) if format_of(file)]
    if not found:
        unread = sorted(f for f in _walk(folder) if has_label_suffix(f) or f.suffix.lower() in _OTHER_LABELS)
        cause = f"; {unread[0]} {UNKNOWN_FORMAT}" if unread else ""
        raise SongboxError(f"{folder}: holds no label files{cause}")
    return found


def unique(files: Iterable[Path]) -> list[Path]:
    """The first name of each file, however many links or spellings lead to it."""
    first: dict[str, Path] = {}
    for file in files:
        first.setdefault(os.path.realpath(file), file)
    return list(first.values())


def _unconverted(files: Iterable[Path], recordings: Iterable[Path]) -> list[Path]:
    """Find audio in other formats that has no recording of its name beside it."""
    others = [file for file in files if file.suffix.lower() in _OTHER_AUDIO]
    converted = {audio.with_suffix("") for audio in recordings} if others else set()
    return [file for file in others if file.with_suffix("") not in converted and file not in converted]


def _unreadable_labels(recordings: Sequence[Path], beside: Iterable[Path]) -> list[Path]:
    """Find files that songbox cannot read, but whose kind or name suggests labels of these recordings."""
    stems = {(audio.parent, audio.stem) for audio in recordings}
    folders = {folder for folder, _ in stems}
    no_labels = {*AUDIO_SUFFIXES, *_OTHER_AUDIO, *_EVTAF_SUFFIXES, ".png", ".jpg", ".pdf"}

    def may_label(file: Path) -> bool:
        if has_label_suffix(file) or file.suffix.lower() in no_labels or file.parent not in folders:
            return False
        starts = ((file.parent, file.name[: end.start()]) for end in _WORD_END.finditer(file.name))
        return (file.suffix.lower() in _OTHER_LABELS or not stems.isdisjoint(starts)) and file.is_file()

    return sorted(filter(may_label, beside))


def _excluding(known: Iterable[Path], files: Iterable[Path]) -> list[Path]:
    """Leave out the known files, under whichever name they appear."""
    known = unique(known)
    return unique([*known, *files])[len(known) :]


def _is_label_file(path: Path) -> bool:
    return has_label_suffix(path) and not path.is_dir() and not _is_measures_table(path)


def _is_measures_table(path: Path) -> bool:
    """`songbox measure` copies the labels into its table, which must not then be taken for a label file."""
    with suppress(OSError):  # The fault is reported when the file is read.
        if path.is_file():
            with path.open("rb", buffering=0) as file:
                return bool(_MEASURES_HEADER.match(file.read(200)))
    return False


def _label_files(paths: Sequence[Path]) -> list[Path]:
    files = (file for path in paths for file in (_walk(path) if path.is_dir() else [path]))
    return sorted(filter(_is_label_file, files))


def _walk(root: Path) -> Iterator[Path]:
    """Yield the files in and under a folder, except hidden ones. Links are followed, and loops are not."""

    def refuse(error: OSError) -> None:
        raise SongboxError(f"{error.filename}: {error.strerror}") from error

    seen = set()
    for folder, folders, files in os.walk(root, onerror=refuse, followlinks=True):
        real = os.path.realpath(folder)
        if real in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not is_hidden(name))
        yield from (Path(folder, name) for name in files if not is_hidden(name))


def is_hidden(name: str) -> bool:
    # The top of a disk also has the system's own folders, which are unreadable or hold deleted files.
    return name.startswith(".") or name in ("lost+found", "$RECYCLE.BIN", "System Volume Information")
