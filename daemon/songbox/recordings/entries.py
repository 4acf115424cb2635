"""Find the recordings that a table's entries name. An entry may be a path on another computer."""

import itertools
import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from songbox.recordings.audio import AUDIO_SUFFIXES


class RecordingIndex:
    """Looks up recordings by name."""

    def __init__(self, recordings: Iterable[Path]) -> None:
        self._by_name: defaultdict[str, list[Path]] = defaultdict(list)
        self._folders: dict[Path, Path] = {}
        for audio in recordings:
            for name in (audio.name, audio.stem):
                self._by_name[_key(name)].append(audio)
            if audio.parent not in self._folders:
                self._folders[audio.parent] = audio.parent.resolve()

    def match(self, table: Path, entries: Iterable[str]) -> dict[str, list[Path]]:
        """The recordings that fit each entry best. Entries that fit none are left out."""
        table_folder = table.parent.resolve()
        # Every bird has a 001.wav, so a table among recordings is not matched with those elsewhere.
        folders = {
            folder
            for folder, real in self._folders.items()
            if real.is_relative_to(table_folder) or folder.absolute().is_relative_to(table.parent.absolute())
        } or set(self._folders)
        fits = {entry: self._fits(table, entry, folders) for entry in entries}
        best: dict[Path, int] = {}
        for audios, shared_folders in fits.values():
            best |= {audio: max(shared_folders, best.get(audio, 0)) for audio in audios}
        # If day1/a.wav is missing, its entry must not be matched with day2/a.wav.
        found = {entry: [a for a in audios if best[a] == n] for entry, (audios, n) in fits.items()}
        return {entry: audios for entry, audios in found.items() if audios}

    def _fits(self, table: Path, entry: str, folders: set[Path]) -> tuple[list[Path], int]:
        """The best recordings, and how many of the entry's folders they share."""
        # vak may name a recording by its spectrogram, and AVN by its evsonganaly file.
        written = PurePosixPath(entry.replace("\\", "/").removesuffix(".spect.npz").removesuffix(".not.mat"))
        audios = self._by_name.get(_key(written.name), [])
        if not audios and written.suffix.lower() in AUDIO_SUFFIXES:  # converted since it was labelled
            audios = self._by_name.get(_key(written.stem), [])
        if not audios:
            return [], 0
        for exact in (table.parent / written, table.parent / "Wave" / written):
            if os.path.isfile(exact):  # noqa: PTH113 (Path raises for a name that the system cannot hold)
                real = exact.parent.resolve()
                return [a for a in audios if self._folders[a.parent] == real], len(written.parts) - 1
        if written.parent.parts and os.path.exists(table.parent / written.parent):  # noqa: PTH110
            folders = {f for f in folders if self._folders[f] == (table.parent / written.parent).resolve()}

        def shared_folders(audio: Path) -> int:
            pairs = zip(
                reversed(self._folders[audio.parent].parts), reversed(written.parent.parts), strict=False
            )
            return len(list(itertools.takewhile(lambda pair: pair[0] == pair[1], pairs)))

        audios = [audio for audio in audios if audio.parent in folders]
        most = max(map(shared_folders, audios), default=0)
        audios = [audio for audio in audios if shared_folders(audio) == most]
        return [audio for audio in audios if audio.parent == table.parent] or audios, most


def _key(name: str) -> str:
    """Systems differ in letter case, and in whether é is one character or two."""
    return unicodedata.normalize("NFC", name).casefold()
