"""`songbox discover`."""

import logging
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

from typer import Argument, Option

from songbox.cli.birds import BirdBatch, BirdsOption, SameBirdOption
from songbox.cli.options import ChannelOption, OverwriteOption, ProviderOption, SeedOption, StepsOption
from songbox.cli.terminal import PrintedBadInputs, TrainingProgress, echo, quoted
from songbox.errors import SongboxError
from songbox.offline.bad_inputs import BadInputHandler, CollectedBadInputs
from songbox.support.providers import Provider

if TYPE_CHECKING:
    from songbox_training.discovery.summary import TypeSummary

log = logging.getLogger(__name__)

DISCOVERY_STEPS = 600


class DiscoveryJob(NamedTuple):
    paths: list[Path]
    out: Path
    seed: int
    steps: int
    overwrite: bool
    channel: int | None
    provider: Provider
    same_bird: bool


class Discovered(NamedTuple):
    summary: "TypeSummary"
    label_files: int


def discover(
    paths: Annotated[
        list[Path], Argument(metavar="DIR...", help="One bird's recordings. Labels are ignored.")
    ],
    out: Annotated[
        Path, Option(metavar="DIR", help="The folder for the labels, and links to the recordings.")
    ],
    birds: BirdsOption = False,
    seed: SeedOption = 0,
    steps: StepsOption = DISCOVERY_STEPS,
    overwrite: OverwriteOption = False,
    channel: ChannelOption = None,
    provider: ProviderOption = "auto",
    same_bird: SameBirdOption = False,
) -> None:
    """Find a new bird's syllable types, and label its recordings."""
    from songbox.offline.train import require_train_extra

    require_train_extra()
    job = DiscoveryJob(paths, out, seed, steps, overwrite, channel, provider, same_bird)
    if birds:
        _discover_birds(job)
        return
    bad_inputs = PrintedBadInputs()
    found = _discover_bird(job, bad_inputs, TrainingProgress())
    if found.label_files:
        _print_types(found)
        _print_next_steps(job, "", f"{out.resolve().name}.songbox")
    bad_inputs.exit_if_any("not labelled")


def _discover_birds(whole: DiscoveryJob) -> None:
    from songbox.offline.birds import DISCOVERED
    from songbox.support.parallel import map_in_processes

    batch, jobs = BirdBatch(whole.paths, whole.out), {}
    settings = f"seed {whole.seed}, steps {whole.steps}, channel {whole.channel or 1}\n"
    for bird, folder in batch.folders.items():
        out = whole.out / bird
        is_done = (out / DISCOVERED).is_file() and (out / DISCOVERED).read_text() == settings
        if is_done and any(out.rglob("*.csv")) and not whole.overwrite:
            echo(f"{bird}: already discovered, and left as it is")
        else:
            jobs[bird] = whole._replace(paths=[folder], out=out)
    echo(f"Looking for the syllable types of {len(jobs)} bird(s)", err=True)
    with closing(map_in_processes(_discover_quietly, jobs)) as outcomes:
        for done, (bird, outcome) in enumerate(outcomes, 1):
            echo("", f"{bird} ({done} of {len(jobs)})")
            if isinstance(outcome, SongboxError):
                batch.report(bird, outcome)
                continue
            found, errors = outcome
            for error in errors:
                batch.report(bird, error)
            if found.label_files:
                # A bird with bad inputs is marked too, but so that the next run tries it again.
                (jobs[bird].out / DISCOVERED).write_text("" if errors else settings)
                _print_types(found)
    if any(whole.out.glob(f"*/{DISCOVERED}")):
        echo("")
        _print_next_steps(whole, " --birds", "models")
    batch.exit_if_any_failed()


def _discover_quietly(job: DiscoveryJob) -> tuple[Discovered, list[SongboxError]]:
    bad_inputs = CollectedBadInputs()
    try:
        return _discover_bird(job, bad_inputs), bad_inputs.errors
    except SongboxError as error:
        raise SongboxError("; ".join(map(str, [*bad_inputs.errors[:3], error]))) from error


def _discover_bird(
    job: DiscoveryJob, bad_inputs: BadInputHandler, progress: Callable[[str, float], None] | None = None
) -> Discovered:
    from songbox.offline.batch import label_files
    from songbox.offline.birds import check_names
    from songbox.offline.dataset import obstacle
    from songbox.recordings.audio import read_stretch
    from songbox.recordings.matching import list_first
    from songbox.song import UNKNOWN, Syllable
    from songbox_training.discovery.folder import DiscoveryFolder, recordings_to_label

    paths, out, seed, steps, overwrite, channel, provider, same_bird = job
    names = recordings_to_label(paths, out)
    if not same_bird:
        check_names(names)
    folder, recordings = DiscoveryFolder(out, names, overwrite), []
    for audio in names:
        with bad_inputs.catch():
            read_stretch(audio, 0, 0.01, channel)  # Damage further into the file shows when it is labelled.
            recordings.append(audio)
    if not recordings:
        raise SongboxError("no recording can be read")

    from songbox_training.discovery import discover as discovery
    from songbox_training.discovery.draft import NoSongError
    from songbox_training.discovery.summary import TypeSummary

    if progress:
        echo(f"Looking for syllable types in {len(recordings)} recording(s)", err=True)
    try:
        model = discovery.discover(recordings, steps, seed, channel, provider, progress or (lambda *_: None))
    except NoSongError as error:
        raise SongboxError(f"{list_first(paths)}: in channel {channel or 1}, {error}") from error

    def write(audio: Path, syllables: Iterator[Syllable]) -> TypeSummary:
        summary = TypeSummary()
        folder.add(audio, summary.counting(discovery.without_calls(syllables)))
        return summary

    total, written = TypeSummary(), 0
    for summary in label_files(model, recordings, write, channel, provider, bad_inputs, check=False):
        total.add(summary)
        written += 1
    if written and (reason := obstacle(len(total.counts.keys() - {UNKNOWN}), total.seconds)):
        log.warning("`train` will not take the whole folder: %s", reason)
    return Discovered(total, written)


def _print_types(found: Discovered) -> None:
    from songbox.song import UNKNOWN

    found.summary.show()
    types = len(found.summary.counts.keys() - {UNKNOWN})
    echo(f"Found {types} types, and wrote {found.label_files} label file(s), which are model-labelled.")


def _print_next_steps(job: DiscoveryJob, option: str, model: str) -> None:
    where = quoted(str(job.out)) + option + (f" --channel {job.channel}" if job.channel else "")
    echo(
        f"Check them:  songbox review {where}",
        f"Then train:  songbox train {where} --out {quoted(model)}" + " --same-bird" * job.same_bird,
    )
