"""What only the lab knows of the bird and the experiment. Nothing here has a default."""

import logging
import re
from datetime import datetime
from typing import NamedTuple

from songbox.errors import SongboxError
from songbox.support.times import parse_time

SEXES = {"M": "male", "F": "female", "U": "unknown", "O": "other"}
_AGE_UNITS = {"D": "d|days?|dph", "W": "w|weeks?", "M": "months?", "Y": "y|years?"}
_NUMBER = r"\d{1,5}(?:\.\d{1,5})?"
_DURATION = rf"P(?=\d)(?:{_NUMBER}Y)?(?:{_NUMBER}M)?(?:{_NUMBER}W)?(?:{_NUMBER}D)?"
_SPECIES = r"[A-Z][a-z]* [a-z]+|http://purl\.obolibrary\.org/obo/NCBITaxon_\d+"

log = logging.getLogger(__name__)


class SubjectDetails(NamedTuple):
    """The bird has an `age`, a `date_of_birth`, or both."""

    species: str
    sex: str
    age: str | None = None
    date_of_birth: datetime | None = None
    experimenters: tuple[str, ...] = ()
    lab: str | None = None
    institution: str | None = None
    description: str | None = None


def parse_species(text: str) -> str:
    if not (species := " ".join(text.split())):
        raise SongboxError("--species is empty; give the Latin name")
    if not re.fullmatch(_SPECIES, species):
        log.warning(
            "the species is written as %r, but archives such as DANDI want a Latin name of two words", species
        )
    return species


def parse_sex(text: str) -> str:
    for letter, word in SEXES.items():
        if text.strip().lower() in (letter.lower(), word):
            return letter
    raise SongboxError(f"--sex: give {', '.join(SEXES.values())} or its first letter, not {text!r}")


def parse_age(text: str) -> str:
    """Returns a duration as ISO 8601 writes it, or a range of two of which one may be missing."""
    if re.fullmatch(rf"{_DURATION}(/({_DURATION})?)?|/{_DURATION}", age := text.strip().upper(), re.ASCII):
        return age
    for letter, words in _AGE_UNITS.items():
        if spelt := re.fullmatch(rf"({_NUMBER}) *({words})", text.strip(), re.IGNORECASE | re.ASCII):
            return f"P{spelt[1]}{letter}"
    raise SongboxError(
        f'--age: give a number and its unit, such as "120 days", or P90D/ for 90 days or more, not {text!r}'
    )


def parse_date_of_birth(text: str) -> datetime:
    try:
        return datetime.fromtimestamp(parse_time(text)).astimezone()
    except SongboxError as error:
        raise SongboxError(f"--date-of-birth: {error}") from error
