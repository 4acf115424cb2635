"""Sets a damaged database aside, whole, so that the daemon can go on with a new one."""

import sqlite3
import time
from pathlib import Path


def is_damage(error: Exception) -> bool:
    # An extended code has the plain one in its lowest byte.
    return getattr(error, "sqlite_errorcode", 0) & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def set_aside(path: Path) -> None:
    kept = path.with_stem(f"{path.stem}-damaged-{time.strftime('%Y-%m-%dT%H%M%S')}")
    if kept.exists():
        raise FileExistsError(f"{kept} is in the way")
    # The database goes last: SQLite would delete a log that lay beside a new one.
    for ending in ("-wal", "-shm", "-journal", ""):
        if (part := Path(f"{path}{ending}")).exists():
            part.rename(f"{kept}{ending}")


def damage_notice(path: Path) -> str:
    """Empty unless a damaged database lies beside this one."""
    names = ", ".join(sorted(each.name for each in path.parent.glob(f"{path.stem}-damaged-*{path.suffix}")))
    return names and (
        f"the database was damaged, so {path} is a new one and earlier records are in {names}; "
        "recover them, and move that file out of the folder"
    )
