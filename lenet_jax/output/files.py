"""Writing files so that a crash or a full disk leaves the old contents or the new, never a mix."""

import contextlib
import os
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path

PARTIAL = ".partial-"
"""How the names of unfinished files and folders begin."""


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A place at which to make a file or a folder, which then takes the place of `path` whole.

    What was there keeps its permissions, and a link keeps pointing at it.
    """
    target = path.resolve()
    partial, old = (target.with_name(PARTIAL + secrets.token_hex(4)) for _ in range(2))
    try:
        yield partial
        for written in filter(Path.is_file, [partial, *partial.rglob("*")]):
            with written.open("rb+") as file:
                os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, partial)
        if target.is_dir() and partial.is_dir():  # a folder cannot be renamed onto another
            target.rename(old)
        try:
            partial.replace(target)
        except OSError:
            if old.exists():
                old.rename(target)
            raise
        remove(old)
    finally:
        remove(partial)


def write_atomically(path: Path, contents: bytes) -> None:
    """Create or replace a file in one step. A pipe or a device is simply written to."""
    try:
        if path.exists() and not path.is_file():
            path.write_bytes(contents)
            return
        path.resolve().parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as partial:
            partial.touch(0o600 if path.exists() else 0o666)  # never more open than the old one
            partial.write_bytes(contents)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None


def remove(path: Path) -> None:
    """Delete a file or a folder, if there is one."""
    shutil.rmtree(path, ignore_errors=True)
    with contextlib.suppress(OSError):
        path.unlink()
