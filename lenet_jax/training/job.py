"""A run in training, and what it writes at the end of an epoch."""

import contextlib
import functools
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import jax
import numpy as np

from lenet_jax.data.splits import Splits
from lenet_jax.devices.blocks import Block, blocks_of
from lenet_jax.errors import InputError, argument
from lenet_jax.evaluation import Classifier, score_blocks
from lenet_jax.recipes import Recipe
from lenet_jax.runs.checkpoints import save_checkpoint
from lenet_jax.runs.description import Description
from lenet_jax.runs.folder import Metrics, Run
from lenet_jax.runs.trained import Trained
from lenet_jax.training.state import State
from lenet_jax.training.stored import to_arrays

_PREFIXES = {"training": "", "test": "test_", "validation": "val_"}
_SAMPLE = 256


class DivergedError(InputError):
    """A run's loss or weights stopped being finite. It logs and saves nothing more."""


@dataclass
class Job:
    """A run as it stands at the end of its last finished `epoch`."""

    run: Run | None
    """None on the hosts that leave the writing to the first."""
    description: Description
    splits: Splits
    state: State
    epoch: int = 0
    last_logged: int = 0

    @property
    def recipe(self) -> Recipe:
        """The run's settings."""
        return self.description.recipe

    @functools.cached_property
    def blocks(self) -> dict[str, list[Block]]:
        """Each set, placed on the devices once for all its evaluations."""
        sets = self.splits.sets
        if self.splits.fresh:  # each example is met only once, so a sample of them tells as much
            sets["training"] = self.splits.train.take(slice(_SAMPLE))
        return {
            name: list(blocks_of((dataset.images, dataset.labels), self.state.network.cost))
            for name, dataset in sets.items()
        }

    def locked(self) -> contextlib.AbstractContextManager[None]:
        """Keep other trainers out of the run's folder."""
        return self.run.locked() if self.run else contextlib.nullcontext()

    def finish_epoch(self, state: State, losses: np.ndarray) -> None:
        """Move on by an epoch and record its steps' losses, unless training has diverged."""
        state = jax.device_get(state)
        arrays = (losses, *jax.tree.leaves(state.params))
        self._check_finite(all(np.isfinite(array).all() for array in arrays), self.epoch + 1)
        self.state, self.epoch = state, self.epoch + 1
        if self.run:
            self.run.log_losses(losses)

    def is_due_for_logging(self) -> bool:
        """Epochs 1, 3, 5 and so on are, and the last, unless they have been logged."""
        is_due = (self.epoch - 1) % self.recipe.log_every == 0 or self.epoch == self.recipe.epochs
        return bool(self.run and is_due and self.epoch > self.last_logged)

    def is_due_for_saving(self) -> bool:
        """Every fifth epoch is, and the last."""
        return self.epoch % self.recipe.save_every == 0 or self.epoch == self.recipe.epochs

    def measure(self, names: Iterable[str], between_blocks: Callable[[], None]) -> Metrics:
        """The loss and accuracy on those of the named sets that there are."""
        state, row = self.state, {}
        classifier = Classifier(state.variables, state.network, state.recipe, state.own_loss)
        for name in filter(self.blocks.__contains__, names):
            blocks = (between_blocks() or block for block in self.blocks[name])
            scores, prefix = score_blocks(classifier, blocks), _PREFIXES[name]
            row[f"{prefix}loss"] = scores.mean_loss
            if scores.predicted.shape == scores.label.shape:  # a sequence of any length has none
                row[f"{prefix}acc"] = scores.accuracy
            if any(dataset.is_uneven for dataset in self.splits.sets.values()):
                row[f"{prefix}balanced_acc"] = scores.balanced_accuracy
        return row

    def log(self, between_blocks: Callable[[], None]) -> Metrics:
        """Evaluate every set, and add the row to `metrics.jsonl`."""
        row = {"epoch": self.epoch, **self.measure(_PREFIXES, between_blocks)}
        self._check_finite(bool(np.isfinite(list(row.values())).all()), self.epoch)
        if self.run:
            self.run.log_metrics(row)
        self.last_logged = self.epoch
        return row

    def save(self) -> None:
        """Write this epoch's checkpoint, if it has none yet."""
        if self.run and self.epoch and not (folder := self.run.checkpoint(self.epoch)).exists():
            save_checkpoint(
                folder, self.description, to_arrays(self.state, self.epoch, self.splits.seen)
            )

    def trained(self, ckpt_dir: Path) -> Trained:
        """The network as it now is. Only the first host knows where in `ckpt_dir` it is saved."""
        state, folder = self.state, self.run.checkpoint(self.epoch) if self.run else ckpt_dir
        variables = jax.device_put(state.variables)
        parts = state.network, self.splits.seen, state.own_loss
        return Trained(self.description, variables, self.epoch, folder, *parts)

    def _check_finite(self, is_finite: bool, epoch: int) -> None:
        if not is_finite:
            saved = self.run.saved_epochs() if self.run else []
            rate = "learning rate" if self.state.own_optimizer else argument("learning_rate")
            raise DivergedError(
                f"training diverged in epoch {epoch}: the loss became NaN or infinite. Try a lower "
                f"{rate}." + (f" The checkpoint of epoch {saved[-1]} is kept." if saved else "")
            )
