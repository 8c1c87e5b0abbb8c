"""A run in training, and what it writes at the end of an epoch."""

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import jax
import numpy as np
from jax.experimental import multihost_utils

from lenet_jax.data.splits import Splits
from lenet_jax.devices.blocks import Block, blocks_of
from lenet_jax.errors import InputError, argument
from lenet_jax.evaluation import Classifier, score_blocks
from lenet_jax.output.files import remove
from lenet_jax.recipes import Recipe
from lenet_jax.runs.checkpoints import load_checkpoint, save_checkpoint
from lenet_jax.runs.description import Description, read_description
from lenet_jax.runs.folder import Metrics, Run, best_of
from lenet_jax.runs.trained import Trained
from lenet_jax.runs.weights import weights_from_arrays
from lenet_jax.training import board
from lenet_jax.training.board import Board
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
    rows: list[Metrics] = field(default_factory=list)
    """What has been logged."""
    board: Board | None = None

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

    @property
    def best(self) -> int | None:
        """The best epoch so far, if the run keeps that."""
        return best_of(self.rows) if self._keeps_best else None

    @property
    def _keeps_best(self) -> bool:
        return bool(self.splits.validation) and self.description.begun_in_format > 1

    def locked(self) -> contextlib.AbstractContextManager[None]:
        """Keep other trainers out of the run's folder."""
        return self.run.locked() if self.run else contextlib.nullcontext()

    @contextlib.contextmanager
    def charted(self, wanted: bool) -> Iterator[None]:
        """Write for TensorBoard too, if that is `wanted` or the run has done so before."""
        if self.run and (wanted or (self.run.path / board.FOLDER).is_dir()):
            board.check_installed()
            self.board = Board(self.run, self.description, self.epoch)
        with contextlib.closing(self.board) if self.board else contextlib.nullcontext():
            yield

    def is_out_of_patience(self) -> bool:
        """Whether too many epochs have passed since the best."""
        return self.recipe.is_out_of_patience(self.epoch, self.best)

    def is_finished(self) -> bool:
        """Whether the last epoch has come. Only the first host has the figures, and tells all."""
        is_over = self.is_out_of_patience()
        if self.recipe.patience and jax.process_count() > 1:
            is_over = bool(multihost_utils.broadcast_one_to_all(np.int32(is_over)))
        return is_over or self.epoch >= self.recipe.epochs

    def finish_epoch(self, state: State, losses: np.ndarray) -> None:
        """Move on by an epoch and record its steps' losses, unless training has diverged."""
        state = jax.device_get(state)
        arrays = (losses, *jax.tree.leaves(state.params))
        self._check_finite(all(np.isfinite(array).all() for array in arrays), self.epoch + 1)
        self.state, self.epoch = state, self.epoch + 1
        if self.run:
            self.run.log_losses(losses)
        if self.board:
            self.board.add_losses(losses)

    def is_due_for_logging(self) -> bool:
        """With a validation set every epoch is; otherwise 1, 3, 5 and so on, and the last."""
        is_due = (self.epoch - 1) % self.recipe.log_every == 0 or self.epoch == self.recipe.epochs
        is_new = self.epoch > max((row["epoch"] for row in self.rows), default=0)
        return bool(self.run and is_new and (is_due or self._keeps_best))

    def is_due_for_saving(self) -> bool:
        """Every fifth epoch is, and the last, and the best so far."""
        is_last = self.epoch == self.recipe.epochs or self.is_out_of_patience()
        return self.epoch % self.recipe.save_every == 0 or is_last or self.epoch == self.best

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
        if self.board:
            self.board.add_row(row)
        self.rows.append(row)
        return row

    def save(self) -> None:
        """Write this epoch's checkpoint if it has none yet, and drop a best one that it beats."""
        if not (self.run and self.epoch):
            return
        if not (folder := self.run.checkpoint(self.epoch)).exists():
            arrays = to_arrays(self.state, self.epoch, self.splits.seen)
            save_checkpoint(folder, self.description, arrays)
        beaten = best_of(self.rows[:-1]) if self.epoch == self.best else None
        if beaten and beaten % self.recipe.save_every:
            with contextlib.suppress(InputError):
                # A run that was extended keeps what had been its last epoch.
                if read_description(self.run.checkpoint(beaten)).recipe.epochs != beaten:
                    remove(self.run.checkpoint(beaten))

    def trained(self, ckpt_dir: Path) -> Trained:
        """The best network, or else the last. Only the first host knows where it is saved."""
        state, epoch = self.state, (self.run and self.run.best_epoch()) or self.epoch
        folder, variables = self.run.checkpoint(epoch) if self.run else ckpt_dir, state.variables
        if epoch != self.epoch:
            variables = weights_from_arrays(state.network, load_checkpoint(folder)[1], folder)
        parts = state.network, self.splits.seen, state.own_loss
        return Trained(self.description, jax.device_put(variables), epoch, folder, *parts)

    def _check_finite(self, is_finite: bool, epoch: int) -> None:
        if not is_finite:
            saved = self.run.saved_epochs() if self.run else []
            rate = "learning rate" if self.state.own_optimizer else argument("learning_rate")
            raise DivergedError(
                f"training diverged in epoch {epoch}: the loss became NaN or infinite. Try a lower "
                f"{rate}." + (f" The checkpoint of epoch {saved[-1]} is kept." if saved else "")
            )
