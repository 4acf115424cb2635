"""Where `songbox label` writes, and what it may replace there."""

import logging
import os
import re
import shutil
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path, PurePath

from songbox.errors import SongboxError
from songbox.offline.bad_inputs import BadInputHandler
from songbox.offline.receipts import Receipts
from songbox.recordings.clock import recording_of
from songbox.recordings.evtaf import is_cbin, rec_path, rec_start_time
from songbox.recordings.folders import audio_under, find_recordings, unique
from songbox.recordings.formats import FORMATS, format_by_name
from songbox.recordings.labelled import LabelledRecording
from songbox.recordings.labels import to_segment, write_labels
from songbox.recordings.matching import list_first
from songbox.recordings.notices import file_errors
from songbox.recordings.reviewed import confirmations_path
from songbox.recordings.segments import write_segments
from songbox.song import Syllable
from songbox.support.atomic import atomic_write

log = logging.getLogger(__name__)


def plan_output(
    paths: list[Path], out: Path, label_format: str, bad_inputs: BadInputHandler
) -> dict[Path, Path]:
    """Find the recordings, and give each the name of its label file in `out`."""
    roots: dict[Path, Path] = {}
    for path in paths:
        with bad_inputs.catch():
            roots.update((audio, path) for audio in audio_under(path) if audio not in roots)
    if not roots:
        raise SongboxError("nothing to label; give WAV, FLAC or .cbin files, or folders of them")
    names = output_names({audio: roots[audio] for audio in unique(roots)}, label_format)

    folders = {(audio.parent, name.parent) for audio, name in names.items()}
    shared = {source for source, target in folders if source.resolve() == (out / target).resolve()}
    beside = [audio for audio in names if audio.parent in shared]
    labelled = find_recordings(beside, report=lambda _: None).labelled if beside else []
    if others := unique(each.labels for each in labelled if each.labels.name != names[each.audio].name):
        log.warning(
            f"writing beside other labels of the same recordings ({list_first(others, 3)}); those are kept, "
            "but `train` and `review` need one label file for each recording, so another --out is better"
        )
    return names


def output_names(roots: Mapping[Path, Path], label_format: str = "csv") -> dict[Path, Path]:
    """Give each recording's label file a distinct relative name.

    `roots` maps each recording to the argument that led to it. Sub-folders of an argument are kept.
    """
    places = {
        audio: Path(audio.name) if audio == root else audio.relative_to(root) for audio, root in roots.items()
    }
    folders = {audio: audio.parent.resolve() for audio in roots}
    stems = {audio: place.with_suffix("") for audio, place in places.items()}
    if len({(stems[audio], folders[audio]) for audio in roots}) > len(set(stems.values())):
        # Keep enough of the folders to tell day1/001.wav from day2/001.wav.
        own = _without_common_start(list(folders.values()))
        places = {audio: Path(*parts, audio.name) for audio, parts in zip(folders, own, strict=True)}
    uses = Counter(place.with_suffix("") for place in places.values())
    cbins = Counter(place.with_suffix("") for place in places.values() if is_cbin(place))

    def name(place: Path) -> str:
        # 001.wav and 001.flac in one folder keep their suffixes. Beside either, only 001.cbin does.
        stem = place.with_suffix("")
        alike = uses[stem] - (0 if is_cbin(place) else cbins[stem])
        # evsonganaly looks for the whole name.
        return place.name if alike > 1 or label_format == "notmat" else place.stem

    return {
        audio: place.with_name(name(place) + FORMATS[label_format].suffix) for audio, place in places.items()
    }


def _without_common_start(folders: Sequence[PurePath]) -> list[list[str]]:
    """Each folder's own parts. Where Windows drives differ, the drive becomes the first of them."""
    parts = [[*re.findall(r"[^\\/:?]+", folder.drive), *folder.parts[1:]] for folder in folders]
    common = len(os.path.commonprefix(parts))  # noqa: RUF071 (It compares whole parts.)
    return [each[common:] for each in parts]


class OutputFolder:
    """Replaces only label files that it wrote for the same recording and that nobody has checked since."""

    def __init__(self, folder: Path, overwrite: bool) -> None:
        self._folder = folder
        self._overwrite = overwrite
        try:
            folder.mkdir(parents=True, exist_ok=True)
            self._receipts = Receipts(folder)
        except OSError as error:
            raise SongboxError(f"{folder}: cannot be the output folder ({error.strerror})") from error

    def write(
        self, name: Path, audio: Path, syllables: Iterable[Syllable], channel: int | None = None
    ) -> int:
        """Write the recording's syllables to `name`, and count them."""
        path = self._folder / name
        with file_errors(path):
            if not self.may_write(path, audio):
                raise SongboxError(
                    f"{path}: left as it is, because it may hold someone's work or another recording's "
                    "labels; choose another --out, or replace it with --overwrite"
                )
            path.parent.mkdir(parents=True, exist_ok=True)
            if format_by_name(path) is FORMATS["csv"]:
                count = write_labels(path, syllables)
            else:
                recording = LabelledRecording(audio, path, channel=channel)
                count = write_segments(recording, map(to_segment, syllables), replace_all=True)
            self._receipts.add(path, audio)
        return count

    def write_with_rec(
        self, name: Path, audio: Path, syllables: Iterable[Syllable], channel: int | None
    ) -> int:
        """Also copy the recording's .rec file if that has the clock time, which labels lack."""
        beside, start_time = recording_of(self._folder / name), rec_start_time(audio)
        if rec_start_time(beside) == start_time:
            return self.write(name, audio, syllables, channel)
        copy = rec_path(beside)
        with file_errors(copy):
            if os.path.lexists(copy) and not self._receipts.has(copy, copy):
                raise SongboxError(
                    f"{copy}: is not the .rec of {audio}, whose labels would have the wrong clock time "
                    "beside it; choose another --out"
                )
            count = self.write(name, audio, syllables, channel)
            if start_time:
                with atomic_write(copy) as partial:
                    shutil.copyfile(rec_path(audio), partial)
                self._receipts.add(copy, copy)
            else:  # The copy belonged to the labels that have just been replaced.
                copy.unlink()
        return count

    def may_write(self, path: Path, audio: Path) -> bool:
        if self._overwrite or not os.path.lexists(path):
            return True
        return self._receipts.has(path, audio) and not confirmations_path(path).exists()
