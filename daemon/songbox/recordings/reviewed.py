"""The hidden folders that `review` leaves beside the label files. No command reads them as labels."""

from pathlib import Path

ORIGINALS = ".songbox-originals"
CONFIRMED = ".songbox-confirmed"


def confirmations_path(labels: Path) -> Path:
    return labels.parent / CONFIRMED / f"{labels.name}.json"


def original_copies(labels: Path) -> list[Path]:
    """The label file as it was before each review that changed it, the oldest first."""
    copies = (folder / labels.name for folder in labels.parent.glob(f"{ORIGINALS}/*"))
    return sorted(filter(Path.is_file, copies))


def was_reviewed(labels: Path) -> bool:
    """Whether a person has confirmed or changed anything in this label file with `review`."""
    return confirmations_path(labels).exists() or bool(original_copies(labels))
