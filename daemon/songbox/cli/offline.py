"""`songbox label` and `songbox evaluate`."""

import sys
from collections.abc import Generator, Iterator
from contextlib import closing
from pathlib import Path
from typing import Annotated, TypeVar

import typer

from songbox.cli.terminal import printable, show_warnings
from songbox.errors import SongboxError
from songbox.providers import Provider

Result = TypeVar("Result")

ModelArgument = Annotated[Path, typer.Argument(metavar="MODEL", help="A model file from `songbox train`.")]
ProviderOption = Annotated[Provider, typer.Option(help="Where the network runs; auto prefers a GPU.")]


def label(
    model: ModelArgument,
    paths: Annotated[
        list[Path], typer.Argument(metavar="PATH...", help="WAV or FLAC files, or folders of them.")
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the label files.")],
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Also replace label files that a person wrote or changed.")
    ] = False,
    provider: ProviderOption = "auto",
) -> None:
    """Label recordings: one NAME.csv for each."""
    from songbox.model import load_model
    from songbox.offline.batch import run_batch
    from songbox.offline.output import OutputFolder, output_names
    from songbox.recordings.folders import audio_under, unique

    show_warnings()
    loaded = load_model(model)
    faults = _Faults()
    roots: dict[Path, Path] = {}
    for path in paths:
        try:
            roots.update((audio, path) for audio in audio_under(path) if audio not in roots)
        except SongboxError as error:
            faults.report(error)
    if not roots:
        raise SongboxError("nothing to label; give WAV or FLAC files, or folders of them")

    names = output_names({audio: roots[audio] for audio in unique(roots)})
    folder = OutputFolder(out, overwrite)
    batch = run_batch(
        loaded, provider, list(names), lambda audio, heard: folder.write(names[audio], audio, heard)
    )
    counts = list(faults.sift(batch, len(names)))
    typer.echo(f"Wrote {sum(counts)} syllables from {len(counts)} recording(s) to {printable(str(out))}")
    faults.exit_if_any("not labelled")


def evaluate(
    model: ModelArgument,
    folders: Annotated[
        list[Path], typer.Argument(metavar="DIR...", help="Recordings, each with its NAME.csv.")
    ],
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    provider: ProviderOption = "auto",
) -> None:
    """Score a model against labelled recordings."""
    import msgspec

    from songbox.model import load_model
    from songbox.offline.batch import run_batch
    from songbox.offline.report import print_score
    from songbox.offline.score import score
    from songbox.recordings.audio import duration_s
    from songbox.recordings.folders import find_labelled
    from songbox.recordings.labels import read_labels, to_segment
    from songbox.song import Segment, Syllable

    show_warnings()
    loaded = load_model(model)
    labels = dict(find_labelled(folders))

    def compare(audio: Path, heard: Iterator[Syllable]) -> tuple[list[Segment], list[Segment], float]:
        seconds = duration_s(audio)
        return read_labels(labels[audio], seconds), list(map(to_segment, heard)), seconds

    faults = _Faults()
    result = score(faults.sift(run_batch(loaded, provider, list(labels), compare), len(labels)))
    if faults.count == len(labels):
        raise SongboxError("no recording could be scored")
    if as_json:
        typer.echo(msgspec.json.encode(result))
    else:
        print_score(result)
    faults.exit_if_any("left out of the score")


class _Faults:
    """Reports each bad file as it turns up, and lets the exit status tell of them."""

    def __init__(self) -> None:
        self.count = 0

    def report(self, error: SongboxError) -> None:
        self.count += 1
        typer.echo(printable(f"songbox: {error}"), err=True)

    def sift(self, batch: Generator[Result | SongboxError, None, None], length: int) -> Iterator[Result]:
        """The batch's good results, with a progress bar on a terminal."""
        hidden = length == 1 or not sys.stderr.isatty()
        with closing(batch), typer.progressbar(batch, length, file=sys.stderr, hidden=hidden) as outcomes:
            for outcome in outcomes:
                if isinstance(outcome, SongboxError):
                    self.report(outcome)
                else:
                    yield outcome

    def exit_if_any(self, fate: str) -> None:
        if self.count:
            raise SongboxError(f"{self.count} input(s) {fate}; see above")
