"""Writing files so that a crash or a full disk leaves the old contents or the new, never a mix."""

import os
import secrets
from pathlib import Path


def write_atomically(path: Path, contents: bytes) -> None:
    """Create or replace a file in one step."""
    partial = path.with_name(f".partial-{secrets.token_hex(4)}")
    try:
        partial.write_bytes(contents)
        flush(partial)
        partial.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        partial.unlink(missing_ok=True)


def flush(path: Path) -> None:
    """Wait until a file is on the disk."""
    with path.open("rb+") as file:
        os.fsync(file.fileno())
