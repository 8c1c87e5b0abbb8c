"""Getting a run ready to train: a new one, a fine-tuning, or one that was interrupted."""

import contextlib
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import jax

from lenet_jax.architecture import summarize
from lenet_jax.data.sources import Splits, absolute
from lenet_jax.errors import DamageError, InputError
from lenet_jax.overrides import override
from lenet_jax.recipes import Recipe, flag
from lenet_jax.runs.checkpoints import load_checkpoint, verify_checkpoint
from lenet_jax.runs.description import Description, read_description, with_latest_places
from lenet_jax.runs.folder import Run, new_folder
from lenet_jax.runs.trained import Trained, load_run
from lenet_jax.training.step import State, init_state, warmup_steps
from lenet_jax.training.stored import from_arrays, warm_started


class Member(NamedTuple):
    """A run that is ready to train on from the end of `epoch`."""

    run: Run | None
    """None on the hosts that leave the writing to the first."""
    description: Description
    state: State
    epoch: int = 0

    def locked(self) -> contextlib.AbstractContextManager[None]:
        """Keep other trainers out of the run's folder."""
        return self.run.locked() if self.run else contextlib.nullcontext()


class Resumption(NamedTuple):
    """Where an interrupted run can go on from."""

    description: Description
    epoch: int
    damage: list[str]
    """What was passed over, and why."""


def new_member(
    recipe: Recipe, splits: Splits, parent_folder: Path, name: str, parent: Trained | None = None
) -> Member:
    """Start a run in a folder of its own, from fresh weights or from `parent`'s."""
    description = Description(
        replace(recipe, data=absolute(recipe.data), test_data=absolute(recipe.test_data)),
        splits.train.classes,
        splits.preparation,
        len(splits.train),
        splits.digests,
        splits.test_is_held_out,
        jax.default_backend(),
        jax.device_count(),
        str(parent.path.resolve()) if parent else "",
    )
    state, run = _first_state(description, parent), None
    if jax.process_index() == 0:
        run = Run(new_folder(parent_folder, name))
        run.describe(description)
    return Member(run, description, state)


def check_warmup(recipe: Recipe, examples: int) -> None:
    """Refuse a warm-up that was asked for, but would be cut short."""
    steps = recipe.total_steps(examples)
    if recipe.warmup_steps > warmup_steps(recipe, steps):
        raise InputError(f"--warmup-steps may be at most a quarter of the run's {steps} steps")


def find_resumption(run: Run, changes: dict[str, Any]) -> Resumption:
    """The newest sound checkpoint, and the run's settings with the few `changes` allowed.

    This starts no backend, so that the caller can first set the recorded number of devices.
    """
    run.check_format()
    damage, found = [], None
    for epoch in reversed(run.saved_epochs()):
        try:
            found = verify_checkpoint(run.checkpoint(epoch)), epoch
            break
        except DamageError as error:
            damage.append(str(error))
    if damage and not found:
        raise InputError(f"{damage[0]}, and no earlier checkpoint is sound")
    description, epoch = found or (read_description(run.path), 0)
    recipe = with_latest_places(description, run.path).recipe
    with contextlib.suppress(InputError):  # only the run's own copy knows of a later extension
        latest = read_description(run.path).recipe
        if recipe.schedule == "constant":
            recipe = replace(recipe, epochs=max(latest.epochs, epoch))
    return Resumption(
        replace(description, recipe=_continued(recipe, changes, epoch)), epoch, damage
    )


def resumed_member(run: Run, resumption: Resumption, splits: Splits) -> Member:
    """Load the run's state and drop whatever it logged later. The caller holds its lock."""
    description, epoch, _ = resumption
    if splits.digests != description.digests:
        raise InputError(
            f"the data has changed since {run.path} began, so it cannot be resumed; "
            "--init-from starts a new run from its weights"
        )
    if epoch:
        state = from_arrays(_first_state(description), load_checkpoint(run.checkpoint(epoch))[1])
    elif parent := description.init_from:
        if not Path(parent).is_dir():
            raise InputError(f"{run.path} has saved nothing yet, and its start, {parent}, is gone")
        state = _first_state(description, load_run(parent))
    else:
        state = _first_state(description)
    if jax.process_index() != 0:
        return Member(None, description, state, epoch)
    run.rewind(epoch, int(state.step))
    run.describe(description)
    return Member(run, description, state, epoch)


def _continued(recipe: Recipe, changes: dict[str, Any], epoch: int) -> Recipe:
    # The data may have moved; its digests will tell whether it is the same.
    places = {name: absolute(changes[name]) for name in changes.keys() & {"data", "test_data"}}
    free = places | {n: changes[n] for n in changes.keys() & {"epochs", "log_every", "save_every"}}
    for name in changes.keys() - free.keys():
        if override(recipe, **{name: changes[name]}) != recipe:
            raise InputError(
                f"--resume keeps a run's own settings, so {flag(name)} cannot change; "
                "--init-from starts a new run from its weights"
            )
    epochs = changes.get("epochs", recipe.epochs)
    if epochs != recipe.epochs and recipe.schedule != "constant":
        raise InputError(
            f"this run's {recipe.schedule} schedule lowers the learning rate to zero at epoch "
            f"{recipe.epochs}, so another --epochs would have changed every step so far; "
            "--init-from starts a new run from its weights"
        )
    if epochs < epoch:
        raise InputError(f"--epochs {epochs} is fewer than the {epoch} that the run has finished")
    return replace(recipe, **free)


def _first_state(description: Description, parent: Trained | None = None) -> State:
    recipe = description.recipe
    steps = recipe.total_steps(description.examples)
    state = jax.device_get(init_state(recipe, len(description.classes), steps))
    if parent is None:
        return state
    ours, theirs = (
        [(row.shape, row.parameters) for row in summarize(r.network, 1)]
        for r in (recipe, parent.recipe)
    )
    if ours != theirs:
        raise InputError(f"the weights in {parent.path} belong to a network of another shape")
    return warm_started(state, description.classes, parent)
