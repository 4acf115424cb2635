"""Guards the files that a command is told to write."""

from pathlib import Path

from songbox.errors import SongboxError


def check_output(path: Path | None, opening: str) -> None:
    """Before the work, and so that a slip of the hand cannot replace someone's labels."""
    if path and not path.parent.is_dir():
        raise SongboxError(f"{path}: there is no folder {path.parent}")
    if path and path.exists():
        if not path.is_file():
            raise SongboxError(f"{path}: is not a file; give the name of the file to write")
        with path.open("rb") as file:
            if file.read(len(opening)) not in (b"", opening.encode()):
                raise SongboxError(f"{path}: holds something else; choose another name, or delete it")
