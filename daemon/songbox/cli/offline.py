"""`songbox label` and `songbox evaluate`."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from songbox.cli.options import ChannelOption as ChannelOption
from songbox.cli.options import (
    JsonOption,
    OverwriteOption,
    ProviderOption,
)
from songbox.cli.terminal import PrintedBadInputs, printable
from songbox.errors import SongboxError

log = logging.getLogger(__name__)

ModelArgument = Annotated[Path, Argument(metavar="MODEL", help="A model file from `songbox train`.")]


def label(
    model: ModelArgument,
    paths: Annotated[
        list[Path], Argument(metavar="PATH...", help="WAV, FLAC or .cbin files, or folders of them.")
    ],
    out: Annotated[Path, Option(metavar="DIR", help="The folder for the label files.")],
    label_format: Annotated[
        Literal["csv", "notmat", "audacity", "raven", "textgrid"],
        Option("--format", case_sensitive=False, help="The kind of label file; notmat is evsonganaly's."),
    ] = "csv",
    overwrite: OverwriteOption = False,
    channel: ChannelOption = None,
    provider: ProviderOption = "auto",
) -> None:
    """Label recordings: one label file for each."""
    from songbox.model import load_model
    from songbox.offline.batch import run_batch
    from songbox.offline.doubts import Doubts
    from songbox.offline.output import OutputFolder, output_names, rival_files
    from songbox.recordings.folders import audio_under, unique
    from songbox.recordings.matching import some
    from songbox.song import Syllable

    loaded = load_model(model)
    bad_inputs = PrintedBadInputs()
    roots: dict[Path, Path] = {}
    for path in paths:
        try:
            roots.update((audio, path) for audio in audio_under(path) if audio not in roots)
        except SongboxError as error:
            bad_inputs.report(error)
    if not roots:
        raise SongboxError("nothing to label; give WAV, FLAC or .cbin files, or folders of them")

    names = output_names({audio: roots[audio] for audio in unique(roots)}, label_format)
    folder = OutputFolder(out, overwrite)
    if rivals := rival_files(out, names):
        log.warning(
            "writing beside other labels of the same recordings (%s); those are kept, but `train` and "
            "`review` need one label file for each recording, so another --out is better",
            some(rivals, 3),
        )
    doubts = Doubts(loaded, channel)

    def write(audio: Path, heard: Iterator[Syllable]) -> int:
        return folder.write_with_rec(names[audio], audio, doubts.counting(audio, heard), channel)

    counts = list(bad_inputs.skip(run_batch(loaded, provider, list(names), write, channel), len(names)))
    doubts.warn()
    typer.echo(f"Wrote {sum(counts)} syllables from {len(counts)} recording(s) to {printable(str(out))}")
    bad_inputs.exit_if_any("not labelled")


def evaluate(
    model: ModelArgument,
    folders: Annotated[list[Path], Argument(metavar="DIR...", help="Recordings, with their labels.")],
    as_json: JsonOption = False,
    channel: ChannelOption = None,
    provider: ProviderOption = "auto",
) -> None:
    """Score a model against labelled recordings."""
    import msgspec

    from songbox.cli.score import print_score
    from songbox.model import load_model
    from songbox.offline.batch import run_batch
    from songbox.offline.doubts import Doubts
    from songbox.offline.masked import SavedMasks
    from songbox.offline.score import score
    from songbox.recordings.audio import duration_s
    from songbox.recordings.folders import find_labelled
    from songbox.recordings.labels import to_segment
    from songbox.recordings.segments import read_reference
    from songbox.song import Segment, Syllable

    loaded = load_model(model)
    bad_inputs = PrintedBadInputs()
    labelled = {
        recording.audio: recording for recording in find_labelled(folders, channel, bad_inputs.report)
    }
    doubts = Doubts(loaded, channel)

    def compare(audio: Path, heard: Iterator[Syllable]) -> tuple[list[Segment], list[Segment], float]:
        reference = SavedMasks(audio).over_segments(read_reference(labelled[audio]))
        return reference, list(map(to_segment, doubts.counting(audio, heard))), duration_s(audio)

    unpaired = bad_inputs.count
    result = score(
        bad_inputs.skip(run_batch(loaded, provider, list(labelled), compare, channel), len(labelled))
    )
    if bad_inputs.count - unpaired == len(labelled):
        raise SongboxError("no recording could be scored")
    doubts.warn()
    if as_json:
        typer.echo(msgspec.json.encode(result))
    else:
        print_score(result)
    bad_inputs.exit_if_any("left out of the score")
