"""Which recordings there are to review, and where their labels are."""

import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from songbox.errors import SongboxError
from songbox.recordings.folders import audio_under, find_audio, find_label_files, find_labelled
from songbox.recordings.formats import may_label_many, named_after
from songbox.recordings.matching import Report, outranks, pair
from songbox.recordings.segments import Labelled


def find(folder: Path, audio: Path | None, channel: int | None, report: Report) -> list[Labelled]:
    """The recordings in `folder` that `train` would take; or, with `audio`, those that its files label."""
    if audio is not None:
        return _apart(folder, audio, channel, report)
    try:
        audio_under(folder)
    except SongboxError as error:
        advice = "; if these are labels from `songbox label`, name the recordings' folder with --audio"
        raise SongboxError(f"{error}{advice if folder.is_dir() else ''}") from error
    return find_labelled([folder], channel, report)


def second_files(folder: Path, found: Sequence[Labelled]) -> dict[Path, Path]:
    """For a recording, another label file that would clash with its own once that is edited."""
    taken = {recording.labels.resolve() for recording in found}
    try:
        spare = [file for file in find_label_files(folder) if file.resolve() not in taken]
    except SongboxError:  # the label files lie above the folder
        return {}
    claimed, _ = pair([recording.audio for recording in found], spare, None, lambda _: None)
    return {
        own.audio: other.labels
        for own in found
        if (other := claimed.get(own.audio)) and not outranks(own, other)
    }


def _apart(folder: Path, audio: Path, channel: int | None, report: Report) -> list[Labelled]:
    """`label` names each file after its recording, under as many of that one's folders as it needs."""
    recordings, files = find_audio([audio]), find_label_files(folder)
    by_tail: defaultdict[tuple[str, ...], list[Path]] = defaultdict(list)
    for recording in recordings:
        for name in (recording.name, recording.stem):
            parts = Path(os.path.abspath(recording)).with_name(name).parts  # noqa: PTH100 (links keep their names)
            for start in range(len(parts)):
                by_tail[parts[start:]].append(recording)

    tables, used = pair(recordings, list(filter(may_label_many, files)), channel, report)
    claims = defaultdict(list, {recording: [own] for recording, own in tables.items() if own})
    for file in sorted(set(files) - set(used)):
        place = file.parent.relative_to(folder)
        fits = next(filter(None, (by_tail.get((*place.parts, name)) for name in named_after(file))), [])
        fits = [recording for recording in fits if recording.parent == audio / place] or fits
        if len(fits) == 1:
            claims[fits[0]].append(Labelled(fits[0], file, None, channel))
        elif fits:
            report(SongboxError(f"{file}: fits both {fits[0]} and {fits[1]}; give --audio a narrower folder"))
        else:
            report(SongboxError(f"{file}: has no recording of its name in {audio}"))
    for recording, (first, *others) in claims.items():
        if others:
            report(SongboxError(f"{recording}: has two label files, {first.labels} and {others[0].labels}"))
    return [own[0] for _, own in sorted(claims.items()) if len(own) == 1]
