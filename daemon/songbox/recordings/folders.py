"""Find recordings, and the label file of each."""

import logging
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from songbox.errors import SongboxError

log = logging.getLogger(__name__)

AUDIO_SUFFIXES = (".wav", ".flac")
LABEL_SUFFIX = ".csv"


class Labelled(NamedTuple):
    audio: Path
    labels: Path


def find_audio(paths: Iterable[Path]) -> list[Path]:
    """Every recording that is named, or lies in or under a named folder: sorted, each once."""
    paths = list(paths)
    found = unique(sorted(audio for path in paths for audio in audio_under(path)))
    if not found:
        raise SongboxError(f"no WAV or FLAC recordings in {_some(paths)}")
    return found


def audio_under(path: Path) -> list[Path]:
    """The recordings that one command-line argument stands for, sorted."""
    if path.is_dir():
        found = sorted(file for file in _walk(path) if file.suffix.lower() in AUDIO_SUFFIXES)
        if not found:
            raise SongboxError(f"{path}: holds no WAV or FLAC recordings")
        return found
    if not path.exists():
        raise SongboxError(f"{path}: no such file or folder")
    if path.suffix.lower() == LABEL_SUFFIX:  # the shell's `folder/*` names label files too
        return []
    if path.suffix.lower() not in AUDIO_SUFFIXES:
        raise SongboxError(f"{path}: is not a .wav or .flac recording")
    return [path]


def find_labelled(paths: Iterable[Path]) -> list[Labelled]:
    """The recordings that have NAME.csv or NAME.wav.csv beside them. Warns of what has no partner."""
    paths = list(paths)
    recordings = find_audio(paths)
    tables: defaultdict[Path, list[Path]] = defaultdict(list)
    for folder in {audio.parent for audio in recordings}:
        for file in sorted(folder.iterdir()):
            if file.suffix.lower() == LABEL_SUFFIX and not _hidden(file.name):
                tables[file.with_suffix("")].append(file)

    audio_of: dict[Path, Path] = {}
    unlabelled = []
    for audio in recordings:
        match tables.get(audio, []) + tables.get(audio.with_suffix(""), []):
            case []:
                unlabelled.append(audio)
            case [labels] if labels in audio_of:
                raise SongboxError(f"{labels}: fits both {audio_of[labels].name} and {audio.name}; keep one")
            case [labels]:
                audio_of[labels] = audio
            case several:
                raise SongboxError(f"{audio}: has more than one label file ({_some(several)}); keep one")

    if not audio_of:
        raise SongboxError(f"no label files in {_some(paths)}; each NAME.wav or NAME.flac needs NAME.csv")
    if unlabelled:
        log.warning("leaving out %d recording(s) with no NAME.csv: %s", len(unlabelled), _some(unlabelled))
    if orphans := _orphans(paths, audio_of):
        log.warning("leaving out %d CSV file(s) with no recording: %s", len(orphans), _some(orphans))
    return [Labelled(audio, labels) for labels, audio in audio_of.items()]


def find_label_files(folder: Path) -> list[Path]:
    """Every CSV file in or under a folder, with or without its recording."""
    found = unique(sorted(file for file in _walk(folder) if file.suffix.lower() == LABEL_SUFFIX))
    if not found:
        raise SongboxError(f"{folder}: holds no CSV label files")
    return found


def unique(files: Iterable[Path]) -> list[Path]:
    """The first name of each file, however many links or spellings lead to it."""
    first: dict[str, Path] = {}
    for file in files:
        first.setdefault(os.path.realpath(file), file)
    return list(first.values())


def _orphans(paths: Sequence[Path], used: Iterable[Path]) -> list[Path]:
    files = (file for path in paths for file in (_walk(path) if path.is_dir() else [path]))
    tables = sorted(file for file in files if file.suffix.lower() == LABEL_SUFFIX)
    known = unique(used)
    return unique([*known, *tables])[len(known) :]


def _walk(root: Path) -> Iterator[Path]:
    """Files in and under a folder, but for hidden ones. Links are followed, and loops are not."""

    def refuse(error: OSError) -> None:
        raise SongboxError(f"{error.filename}: {error.strerror}") from error

    seen = set()
    for folder, folders, files in os.walk(root, onerror=refuse, followlinks=True):
        real = os.path.realpath(folder)
        if real in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not _hidden(name))
        yield from (Path(folder, name) for name in files if not _hidden(name))


def _hidden(name: str) -> bool:
    # The top of a disk also has the system's own folders, which are unreadable or hold deleted files.
    return name.startswith(".") or name in ("lost+found", "$RECYCLE.BIN", "System Volume Information")


def _some(paths: Sequence[Path], shown: int = 5) -> str:
    more = f" and {len(paths) - shown} more" if len(paths) > shown else ""
    return ", ".join(map(str, paths[:shown])) + more
