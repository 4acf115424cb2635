"""`songbox discover`."""

import logging
import shlex
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated

import typer

from songbox.cli.faults import Faults
from songbox.cli.offline import ChannelOption, OverwriteOption, ProviderOption
from songbox.cli.terminal import printable, show_warnings
from songbox.cli.train import Progress, SeedOption, StepsOption, require_train_extra
from songbox.errors import SongboxError

log = logging.getLogger(__name__)

DEFAULT_STEPS = 1200


def discover(
    paths: Annotated[
        list[Path], typer.Argument(metavar="DIR...", help="One bird's recordings. Any labels are ignored.")
    ],
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="The folder for the labels, and links to the recordings.")
    ],
    seed: SeedOption = 0,
    steps: StepsOption = DEFAULT_STEPS,
    overwrite: OverwriteOption = False,
    channel: ChannelOption = None,
    provider: ProviderOption = "auto",
) -> None:
    """Find a new bird's syllable types. Its recordings are labelled with them."""
    require_train_extra("torch", "sklearn")
    from songbox.offline.batch import run_batch
    from songbox.offline.dataset import obstacle
    from songbox.recordings.matching import some
    from songbox.song import UNKNOWN, Syllable
    from songbox_training.discovery.folder import DiscoveryFolder, find_recordings

    show_warnings()
    faults = Faults()
    names = find_recordings(paths, out)
    folder = DiscoveryFolder(out, names, overwrite)
    recordings = list(_readable(names, channel, faults))
    if not recordings:
        raise SongboxError("no recording can be read")

    from songbox_training.discovery import discover as discovery
    from songbox_training.discovery.draft import NoSongError
    from songbox_training.discovery.summary import TypeSummary

    typer.echo(f"Looking for syllable types in {len(recordings)} recording(s)", err=True)
    try:
        model = discovery.discover(recordings, steps, seed, channel, provider, Progress())
    except NoSongError as error:
        raise SongboxError(f"{some(paths)}: in channel {channel or 1}, {error}") from error

    def write(audio: Path, heard: Iterator[Syllable]) -> TypeSummary:
        tally = TypeSummary()
        folder.add(audio, tally.counting(discovery.without_calls(heard)))
        return tally

    total, written = TypeSummary(), 0
    for tally in faults.sift(run_batch(model, provider, recordings, write, channel), len(recordings)):
        total.add(tally)
        written += 1
    if written:
        types = len(total.counts.keys() - {UNKNOWN})
        total.show()
        typer.echo(f"Found {types} types, and wrote model-labelled sounds for {written} recording(s).")
        if reason := obstacle(types, total.seconds):
            log.warning("`train` will not take the whole folder: %s", reason)
        where = printable(shlex.quote(str(out))) + (f" --channel {channel}" if channel else "")
        typer.echo(
            f"Check them:  songbox review {where}\nThen train:  songbox train {where} --out bird.songbox"
        )
    faults.exit_if_any("not labelled")


def _readable(recordings: Iterable[Path], channel: int | None, faults: Faults) -> Iterator[Path]:
    """Damage further into a file shows when it is labelled."""
    from songbox.recordings.audio import read_stretch

    for audio in recordings:
        try:
            read_stretch(audio, 0, 0.01, channel)
        except SongboxError as error:
            faults.report(error)
        else:
            yield audio
