"""The epochs of a run: train, log, save. Several runs of one shape can go through it together."""

import os
import threading
from collections.abc import Generator, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
from jax.experimental import multihost_utils

from lenet_jax import devices
from lenet_jax.data.sources import Splits, load_splits
from lenet_jax.errors import InputError
from lenet_jax.evaluation import Block, blocks_of, score_blocks
from lenet_jax.recipes import Recipe
from lenet_jax.runs.checkpoints import save_checkpoint
from lenet_jax.runs.folder import Metrics, Run, dated
from lenet_jax.runs.trained import Trained, load_run
from lenet_jax.training.epoch import shuffled_batches, stack, train_epoch, unstack
from lenet_jax.training.launch import Member, new_member
from lenet_jax.training.stored import to_arrays


class Stepped(NamedTuple):
    """Every run has now taken `step` steps."""

    step: int


class Logged(NamedTuple):
    """A row went to a run's `metrics.jsonl`."""

    run: Run
    row: Metrics


class Diverged(NamedTuple):
    """A run's loss or weights stopped being finite. It logs and saves nothing more."""

    run: Run | None
    message: str


class StoppedError(Exception):
    """Training was asked to stop, and has saved its last finished epoch."""


def train(recipe: Recipe, ckpt_dir: str | os.PathLike[str] = "ckpt") -> Trained:
    """Train a recipe in a new folder under `ckpt_dir`, silently, and give the result."""
    splits = load_splits(recipe)
    member = new_member(recipe, splits, Path(ckpt_dir), dated(recipe.name))
    with member.locked():
        for event in run_epochs([member], splits):
            if isinstance(event, Diverged):
                raise InputError(event.message)
    return load_run(member.run.path if member.run else ckpt_dir)


def run_epochs(
    members: Sequence[Member], splits: Splits, stop: threading.Event | None = None
) -> Iterator[Stepped | Logged | Diverged]:
    """Train to the last epoch, yielding what happens. Members may differ in seed, rate and decay.

    Once `stop` is set, the last finished epoch is saved and `StoppedError` is raised.
    """
    recipe, first = members[0].description.recipe, members[0].epoch
    mesh, stop = devices.mesh(), stop or threading.Event()
    data = devices.place((splits.train.images, splits.train.labels), mesh)
    sets = {"": splits.train, "test_": splits.test, "val_": splits.validation}
    blocks = {prefix: list(blocks_of(dataset)) for prefix, dataset in sets.items() if dataset}
    stacked, step = stack([member.state for member in members], mesh), int(members[0].state.step)
    seeds = [member.description.recipe.seed for member in members]
    alive = dict(enumerate(members))  # each as it stood at the end of its last finished epoch
    try:
        # A run that was stopped while it evaluated an epoch still owes that row.
        if members[0].run and first not in [row["epoch"] for row in members[0].run.metrics()]:
            yield from _log(members[0], blocks, stop)
        for epoch in range(first + 1, recipe.epochs + 1):
            batches = shuffled_batches(seeds, epoch, len(splits.train), recipe.batch_size)
            chunks = []
            for chunk in train_epoch(stacked, data, batches, mesh):
                stacked, losses = chunk
                chunks.append(losses)
                yield Stepped(step := step + losses.shape[1])
                if _any_host(stop):
                    raise StoppedError
            losses, states = np.concatenate(chunks, 1), unstack(stacked)
            for i, member in list(alive.items()):
                if not np.isfinite(np.append(losses[i], states[i].weights)).all():
                    yield _diverged(alive.pop(i), epoch)
                    continue
                alive[i] = member._replace(state=states[i], epoch=epoch)
                if member.run:
                    member.run.log_losses(losses[i])
            for i, member in list(alive.items()):
                if not (yield from _log(member, blocks, stop)):
                    yield _diverged(alive.pop(i), epoch)
                elif epoch % recipe.save_every == 0 or epoch == recipe.epochs:
                    _save(member)
            if not alive:
                return
    except StoppedError:
        for member in alive.values():
            _save(member)
        raise


def _log(
    member: Member, blocks: dict[str, list[Block]], stop: threading.Event
) -> Generator[Logged, None, bool]:
    """Evaluate and log the epoch if that is due; give False if its results are not finite."""
    run, description, state, epoch = member
    due = (epoch - 1) % description.recipe.log_every == 0 or epoch == description.recipe.epochs
    if not (run and epoch and due):
        return True
    row: Metrics = {"epoch": epoch}
    for prefix, dataset in blocks.items():
        scores = score_blocks(state.model, state.recipe, state.variables, _until(stop, dataset))
        row |= {f"{prefix}loss": scores.mean_loss, f"{prefix}acc": scores.accuracy}
    if not np.isfinite(list(row.values())).all():
        return False
    run.log_metrics(row)
    yield Logged(run, row)
    return True


def _save(member: Member) -> None:
    run, description, state, epoch = member
    if run and epoch and epoch not in run.saved_epochs():
        save_checkpoint(run.checkpoint(epoch), description, to_arrays(state, epoch))


def _diverged(member: Member, epoch: int) -> Diverged:
    saved = member.run.saved_epochs() if member.run else []
    kept = f" The checkpoint of epoch {saved[-1]} is kept." if saved else ""
    message = f"training diverged in epoch {epoch}: the loss became NaN or infinite."
    return Diverged(member.run, f"{message} Try a lower --learning-rate.{kept}")


def _until(stop: threading.Event, blocks: Iterable[Block]) -> Iterator[Block]:
    for block in blocks:
        # With several hosts, all must leave at the same point, which is after a chunk of steps.
        if stop.is_set() and jax.process_count() == 1:
            raise StoppedError
        yield block


def _any_host(stop: threading.Event) -> bool:
    if jax.process_count() == 1:
        return stop.is_set()
    return bool(multihost_utils.process_allgather(np.array(stop.is_set())).any())
