"""Which labels a person has vouched for. Few label formats could say so, so a hidden file beside each does.

It lists the segments themselves. A confirmation therefore lapses if another program changes its syllable.
"""

from bisect import bisect_left
from pathlib import Path

import msgspec

from songbox.errors import SongboxError
from songbox.song import Segment

FOLDER = ".songbox-confirmed"
_ROUNDING_S = 0.0002  # a label file may count in samples

Confirmations = dict[str, list[Segment]]
"""In time order, by the recording's name in a label file for many, and otherwise under ""."""


def path_for(labels: Path) -> Path:
    return labels.parent / FOLDER / f"{labels.name}.json"


def read(labels: Path) -> Confirmations:
    path = path_for(labels)
    try:
        return msgspec.json.decode(path.read_bytes(), type=Confirmations)
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except OSError as error:
        raise SongboxError(f"{path}: cannot be read ({error.strerror})") from error
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise SongboxError(
            f"{path}: is damaged ({error}); delete it, which loses the confirmations but no labels"
        ) from error


def includes(confirmed: list[Segment], segment: Segment) -> bool:
    if not confirmed:
        return False
    place = bisect_left(confirmed, (segment.onset_s - _ROUNDING_S,))
    return any(
        own.label == segment.label
        and abs(own.onset_s - segment.onset_s) <= _ROUNDING_S
        and abs(own.offset_s - segment.offset_s) <= _ROUNDING_S
        for own in confirmed[place : place + 1]
    )
