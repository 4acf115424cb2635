"""`songbox label` and `songbox evaluate`."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal

import typer

from songbox.cli.faults import Faults
from songbox.cli.terminal import printable, show_warnings
from songbox.errors import SongboxError
from songbox.support.providers import Provider

log = logging.getLogger(__name__)

ModelArgument = Annotated[Path, typer.Argument(metavar="MODEL", help="A model file from `songbox train`.")]
ProviderOption = Annotated[Provider, typer.Option(help="Where the network runs; auto prefers a GPU.")]
ChannelOption = Annotated[
    int | None,
    typer.Option(min=1, metavar="N", help="The channel with the song, from 1. The default is the first."),
]
OverwriteOption = Annotated[
    bool, typer.Option("--overwrite", help="Also replace label files that a person wrote or changed.")
]


def label(
    model: ModelArgument,
    paths: Annotated[
        list[Path], typer.Argument(metavar="PATH...", help="WAV, FLAC or .cbin files, or folders of them.")
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the label files.")],
    label_format: Annotated[
        Literal["csv", "notmat", "audacity", "raven", "textgrid"],
        typer.Option(
            "--format", case_sensitive=False, help="The kind of label file; notmat is evsonganaly's."
        ),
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

    show_warnings()
    loaded = load_model(model)
    faults = Faults()
    roots: dict[Path, Path] = {}
    for path in paths:
        try:
            roots.update((audio, path) for audio in audio_under(path) if audio not in roots)
        except SongboxError as error:
            faults.report(error)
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

    counts = list(faults.sift(run_batch(loaded, provider, list(names), write, channel), len(names)))
    for warning in doubts.warnings():
        log.warning("%s", warning)
    typer.echo(f"Wrote {sum(counts)} syllables from {len(counts)} recording(s) to {printable(str(out))}")
    faults.exit_if_any("not labelled")


def evaluate(
    model: ModelArgument,
    folders: Annotated[list[Path], typer.Argument(metavar="DIR...", help="Recordings, with their labels.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    channel: ChannelOption = None,
    provider: ProviderOption = "auto",
) -> None:
    """Score a model against labelled recordings."""
    import msgspec

    from songbox.model import load_model
    from songbox.offline.batch import run_batch
    from songbox.offline.doubts import Doubts
    from songbox.offline.masked import SavedMasks
    from songbox.offline.report import print_score
    from songbox.offline.score import score
    from songbox.recordings.audio import duration_s
    from songbox.recordings.folders import find_labelled
    from songbox.recordings.labels import to_segment
    from songbox.recordings.segments import read_reference
    from songbox.song import Segment, Syllable

    show_warnings()
    loaded = load_model(model)
    faults = Faults()
    labelled = {recording.audio: recording for recording in find_labelled(folders, channel, faults.report)}
    doubts = Doubts(loaded, channel)

    def compare(audio: Path, heard: Iterator[Syllable]) -> tuple[list[Segment], list[Segment], float]:
        reference = SavedMasks(audio).over_segments(read_reference(labelled[audio]))
        return reference, list(map(to_segment, doubts.counting(audio, heard))), duration_s(audio)

    unpaired = faults.count
    result = score(faults.sift(run_batch(loaded, provider, list(labelled), compare, channel), len(labelled)))
    if faults.count - unpaired == len(labelled):
        raise SongboxError("no recording could be scored")
    for warning in doubts.warnings():
        log.warning("%s", warning)
    if as_json:
        typer.echo(msgspec.json.encode(result))
    else:
        print_score(result)
    faults.exit_if_any("left out of the score")
