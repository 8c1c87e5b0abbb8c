"""A run's curves and settings as TensorBoard reads them."""

import importlib
import importlib.util

import numpy as np

from lenet_jax.errors import InputError
from lenet_jax.output.files import remove
from lenet_jax.runs.comparing import all_settings
from lenet_jax.runs.description import Description
from lenet_jax.runs.folder import Metrics, Run

FOLDER = "tensorboard"

_TAGS = {"": "training", "val": "validation", "test": "test"}
_POINTS_EACH_EPOCH = 20


def check_installed() -> None:
    """Refuse, before there is a run, to go on without the extra."""
    if importlib.util.find_spec("tensorboardX") is None:
        raise InputError("this needs the tensorboard extra: pip install -e '.[tensorboard]'")


class Board:
    """Begins with all that the run has logged so far, so that a resumed run repeats no step."""

    def __init__(self, run: Run, description: Description, epochs_done: int) -> None:
        library = importlib.import_module("tensorboardX")
        remove(run.path / FOLDER)
        # A TensorBoard that is already running forgets the steps from `purge_step` on.
        self._writer = library.SummaryWriter(str(run.path.resolve() / FOLDER), purge_step=0)
        settings = {"name": description.name} | all_settings(description)
        tags = [f"{figure}/{name}" for figure in ("loss", "acc") for name in _TAGS.values()]
        for summary in library.summary.hparams(settings, dict.fromkeys(tags)):
            self._writer.file_writer.add_summary(summary)
        self._steps = 0
        for losses in np.array_split(run.step_losses(), epochs_done) if epochs_done else ():
            self.add_losses(losses)
        for row in run.metrics():
            self.add_row(row)
        self._writer.flush()

    def add_losses(self, losses: np.ndarray) -> None:
        """An epoch's steps, as the means of a few stretches of them."""
        for stretch in np.array_split(losses, min(len(losses), _POINTS_EACH_EPOCH)):
            self._steps += len(stretch)
            self._writer.add_scalar("steps/loss", float(stretch.mean()), self._steps)
        self._writer.flush()

    def add_row(self, row: Metrics) -> None:
        """A logged epoch."""
        for name in row.keys() - {"epoch"}:
            prefix = name.partition("_")[0] if name.startswith(("val_", "test_")) else ""
            tag = f"{name.removeprefix(f'{prefix}_')}/{_TAGS[prefix]}"
            self._writer.add_scalar(tag, row[name], int(row["epoch"]))
        self._writer.flush()

    def close(self) -> None:
        """Write what is left."""
        self._writer.close()
