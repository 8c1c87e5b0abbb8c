"""One epoch's folder: an Orbax checkpoint, the run's description, and digests of both.

Orbax does not notice a flipped bit, so the digests are checked before it reads anything.
"""

import contextlib
import hashlib
import logging
import os
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax

from lenet_jax.errors import DamageError, InputError
from lenet_jax.output.files import replacing
from lenet_jax.runs.description import ARRAYS, DIGESTS, FILE_NAME, Description, read_description


def save_checkpoint(folder: Path, description: Description, arrays: dict[str, Any]) -> None:
    """Write a tree of NumPy arrays to a folder, which appears whole or not at all."""
    try:
        with replacing(folder) as partial:
            partial.mkdir()
            (partial / FILE_NAME).write_text(description.to_json(), encoding="utf-8")
            _check_room(partial, arrays)
            if jax.process_count() == 1:
                _save_arrays(partial / ARRAYS, arrays)
            else:
                import joblib

                # In a cluster Orbax waits for every host to save, so a process outside it does.
                joblib.Parallel(2)([joblib.delayed(_save_arrays)(partial / ARRAYS, arrays, "cpu")])
            (partial / DIGESTS).write_bytes(_digests(partial))
    except Exception as error:  # Orbax and TensorStore report a failed write as a ValueError
        reason = getattr(error, "strerror", None) or str(error).partition("\n")[0][:200]
        raise InputError(f"cannot save {folder}: {reason}; earlier checkpoints stand") from error


def verify_checkpoint(folder: Path) -> Description:
    """The checkpoint's description, once every file is known to be as it was written."""
    listed = (folder / DIGESTS).read_bytes() if (folder / DIGESTS).is_file() else b""
    if changed := set(listed.splitlines(True)) ^ set(_digests(folder).splitlines(True)):
        _, _, name = max(changed, key=len).decode(errors="replace").strip().partition("  ")
        name = name if listed and name else DIGESTS
        raise DamageError(f"checkpoint {folder} is damaged: {name} is altered or missing")
    try:
        return read_description(folder)
    except DamageError as error:
        raise InputError(
            f"{folder} is intact, but another version of lenet-jax wrote it ({error.__cause__})"
        ) from None


def load_checkpoint(folder: Path) -> tuple[Description, dict[str, Any]]:
    """A verified checkpoint's description and NumPy arrays, which suit any device layout."""
    description = verify_checkpoint(folder)
    try:
        with _orbax() as orbax:
            return description, orbax.load(folder.resolve() / ARRAYS)
    except Exception as error:  # the cause is hidden behind a misleading NoEntryError
        raise InputError(f"cannot load {folder}: {error.__cause__ or error}") from error


def _check_room(folder: Path, arrays: dict[str, Any]) -> None:
    """Meet a full disk here, as one plain error, and not in each of Orbax's writing threads."""
    leaves = jax.tree.leaves(arrays)
    with tempfile.TemporaryDirectory(dir=folder) as trial:
        Path(trial, "bytes").write_bytes(os.urandom(sum(leaf.nbytes + 24_000 for leaf in leaves)))
        # Disks and quotas limit the number of files too. Orbax nests a folder for each axis.
        for number in range(8 + sum(3 + leaf.ndim for leaf in leaves)):
            Path(trial, str(number)).touch()


def _save_arrays(folder: Path, arrays: dict[str, Any], platform: str = "") -> None:
    if platform:
        jax.config.update("jax_platforms", platform)
    with _orbax() as orbax:
        orbax.save(folder, arrays)
    # Only its presence matters, and its text would tell others the path that the run was saved at.
    for marker in folder.glob("commit_success.txt"):
        marker.write_bytes(b"")


def _digests(folder: Path) -> bytes:
    """What `sha256sum` would print, leaving out what file managers add."""
    strays = (".", "Thumbs.db", "desktop.ini")
    files = [p for p in (folder / ARRAYS).rglob("*") if not p.name.startswith(strays)]
    return "".join(
        f"{hashlib.sha256(path.read_bytes()).hexdigest()}  {path.relative_to(folder).as_posix()}\n"
        for path in sorted(filter(Path.is_file, [folder / FILE_NAME, *files]))
    ).encode(errors="surrogateescape")


@contextlib.contextmanager
def _orbax() -> Iterator[Any]:
    from orbax.checkpoint import v1

    context: Any = v1.Context()
    context.array.saving.use_ocdbt = False  # with it, brackets in a path lose the checkpoint
    # Each host holds all the arrays, so none waits for the others.
    context.multiprocessing.primary_host = jax.process_index()
    context.multiprocessing.active_processes = {jax.process_index()}
    with _quietly(), context:
        yield v1


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """Without OCDBT, Orbax warns each time that there are no such files. Its search for the others
    also leaves a generator unfinished, of which both `asyncio` and Python would complain."""

    def matters(record: logging.LogRecord) -> bool:
        return record.name != "absl" and "async_generator_athrow" not in record.getMessage()

    warnings.filterwarnings("ignore", ".*'gather_batches' was never awaited", RuntimeWarning)
    with contextlib.ExitStack() as stack:
        for logger in map(logging.getLogger, ("absl", "asyncio")):
            logger.addFilter(matters)
            stack.callback(logger.removeFilter, matters)
        yield
