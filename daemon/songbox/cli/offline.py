"""`songbox label`, `measure` and `evaluate`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from songbox.cli.options import ChannelOption, JsonOption, OverwriteOption, ProviderOption
from songbox.cli.terminal import PrintedBadInputs, echo, print_json
from songbox.errors import SongboxError

ModelArgument = Annotated[Path, Argument(metavar="MODEL", help="A model file from `songbox train`.")]


def label(
    model: ModelArgument,
    paths: Annotated[list[Path], Argument(metavar="PATH...", help="WAV, FLAC or .cbin files, or folders.")],
    out: Annotated[Path, Option(metavar="DIR", help="The folder for the label files.")],
    label_format: Annotated[
        Literal["csv", "notmat", "audacity", "raven", "textgrid"],
        Option("--format", case_sensitive=False, help="The kind of label file; notmat is evsonganaly's."),
    ] = "csv",
    overwrite: OverwriteOption = False,
    channel: ChannelOption = None,
    provider: ProviderOption = "auto",
) -> None:
    """Label recordings, and write a label file for each."""
    from songbox.model import load_model
    from songbox.offline.output import OutputFolder, plan_output
    from songbox.song import Syllable

    loaded, bad_inputs = load_model(model), PrintedBadInputs()
    names, folder = plan_output(paths, out, label_format, bad_inputs), OutputFolder(out, overwrite)

    from songbox.offline.batch import label_files  # This import is slow, so mistakes are reported first.

    def write(audio: Path, syllables: Iterator[Syllable]) -> int:
        return folder.write_with_rec(names[audio], audio, syllables, channel)

    counts = list(label_files(loaded, names, write, channel, provider, bad_inputs))
    echo(f"Wrote {sum(counts)} syllables from {len(counts)} recording(s) to {out}")
    bad_inputs.exit_if_any("not labelled")


def measure(
    paths: Annotated[list[Path], Argument(metavar="PATH...", help="One bird's recordings, or folders.")],
    out: Annotated[Path, Option(metavar="FILE.csv", help="The table to write.")],
    model: Annotated[
        Path | None, Option(metavar="MODEL", help="The bird's model. It labels what has no label file.")
    ] = None,
    channel: ChannelOption = None,
    provider: ProviderOption = "auto",
) -> None:
    """Measure each syllable's duration, pitch, entropy and other acoustic features."""
    from songbox.model import load_model
    from songbox.offline.receipts import check_output, record_output

    check_output(out)
    loaded, bad_inputs = load_model(model) if model else None, PrintedBadInputs()

    from songbox.offline.measure import measure_recordings, write_csv

    rows, recordings = write_csv(out, measure_recordings(paths, loaded, channel, provider, bad_inputs))
    record_output(out)
    echo(f"Wrote the measures of {rows} syllables from {recordings} recording(s) to {out}")
    bad_inputs.exit_if_any("not measured")


def evaluate(
    model: ModelArgument,
    folders: Annotated[list[Path], Argument(metavar="DIR...", help="Recordings, with their labels.")],
    as_json: JsonOption = False,
    channel: ChannelOption = None,
    provider: ProviderOption = "auto",
) -> None:
    """Score a model against labelled recordings."""
    from songbox.cli.score import print_score
    from songbox.model import load_model
    from songbox.offline.batch import label_files
    from songbox.offline.masked import SavedMasks
    from songbox.offline.score import score
    from songbox.recordings.audio import duration_s
    from songbox.recordings.folders import find_labelled
    from songbox.recordings.labels import to_segment
    from songbox.recordings.segments import read_reference
    from songbox.song import Segment, Syllable

    loaded, bad_inputs = load_model(model), PrintedBadInputs()
    labelled = {each.audio: each for each in find_labelled(folders, channel, bad_inputs.report)}

    def compare(audio: Path, syllables: Iterator[Syllable]) -> tuple[list[Segment], list[Segment], float]:
        reference = SavedMasks(audio).over_segments(read_reference(labelled[audio]))
        return reference, list(map(to_segment, syllables)), duration_s(audio)

    unpaired = bad_inputs.count
    result = score(label_files(loaded, labelled, compare, channel, provider, bad_inputs))
    if bad_inputs.count - unpaired == len(labelled):
        raise SongboxError("no recording could be scored")
    (print_json if as_json else print_score)(result)
    bad_inputs.exit_if_any("left out of the score")
