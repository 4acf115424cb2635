"""`songbox export --nwb`: its options, and its questions about the bird."""

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, TypeVar

import typer
from typer import Option

from songbox.cli.terminal import PrintedBadInputs, echo
from songbox.errors import SongboxError

if TYPE_CHECKING:
    from datetime import datetime

    from songbox.offline.nwb.run import NwbJob

Parsed = TypeVar("Parsed")

AudioOption = Annotated[bool, Option("--audio", help="With --nwb, include the saved recordings.")]
SpeciesOption = Annotated[str | None, Option(metavar="NAME", help="For --nwb: the Latin name.")]
SexOption = Annotated[str | None, Option(metavar="M|F|U", help="For --nwb: male, female or unknown.")]
AgeOption = Annotated[str | None, Option("--age", metavar="AGE", help="For --nwb: such as '120 days'.")]
BirthOption = Annotated[str | None, Option(metavar="DATE", help="For --nwb, in place of --age.")]
ExperimenterOption = Annotated[
    list[str] | None, Option(metavar="NAME", help="Optional for --nwb: 'Last, First'. It can be repeated.")
]
TextOption = Annotated[str | None, Option(metavar="TEXT", help="Optional for --nwb.")]


def write_nwb(
    job: "NwbJob",
    species: str | None,
    sex: str | None,
    age: str | None,
    date_of_birth: str | None,
    experimenters: list[str],
    texts: tuple[str | None, str | None, str | None],
) -> None:
    """`texts` are the lab, the institution and the description."""
    from songbox.offline.nwb import subject
    from songbox.offline.nwb.run import check_job, export_nwb

    check_job(job)
    needed = {"--species": species, "--sex": sex, "--age or --date-of-birth": age or date_of_birth}
    if (missing := [name for name, value in needed.items() if not value]) and not sys.stdin.isatty():
        raise SongboxError(f"an NWB file needs details of {job.bird}; give {', and '.join(missing)}")
    parsed_age = subject.parse_age(age) if age else None
    birth: datetime | None = subject.parse_date_of_birth(date_of_birth) if date_of_birth else None
    species = _ask(species, f"The Latin name of {job.bird}'s species", subject.parse_species)
    sex = _ask(sex, "Its sex (male, female or unknown)", subject.parse_sex)
    if not (parsed_age or birth):
        parsed_age = _ask(None, "Its age when this data begins (such as 120 days)", subject.parse_age)
    names = tuple(filter(None, map(str.strip, experimenters)))
    details = subject.SubjectDetails(
        species, sex, parsed_age, birth, names, *(text or None for text in texts)
    )

    counts = export_nwb(job, details, PrintedBadInputs().with_progress)
    contents = ", ".join(f"{name} {count:,}" for name, count in counts.items())
    echo(f"Wrote {job.out}: {contents}.")


def _ask(given: str | None, question: str, parse: Callable[[str], Parsed]) -> Parsed:
    while not given:
        try:
            return parse(typer.prompt(question, err=True))
        except SongboxError as error:
            echo(str(error), err=True)
    return parse(given)
