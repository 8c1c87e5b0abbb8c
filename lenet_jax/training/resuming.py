"""Taking up a run that was interrupted, or extending one that has finished."""

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import jax

from lenet_jax.data import format_1
from lenet_jax.data.fingerprints import Seen
from lenet_jax.data.sources import Inheritance, load_splits
from lenet_jax.data.splits import Splits
from lenet_jax.errors import DamageError, InputError, argument
from lenet_jax.output.terminal import Progress
from lenet_jax.overrides import override
from lenet_jax.recipes import Recipe
from lenet_jax.redesigning import LAYER_SETTINGS, NETWORK_SETTINGS
from lenet_jax.runs.checkpoints import load_checkpoint, verify_checkpoint
from lenet_jax.runs.description import (
    IMPORTED,
    PLACES,
    Description,
    latest_description,
    read_description,
    with_places_of,
)
from lenet_jax.runs.examples import recalled, seen_in
from lenet_jax.runs.folder import Run, find_runs, located
from lenet_jax.runs.trained import Trained, load_run
from lenet_jax.training.job import Job
from lenet_jax.training.request import Request
from lenet_jax.training.starting import first_state, new_splits
from lenet_jax.training.stored import from_arrays

_FREE = ("epochs", "patience", "log_every", "save_every")
_NEW_RUN = f"{argument('init_from')} starts a new run from its weights"


class Resumption(NamedTuple):
    """Where a run can go on from."""

    description: Description
    epoch: int
    damage: list[str]
    """What was passed over, and why."""


def run_to_resume(resume: Any, ckpt_dir: Path) -> Run:
    """The newest run in `ckpt_dir` if `resume` is True, or else that of its path or name."""
    path = ckpt_dir if resume is True else Path(resume)
    is_inside = not located(path).exists() and located(ckpt_dir / path).exists()
    return find_runs(ckpt_dir / path if is_inside else path)[-1]


def find_resumption(run: Run, request: Request) -> Resumption:
    """The newest sound checkpoint, and the run's settings with the few changes that are allowed.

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
    _check_request(run, description, request, epoch)
    latest = latest_description(run.path, description)
    recipe = replace(with_places_of(description, latest).recipe, patience=latest.recipe.patience)
    if recipe.schedule == "constant":
        recipe = replace(recipe, epochs=max(latest.recipe.epochs, epoch))
    can_extend = recipe.schedule == "constant" or "optimizer" in description.supplied
    recipe = _continued(recipe, request.changes, epoch, can_extend)
    if recipe.patience and (
        "validation" not in description.digests or description.begun_in_format == 1
    ):
        raise InputError(
            f"{argument('patience')} needs a best epoch, which {run.path} does not keep"
        )
    name = request.name or latest.name
    return Resumption(replace(description, recipe=recipe, name=name), epoch, damage)


def resumed_job(run: Run, resumption: Resumption, request: Request, progress: Progress) -> Job:
    """Load the run's data and state, and drop what it logged later. The caller holds its lock."""
    description, epoch, _ = resumption
    arrays, parent = load_checkpoint(run.checkpoint(epoch))[1] if epoch else {}, None
    if not epoch and description.init_from:
        if not Path(description.init_from).is_dir():
            raise InputError(
                f"{run.path} has saved nothing yet, and its start, {description.init_from}, is gone"
            )
        parent = load_run(description.init_from, request.model)
    splits = _same_splits(description, request, arrays, parent, progress)
    if splits is None:
        raise InputError(
            f"the data has changed since {run.path} began, so it cannot be resumed; {_NEW_RUN}"
        )
    state = first_state(description.recipe, splits, request, parent)
    state = from_arrays(state, arrays, run.path) if epoch else state
    if jax.process_index() != 0:
        return Job(None, description, splits, state, epoch)
    run.rewind(epoch, int(state.step))
    run.describe(description)
    return Job(run, description, splits, state, epoch, run.metrics())


def _same_splits(
    run: Description,
    request: Request,
    arrays: dict[str, Any],
    parent: Trained | None,
    progress: Progress,
) -> Splits | None:
    """The sets that the run began with, or None if they are no longer to be had."""
    if run.begun_in_format == 1:
        splits = request.splits or format_1.load_splits(run.recipe, run.preparation, progress)
        digests = {
            "train": format_1.digest(splits.train),
            "test": splits.test and format_1.digest(splits.test),
        }
        if run.init_from:
            splits = replace(splits, inherited=(recalled(run, seen_in(arrays)) or Seen()).training)
        return splits if digests == run.digests else None
    if request.splits or not (arrays and run.init_from):
        splits = new_splits(run.recipe, request, parent, progress)
    else:
        inheritance = Inheritance(
            run.preparation, arrays["seen"].get("inherited", Seen().inherited)
        )
        splits = load_splits(run.recipe, progress, inheritance, request.in_memory)
    return splits if splits.digests == run.digests else None


def _check_request(run: Run, description: Description, request: Request, epoch: int) -> None:
    if request.recipe and request.recipe.name != (own := description.recipe.name):
        raise InputError(f"{run.path} follows the recipe {own}, not {request.recipe.name}")
    if IMPORTED in description.supplied:
        raise InputError(f"{run.path} was imported, so there is no training to resume; {_NEW_RUN}")
    # Given variables matter only until there is a checkpoint.
    for part in ("model", "optimizer", "loss", *["variables"] * (not epoch)):
        if part in description.supplied and getattr(request, part) is None:
            raise InputError(
                f"{run.path} was trained with your own {part}, which a run does not hold: "
                f"give it again with {argument(part)}"
            )
        if part not in description.supplied and getattr(request, part) is not None:
            raise InputError(f"{run.path} began without {argument(part)}; {_NEW_RUN}")


def _continued(recipe: Recipe, changes: dict[str, Any], epoch: int, can_extend: bool) -> Recipe:
    # The data may have moved; its digests will tell whether it is the same.
    free = {n: changes[n] for n in changes.keys() & {*PLACES, *_FREE}}
    layers = {n: changes[n] for n in changes if n in (*NETWORK_SETTINGS, *LAYER_SETTINGS)}
    for name in changes.keys() - free.keys():
        if override(recipe, **layers if name in layers else {name: changes[name]}) != recipe:
            raise InputError(
                f"{argument('resume')} keeps a run's own settings, so {argument(name)} cannot "
                f"change; {_NEW_RUN}"
            )
    continued = replace(recipe, **free)
    if continued.epochs != recipe.epochs and not can_extend:
        raise InputError(
            f"this run's {recipe.schedule} schedule lowers the learning rate to zero at epoch "
            f"{recipe.epochs}, so another {argument('epochs')} would have changed every step so "
            f"far; {_NEW_RUN}"
        )
    if continued.epochs < epoch:
        raise InputError(
            f"{argument('epochs', continued.epochs)} is fewer than the {epoch} that the run has "
            "finished"
        )
    return continued
