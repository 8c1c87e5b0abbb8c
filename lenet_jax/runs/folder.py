"""Making, finding and locking run folders, and the logs in them."""

import contextlib
import itertools
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import filelock
import numpy as np

from lenet_jax.errors import DamageError, InputError, argument
from lenet_jax.output.files import PARTIAL, remove, write_atomically
from lenet_jax.runs.description import (
    ARRAYS,
    DIGESTS,
    FILE_NAME,
    Description,
    read_description,
)

type Metrics = dict[str, float]

SWEEP_MARKER = "sweep.json"

_DATE = "%Y%m%d-%H%M%S"
_EPOCH = re.compile(r"epoch-(\d+)")


@dataclass(frozen=True)
class Run:
    """One training run's folder."""

    path: Path

    def describe(self, description: Description) -> None:
        """Write `run.json`."""
        write_atomically(self.path / FILE_NAME, description.to_json().encode())

    def check_format(self) -> None:
        """Refuse a run from a later release. Other faults in `run.json` are passed over, since
        each checkpoint has its own copy."""
        with contextlib.suppress(DamageError):
            read_description(self.path)

    def checkpoint(self, epoch: int) -> Path:
        """Where an epoch's checkpoint belongs."""
        return self.path / f"epoch-{epoch:04d}"

    def saved_epochs(self) -> list[int]:
        """The epochs that have a checkpoint folder, rising."""
        matches = (_EPOCH.fullmatch(child.name) for child in self.path.iterdir())
        return sorted(int(match[1]) for match in matches if match)

    def metrics(self) -> list[Metrics]:
        """The logged rows, without any that a crash cut short."""
        rows = []
        for line in self._read("metrics.jsonl").splitlines():
            with contextlib.suppress(ValueError, AttributeError, KeyError, TypeError):
                row = {name: value + 0 for name, value in json.loads(line).items()}
                if row.keys() >= {"epoch", "loss"}:
                    rows.append(row)
        return rows

    def best_epoch(self) -> int | None:
        """The first with the highest validation accuracy, if the run keeps that."""
        saved = self.saved_epochs()
        best = best_of([row for row in self.metrics() if row["epoch"] in saved])
        with contextlib.suppress(InputError):
            if best and read_description(self.checkpoint(best)).begun_in_format == 1:
                return None
        return best

    def step_losses(self) -> np.ndarray:
        """The training loss at every step."""
        stored = self._read("losses.f32")
        return np.frombuffer(stored, "<f4", len(stored) // 4)

    def log_metrics(self, row: Metrics) -> None:
        """Add a row to `metrics.jsonl`."""
        self._append("metrics.jsonl", _json_line(row))

    def log_losses(self, losses: np.ndarray) -> None:
        """Add steps to `losses.f32`."""
        self._append("losses.f32", losses.astype("<f4").tobytes())

    def rewind(self, epoch: int, steps: int) -> None:
        """Forget what was logged after `epoch`, and set aside any later, unusable checkpoints."""
        rows = [row for row in self.metrics() if row["epoch"] <= epoch]
        write_atomically(self.path / "metrics.jsonl", b"".join(map(_json_line, rows)))
        losses = self.step_losses()[:steps]
        losses = np.pad(losses, (0, steps - len(losses)), constant_values=np.nan)
        write_atomically(self.path / "losses.f32", losses.tobytes())
        for later in (self.checkpoint(saved) for saved in self.saved_epochs() if saved > epoch):
            later.replace(new_folder(self.path, f"damaged-{later.name}") / later.name)
        for partial in self.path.glob(f"{PARTIAL}*"):
            remove(partial)

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other trainers out. The system releases the lock if this process dies."""
        lock = filelock.FileLock(self.path / ".lock")
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            raise InputError(f"another process is training {self.path}") from None
        try:
            yield
        finally:
            lock.release()

    def _read(self, name: str) -> bytes:
        return (self.path / name).read_bytes() if (self.path / name).is_file() else b""

    def _append(self, name: str, contents: bytes) -> None:
        try:
            with (self.path / name).open("ab") as file:
                file.write(contents)
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(self.path / name)) from None


def best_of(rows: list[Metrics]) -> int | None:
    """The first epoch with the highest validation accuracy. The test set never chooses."""
    rows = [row for row in rows if "val_acc" in row]
    return int(max(rows, key=lambda row: row["val_acc"])["epoch"]) if rows else None


def new_folder(parent: Path, name: str) -> Path:
    """A folder that did not exist before, even if another process asks for the same name."""
    parent.mkdir(parents=True, exist_ok=True)
    for attempt in itertools.count(1):
        folder = parent / (name if attempt == 1 else f"{name}-{attempt}")
        with contextlib.suppress(FileExistsError):
            folder.mkdir()
            return folder
    raise AssertionError


def dated(name: str) -> str:
    """A folder name that sorts by time."""
    plain = re.sub(r"[^\w.=-]+", "-", name)[:50].strip("-.")
    return f"{datetime.now().strftime(_DATE)}-{plain or 'run'}"


def find_runs(path: Path) -> list[Run]:
    """The run at `path`, or else the runs directly in it, oldest first.

    A run's name stands for its folder: `ckpt/wide` is the newest run in `ckpt` that is called wide.
    """
    path = located(path)
    if not path.is_dir():
        raise InputError(f"{path} is not a folder" if path.exists() else f"{path} does not exist")
    if _is_checkpoint(path):
        raise InputError(f"{path} is one epoch's checkpoint: name the run's folder")
    if _is_run(path):
        return [Run(path)]
    runs = [Run(child) for child in path.iterdir() if _is_run(child) and not _is_checkpoint(child)]
    if not runs and (sweeps := sorted(path.glob(f"*/{SWEEP_MARKER}"))):
        raise InputError(f"{path} holds only sweeps: name one, such as {sweeps[-1].parent}")
    if not runs:
        raise InputError(f"{path} holds no runs; `lenet-jax train` makes one")
    # A copy was created when its original was, but the original has the name that it was given.
    return sorted(runs, key=lambda r: (_created(r), _is_dated(r.path), -len(r.path.name), r.path))


def located(path: Path) -> Path:
    """`path`, or if there is no such folder, the newest run or sweep beside it of that name."""
    if path.exists() or not path.parent.is_dir():
        return path
    named = []
    for folder in filter(Path.is_dir, path.parent.iterdir()):
        runs = folder.glob(f"*/{FILE_NAME}") if (folder / SWEEP_MARKER).is_file() else ()
        with contextlib.suppress(InputError):
            description = read_description(next((file.parent for file in runs), folder))
            named += [(description.created, folder)] * (description.name == path.name)
    return max(named)[1] if named else path


def runs_meant_by(path: Path) -> list[Run]:
    """All the runs of a sweep, the run of a checkpoint, or else the newest run that has one."""
    path = located(path)
    if _is_checkpoint(path):
        return [Run(folder) for folder in [path.resolve().parent] if (folder / FILE_NAME).is_file()]
    runs = find_runs(path)
    return runs if (path / SWEEP_MARKER).is_file() else [Run(find_checkpoint(path).parent)]


def find_checkpoint(path: Path, epoch: int | str | None = None) -> Path:
    """An epoch's folder itself, or else that of a run, or of the newest run that has any.

    `epoch` is a number, "last" or "best"; by default the best if there is one, or else the last.
    """
    if _is_checkpoint(path):
        if epoch is not None:
            raise InputError(f"{path} is one epoch already, so {argument('epoch')} has no effect")
        return path
    for run in reversed(find_runs(path)):
        run.check_format()
        if saved := run.saved_epochs():
            best = run.best_epoch()
            if epoch == "best" and not best:
                raise InputError(f"{run.path} has no best epoch, for want of a validation set")
            number = {None: best or saved[-1], "best": best, "last": saved[-1]}.get(epoch, epoch)  # pyright: ignore
            if str(number) not in map(str, saved):
                listed = ", ".join(map(str, saved[-20:]))
                raise InputError(f"{argument('epoch')} must be best, last or one of {listed}")
            return run.checkpoint(int(str(number)))
    raise InputError(f"{path} holds no checkpoint yet")


def _is_checkpoint(path: Path) -> bool:
    return (path / DIGESTS).is_file() or (path / ARRAYS).is_dir()


def _is_run(path: Path) -> bool:
    return (path / FILE_NAME).is_file() or (path.is_dir() and any(path.glob("epoch-[0-9]*")))


def _is_dated(path: Path) -> bool:
    with contextlib.suppress(ValueError):
        return bool(datetime.strptime("-".join(path.name.split("-")[:2]), _DATE))
    return False


def _created(run: Run) -> str:
    for folder in (run.path, *map(run.checkpoint, run.saved_epochs())):
        with contextlib.suppress(InputError):
            return read_description(folder).created
    # An unreadable run keeps its place, so that an older one is not taken for it unnoticed.
    return datetime.fromtimestamp(run.path.stat().st_mtime, UTC).isoformat()


def _json_line(row: Metrics) -> bytes:
    return json.dumps(row).encode() + b"\n"
