"""Writes each label file beside a link to its recording, so that `train` and `review` accept the folder."""

import filecmp
import shutil
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from songbox.errors import SongboxError
from songbox.offline.output import OutputFolder, output_names
from songbox.recordings.evtaf import is_cbin, rec_path, rec_start_time
from songbox.recordings.folders import audio_under, find_recordings, unique
from songbox.recordings.matching import list_first
from songbox.song import Syllable
from songbox.support.atomic import atomic_write


def recordings_to_label(paths: Sequence[Path], out: Path) -> dict[Path, Path]:
    """Map each recording to the name of its label file in `out`."""
    roots: dict[Path, Path] = {}
    for root in paths:
        for audio in audio_under(root):
            if not _is_earlier_output(audio, root, out):
                roots.setdefault(audio, root)
    if not roots:
        raise SongboxError("nothing to label; give WAV, FLAC or .cbin files, or folders of them")
    return output_names({audio: roots[audio] for audio in unique(roots)})


class DiscoveryFolder(OutputFolder):
    """Refuses at the start to mix with other labels, in which the same letter means another syllable."""

    def __init__(self, folder: Path, names: Mapping[Path, Path], overwrite: bool) -> None:
        super().__init__(folder, overwrite)
        self._names = names
        files = {folder / name: audio for audio, name in names.items()}
        if others := [file for file in _label_files(folder) if file not in files]:
            raise SongboxError(
                f"{folder}: holds other labels, which would be mixed with the new ones "
                f"({list_first(others, 3)}); "
                "choose another --out"
            )
        if protected := [file for file, audio in files.items() if not self.may_write(file, audio)]:
            raise SongboxError(
                f"{folder}: holds label files that may be someone's work ({list_first(protected, 3)}); "
                "choose another --out, or replace them with --overwrite"
            )

    def add(self, audio: Path, syllables: Iterable[Syllable]) -> None:
        name = self._names[audio]
        sources = [audio, rec_path(audio)] if is_cbin(audio) or rec_start_time(audio) else [audio]
        links = {self._folder / name.with_name(source.name): source for source in sources}
        try:
            for link, source in links.items():
                if link.exists() and not _same(link, source):
                    raise SongboxError(f"{link}: is not {source}, and is left as it is; choose another --out")
            self.write(name, audio, syllables)
            for link, source in links.items():
                if not link.exists():
                    _link(link, source)
        except OSError as error:
            raise SongboxError(f"{audio}: cannot be put in {self._folder} ({error.strerror})") from error


def _label_files(folder: Path) -> list[Path]:
    """Return the label files that `train` would read."""
    try:
        audio_under(folder)
    except SongboxError:
        return []
    return list(dict.fromkeys(recording.labels for recording in find_recordings([folder]).labelled))


def _is_earlier_output(audio: Path, root: Path, out: Path) -> bool:
    """Whether this is a link or copy in an `out` that lies inside the folder of recordings."""
    place, home = audio.parent.resolve() / audio.name, out.resolve()
    if root.resolve() not in home.parents or not place.is_relative_to(home):
        return False
    original = root / place.relative_to(home)
    return audio.is_symlink() or (original.is_file() and _same(audio, original))


def _same(one: Path, other: Path) -> bool:
    return one.samefile(other) or filecmp.cmp(one, other, shallow=False)


def _link(link: Path, source: Path) -> None:
    with atomic_write(link) as partial:
        with suppress(OSError):  # exFAT disks and many network shares have no links.
            partial.symlink_to(source.resolve())
        if not partial.is_symlink():  # Wine makes none, but raises no error.
            shutil.copyfile(source, partial)
