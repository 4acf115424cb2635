"""ZeroMQ CURVE keys, in ZeroMQ's own certificate files."""

from pathlib import Path

import zmq.auth
from zmq.utils import z85

from songbox.errors import SongboxError

MAX_BYTES = 10_000


def write_keys(name: Path) -> tuple[Path, Path]:
    """Make NAME.key, to hand out, and NAME.key_secret, which only its owner can read."""
    public, secret = (name.with_name(name.name + suffix) for suffix in (".key", ".key_secret"))
    if public.exists() or secret.exists():
        raise SongboxError(f"{public} or {secret} already exists and was left alone; give another name")
    secret.touch(0o600)
    zmq.auth.create_certificates(name.parent, name.name)
    return public, secret


def public_key(path: Path | str) -> bytes:
    return _read(Path(path))[0]


def key_pair(path: Path | str) -> tuple[bytes, bytes]:
    public, secret = _read(Path(path))
    if not secret:
        raise SongboxError(f"{path}: holds no secret key; give the .key_secret file")
    return public, secret


def _read(path: Path) -> tuple[bytes, bytes | None]:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ValueError("too large")
        public, secret = zmq.auth.load_certificate(path)
        if any(len(z85.decode(key)) != 32 for key in (public, secret or public)):
            raise ValueError("wrong length")
    except OSError as error:
        raise SongboxError(f"{path}: {error.strerror or error}; `songbox keys` makes key files") from error
    except Exception as error:  # z85 raises several kinds
        raise SongboxError(f"{path}: is not a key file; `songbox keys` makes them") from error
    return public, secret
