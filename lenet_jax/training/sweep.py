"""Training a grid of settings, and ranking it on a validation split."""

import contextlib
import itertools
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple

from lenet_jax import devices
from lenet_jax.architecture import summarize
from lenet_jax.data.opening import absolute
from lenet_jax.data.splits import Splits
from lenet_jax.errors import InputError, argument
from lenet_jax.kernels import tuning
from lenet_jax.modules.network import network_of
from lenet_jax.output.files import write_atomically
from lenet_jax.output.terminal import Progress, no_progress
from lenet_jax.overrides import override, plain_value
from lenet_jax.recipes import SOURCES, Recipe
from lenet_jax.runs.comparing import in_words
from lenet_jax.runs.description import FILE_NAME, read_description, structured
from lenet_jax.runs.folder import SWEEP_MARKER, Run, best_of
from lenet_jax.training.job import Job
from lenet_jax.training.request import Request
from lenet_jax.training.resuming import find_resumption, resumed_job
from lenet_jax.training.signals import Stop
from lenet_jax.training.stacking import run_together
from lenet_jax.training.starting import check_warmup, fitted_to, new_job
from lenet_jax.training.state import compiled_part

MAX_MEMBERS = 2000
VALIDATION_SHARE = 0.1
DATA_SETTINGS = (*SOURCES, "validation", "label_column", "size", "grey")
"""A sweep compares runs on the same data, so these take one value."""

type Variants = dict[Recipe, dict[str, Any]]
"""Each run's recipe, and the values that the grid gave it."""


class Outcome(NamedTuple):
    """One combination of settings, over its seeds. Accuracies are those of each
    run's best epoch, and leave out runs that diverged."""

    settings: dict[str, Any]
    runs: list[Run]
    validation: list[float]
    test: list[float]


def grid_of(base: Recipe, grid: Mapping[str, Sequence[Any]]) -> Variants:
    """A recipe for each combination of values."""
    for name in DATA_SETTINGS:
        if len(grid.get(name, ())) > 1:
            raise InputError(
                f"a sweep compares runs on the same data, so {argument(name)} takes one value"
            )
    if math.prod(map(len, grid.values())) > MAX_MEMBERS:
        raise InputError(f"a sweep may have at most {MAX_MEMBERS:,} runs")
    base = replace(base, validation=base.validation or VALIDATION_SHARE)
    variants = {}
    for values in itertools.product(*grid.values()):
        changes = {name: plain_value(name, v) for name, v in zip(grid, values, strict=True)}
        last_only = {"save_every": changes.get("epochs", base.epochs)}
        recipe = override(base, **last_only | changes)
        if not (recipe.validation or recipe.validation_data):
            raise InputError(
                f"a sweep is ranked on a validation set: {argument('validation')} cannot be 0"
            )
        variants[recipe] = changes
    return variants


def write_plan(folder: Path, variants: Variants, name: str, tensorboard: bool) -> None:
    """Record what a sweep is to train, so that it can be finished after an interruption."""
    runs = [
        {
            "settings": values,
            "recipe": asdict(recipe) | {n: absolute(getattr(recipe, n)) for n in SOURCES},
        }
        for recipe, values in _varied(variants).items()
    ]
    plan = {"name": name, "tensorboard": tensorboard, "runs": runs}
    write_atomically(folder / SWEEP_MARKER, json.dumps(plan, indent=1).encode())


def read_plan(folder: Path) -> tuple[Variants, Request]:
    """Each run's recipe with the values that tell it from the others, and what they all share."""
    try:
        plan = json.loads((folder / SWEEP_MARKER).read_bytes())
        variants = {
            structured(run["recipe"], Recipe): {
                n: plain_value(n, v) for n, v in run["settings"].items()
            }
            for run in plan["runs"]
        }
        return variants, Request(name=plan["name"], tensorboard=plan["tensorboard"])
    except Exception:  # the file may hold any JSON at all
        raise InputError(
            f"{folder} holds no plan of a sweep that could be finished; "
            f"`lenet-jax train` with {argument('resume')} continues any one run"
        ) from None


def check_plan(variants: Variants, splits: Splits) -> None:
    """Refuse at the start what would fail at some later run."""
    if not splits.validation:
        raise InputError("a sweep is ranked on a validation set, and this data leaves none")
    for count in {recipe.train_examples for recipe in variants}:
        splits.with_fewer(count, 0)
    for recipe, changes in variants.items():
        check_warmup(recipe, Request(changes=changes), recipe.train_examples or len(splits.train))
        summarize(fitted_to(recipe, splits).network, len(splits.train.classes))


def sweep(folder: Path, splits: Splits, progress: Progress, stop: Stop) -> list[Outcome]:
    """Train what is left of the plan in `folder`, and give the best settings first."""
    variants, request = read_plan(folder)
    runs = {recipe: Run(folder / _name(values)) for recipe, values in variants.items()}
    left = [recipe for recipe, run in runs.items() if not _is_finished(run, recipe)]
    done = len(runs) - len(left)
    if begun := next((r for r, run in runs.items() if (run.path / FILE_NAME).is_file()), None):
        own = splits.with_fewer(begun.train_examples, begun.seed)
        if read_description(runs[begun].path).digests != own.digests:
            raise InputError(f"the data has changed since {folder} began, so it cannot be finished")
    for group in groups(left, splits):
        own = splits.with_fewer(group[0].train_examples, group[0].seed)
        with contextlib.ExitStack() as held:
            by_epoch: dict[int, list[Job]] = {}
            for recipe in group:
                job = _job(recipe, runs[recipe], own, replace(request, splits=splits), held)
                held.enter_context(job.charted(request.tensorboard))
                by_epoch.setdefault(job.epoch, []).append(job)
            for jobs in by_epoch.values():
                for share in run_together(jobs, stop):
                    progress("Training", int(100 * (done + len(jobs) * share)), 100 * len(runs))
                done += len(jobs)
    return _ranked(variants, runs)


def _job(
    recipe: Recipe, run: Run, own: Splits, request: Request, held: contextlib.ExitStack
) -> Job:
    if (run.path / FILE_NAME).is_file():
        held.enter_context(run.locked())
        return resumed_job(run, find_resumption(run, request), request, no_progress)
    with contextlib.suppress(OSError):
        run.path.rmdir()  # the sweep ended between making this and describing it
    job = new_job(recipe, own, request, run.path)
    held.enter_context(job.locked())
    return job


def _is_finished(run: Run, recipe: Recipe) -> bool:
    last = max(run.saved_epochs(), default=0) if run.path.is_dir() else 0
    rows = [row for row in run.metrics() if row["epoch"] <= last]
    is_over = last == recipe.epochs or recipe.is_out_of_patience(last, best_of(rows))
    return bool(rows) and rows[-1]["epoch"] == last and is_over


def groups(recipes: list[Recipe], splits: Splits) -> Iterator[list[Recipe]]:
    """The recipes in sets that share a compilation and can train together."""
    alike: dict[tuple[Recipe, int], list[Recipe]] = {}
    for recipe in recipes:
        subset = recipe.seed if recipe.train_examples else 0
        alike.setdefault((compiled_part(recipe), subset), []).append(recipe)
    for (shared, _), members in alike.items():
        cost = network_of(fitted_to(shared, splits).network, len(splits.train.classes)).cost
        most = tuning.runs_stacked(cost, shared.batch_size, devices.is_cpu(devices.mesh()))
        yield from (members[first : first + most] for first in range(0, len(members), most))


def _varied(variants: Variants) -> Variants:
    """Of each run's values, those that tell it from the others."""
    first = next(iter(variants.values()))
    names = [
        name for name in first if any(other[name] != first[name] for other in variants.values())
    ]
    return {recipe: {name: values[name] for name in names} for recipe, values in variants.items()}


def _name(settings: dict[str, Any]) -> str:
    return ",".join(f"{name}={in_words(value)}" for name, value in settings.items()) or "run"


def _ranked(varied: Variants, runs: dict[Recipe, Run]) -> list[Outcome]:
    outcomes: dict[Recipe, Outcome] = {}
    for recipe, values in varied.items():
        settings = {name: value for name, value in values.items() if name != "seed"}
        outcome = outcomes.setdefault(replace(recipe, seed=0), Outcome(settings, [], [], []))
        outcome.runs.append(runs[recipe])
        best = runs[recipe].best_epoch() if _is_finished(runs[recipe], recipe) else None
        for row in runs[recipe].metrics():
            if row["epoch"] == best:
                outcome.validation.append(row["val_acc"])
                outcome.test.extend([row["test_acc"]] if "test_acc" in row else [])
    # A run that diverged counts as zero, so a setting that only sometimes works does not win.
    return sorted(outcomes.values(), key=lambda o: -sum(o.validation) / len(o.runs))
