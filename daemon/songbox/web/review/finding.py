"""Finds the recordings to review, and their label files."""

import os
from collections import defaultdict
from pathlib import Path

from songbox.errors import SongboxError
from songbox.recordings.folders import audio_under, find_audio, find_label_files, find_labelled
from songbox.recordings.formats import may_label_many, named_after
from songbox.recordings.labelled import LabelledRecording
from songbox.recordings.matching import ErrorReporter, match_label_files, outranks


def find_recordings(
    folder: Path, audio: Path | None, channel: int | None, report: ErrorReporter
) -> list[LabelledRecording]:
    """Finds what `train` would use in `folder`, or else the recordings in `audio` that its files label."""
    if audio is not None:
        return _match_by_name(folder, audio, channel, report)
    try:
        audio_under(folder)
    except SongboxError as error:
        advice = "; if these are labels from `songbox label`, name the recordings' folder with --audio"
        raise SongboxError(f"{error}{advice if folder.is_dir() else ''}") from error
    return find_labelled([folder], channel, report)


def find_second_label_files(folder: Path, found: list[LabelledRecording]) -> dict[Path, Path]:
    """Maps a recording to another label file that would disagree with its own after an edit."""
    used = {recording.labels.resolve() for recording in found}
    try:
        unused = [file for file in find_label_files(folder) if file.resolve() not in used]
    except SongboxError:  # The label files are above the folder.
        return {}
    paired, _ = match_label_files([recording.audio for recording in found], unused, None, lambda _: None)
    return {
        own.audio: other.labels
        for own in found
        if (other := paired.get(own.audio)) and not outranks(own, other)
    }


def _match_by_name(
    folder: Path, audio: Path, channel: int | None, report: ErrorReporter
) -> list[LabelledRecording]:
    """`label` names each file after its recording, inside as many of its parent folders as it needs."""
    recordings, files = find_audio([audio]), find_label_files(folder)
    by_path_end: defaultdict[tuple[str, ...], list[Path]] = defaultdict(list)
    for recording in recordings:
        for name in (recording.name, recording.stem):
            parts = Path(os.path.abspath(recording)).with_name(name).parts  # noqa: PTH100 (Links keep their names.)
            for start in range(len(parts)):
                by_path_end[parts[start:]].append(recording)

    tables, used = match_label_files(recordings, list(filter(may_label_many, files)), channel, report)
    candidates = defaultdict(list, {recording: [own] for recording, own in tables.items() if own})
    for file in sorted(set(files) - set(used)):
        subfolder = file.parent.relative_to(folder)
        matches = next(
            filter(None, (by_path_end.get((*subfolder.parts, name)) for name in named_after(file))), []
        )
        matches = [recording for recording in matches if recording.parent == audio / subfolder] or matches
        if len(matches) == 1:
            candidates[matches[0]].append(LabelledRecording(matches[0], file, None, channel))
        elif matches:
            one, other, *_ = matches
            report(SongboxError(f"{file}: fits both {one} and {other}; give --audio a narrower folder"))
        else:
            report(SongboxError(f"{file}: has no recording of its name in {audio}"))
    for recording, (first, *others) in candidates.items():
        if others:
            report(SongboxError(f"{recording}: has two label files, {first.labels} and {others[0].labels}"))
    return [own[0] for _, own in sorted(candidates.items()) if len(own) == 1]
