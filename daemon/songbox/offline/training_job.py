"""Checks a training's recordings and output file, before it starts."""

import hashlib
import logging
import os
from collections.abc import Sequence
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from songbox.errors import SongboxError
from songbox.model import Model, load_model
from songbox.model.manifest import Features
from songbox.offline.bad_inputs import BadInputHandler
from songbox.offline.birds import check_one_bird
from songbox.offline.corrections import (
    CorrectedExcerpt,
    find_training_song,
    is_unreviewed,
    labelling_model,
)
from songbox.offline.dataset import check_recordings, obstacle
from songbox.recordings.audio import highest_hz, read_header
from songbox.recordings.folders import find_audio, unique
from songbox.recordings.labelled import LabelledRecording
from songbox.recordings.matching import list_first
from songbox.recordings.segments import read_reference
from songbox.song import UNKNOWN, Arrangement
from songbox.support.providers import Provider

log = logging.getLogger(__name__)


class TrainingOptions(NamedTuple):
    """The options of `songbox train`."""

    seed: int
    steps: int
    channel: int | None
    provider: Provider
    arrangement: Arrangement
    same_bird: bool
    start: Path | None = None
    needs_review: bool = False
    """Refuse saved song that nobody has checked, as among many birds one is easily forgotten."""


class TrainingJob(NamedTuple):
    """One bird's training, with its inputs checked."""

    recordings: list[LabelledRecording]
    out: Path
    options: TrainingOptions
    unlabelled: list[Path]
    excerpts: list[CorrectedExcerpt]
    start: Model | None

    def digest(self) -> bytes:
        """A hash that changes with the labels, the recordings' names and sizes, and the options."""
        inputs = [(r.audio.name, r.audio.stat().st_size, read_reference(r)) for r in self.recordings]
        more = [audio.name for audio in self.unlabelled]
        checks = [(excerpt.recording.audio.name, excerpt.checks) for excerpt in self.excerpts]
        return hashlib.sha256(
            repr((version("songbox"), self.options, inputs, more, checks)).encode()
        ).digest()


def plan_training(
    folders: list[Path],
    out: Path,
    options: TrainingOptions,
    bad_inputs: BadInputHandler,
    unlabelled: Sequence[Path] = (),
) -> TrainingJob:
    """Check all that can be checked before the training."""
    if unlabelled and options.arrangement != "default":
        raise SongboxError(f"the {options.arrangement} arrangement does not learn from unlabelled song")
    more = find_audio(unlabelled) if unlabelled else []
    labelled, excerpts = find_training_song(folders, options.channel, options.same_bird, bad_inputs)
    if (options.start or options.needs_review) and not excerpts and all(map(is_unreviewed, labelled)):
        raise SongboxError(
            f"{list_first(folders)}: nobody has checked the daemon's labels; use `review --pick 100`"
        )
    start = _choose_start(options, excerpts, bool(unlabelled))
    if not options.same_bird:
        check_one_bird([*labelled, *(excerpt.recording for excerpt in excerpts)])
    _check_size(labelled)
    usable = [each.recording for each in check_recordings(labelled, bad_inputs)]
    if not usable and not excerpts:
        raise SongboxError("no recording can be trained on")
    prepare_out(out)
    if bad_inputs.count and out.exists():
        raise SongboxError(
            f"{out}: not replaced by a model that lacks the input(s) above; mend or remove them"
        )
    if bad_inputs.count:
        others = len(usable) + len(excerpts)
        log.warning("training on the other %d recording(s), without the input(s) above", others)
    more = _usable_unlabelled(
        more, [*usable, *(each.recording for each in excerpts)], options.channel, bad_inputs
    )
    return TrainingJob(usable, out, options, more, excerpts, start)


def _choose_start(options: TrainingOptions, excerpts: list[CorrectedExcerpt], has_more: bool) -> Model | None:
    """The model to retrain. For reviewed saved song, it is by default the one that labelled the song."""
    path, is_anew = options.start, has_more or options.arrangement != "default"
    if path and is_anew:
        raise SongboxError(
            "--from goes on with a model as it is, so it takes no --unlabelled or --arrangement"
        )
    if excerpts and not path and not is_anew and not (path := labelling_model(excerpts[-1])):
        log.warning(
            f"{excerpts[-1].recording.audio.parent}: the model that labelled this song was not found, so a "
            "new one is trained, and scored mostly on the old one's labels; it is better to give --from"
        )
    start = load_model(path) if path else None
    if start and (kind := start.manifest.arrangement) != "default":
        raise SongboxError(f"{path}: a model of the {kind} arrangement cannot be retrained")
    return start


def _usable_unlabelled(
    recordings: list[Path],
    labelled: list[LabelledRecording],
    channel: int | None,
    bad_inputs: BadInputHandler,
) -> list[Path]:
    """Leave out the labelled recordings, those that cannot be read, and those that lack the higher notes."""
    needed_hz = min(Features().high_hz, *(highest_hz(recording.audio) for recording in labelled))
    known, usable = unique(recording.audio for recording in labelled), []
    for audio in unique([*known, *recordings])[len(known) :]:
        with bad_inputs.catch():
            header = read_header(audio)
            if 1 < header.channels < (channel or 1):
                raise SongboxError(f"{audio}: has no channel {channel}; choose from 1 to {header.channels}")
            if highest_hz(audio) < needed_hz:
                raise SongboxError(
                    f"{audio}: its sample rate, {header.rate} Hz, is lower than the labelled song's"
                )
            usable.append(audio)
    if recordings and not usable:
        log.warning("no unlabelled recording is left to learn from; those that are labelled do not count")
    return usable


def _check_size(recordings: list[LabelledRecording]) -> None:
    """Refuse too much song by the labels alone, before hours of audio are read."""
    labels, syllables_s = set[str](), 0.0
    for recording in recordings:
        with suppress(SongboxError):  # The error is reported when the recording is checked.
            syllables = [segment for segment in read_reference(recording) if segment.label != UNKNOWN]
            labels.update(segment.label for segment in syllables)
            syllables_s += sum(segment.offset_s - segment.onset_s for segment in syllables)
        if labels and (cause := obstacle(len(labels), syllables_s)):
            raise SongboxError(f"{recordings[0].labels.parent}: {cause}")


def prepare_out(out: Path) -> None:
    """Make sure that the model can be written, and that it would replace nothing but a model."""
    if os.path.lexists(out):
        try:
            load_model(out)
        except SongboxError as error:
            raise SongboxError(f"{out}: exists and is not a model; give --out another file name") from error
    out.parent.mkdir(parents=True, exist_ok=True)
    if not os.access(out.parent, os.W_OK):
        raise SongboxError(f"{out.parent}: no permission to write the model here")
