"""Training a grid of settings, and ranking it on a validation split."""

import contextlib
import itertools
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from lenet_jax import devices
from lenet_jax.data.splits import Splits
from lenet_jax.errors import InputError, argument
from lenet_jax.kernels import tuning
from lenet_jax.modules.network import network_of
from lenet_jax.output.files import write_atomically
from lenet_jax.output.terminal import Progress
from lenet_jax.overrides import override
from lenet_jax.recipes import SOURCES, Recipe
from lenet_jax.runs.folder import SWEEP_MARKER, Run
from lenet_jax.training.request import Request
from lenet_jax.training.signals import Stop
from lenet_jax.training.stacking import run_together
from lenet_jax.training.starting import check_warmup, fitted_to, new_job
from lenet_jax.training.state import compiled_part

MAX_MEMBERS = 2000
VALIDATION_SHARE = 0.1
DATA_SETTINGS = (*SOURCES, "validation", "label_column", "size", "grey")
"""A sweep compares runs on the same data, so these take one value."""

Variants = dict[Recipe, dict[str, Any]]
"""Each run's recipe, and the values that the grid gave it."""


class Outcome(NamedTuple):
    """One combination of settings, over its seeds. Accuracies leave out runs that diverged."""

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
        changes = dict(zip(grid, values, strict=True))
        last_only = {"save_every": changes.get("epochs", base.epochs)}
        recipe = override(base, **last_only | changes)
        if not (recipe.validation or recipe.validation_data):
            raise InputError(
                f"a sweep is ranked on a validation set: {argument('validation')} cannot be 0"
            )
        variants[recipe] = changes
    return variants


def sweep(
    variants: Variants, splits: Splits, folder: Path, progress: Progress, stop: Stop
) -> list[Outcome]:
    """Train each of `grid_of`'s recipes as a run in `folder`; give the best settings first."""
    if not splits.validation:
        raise InputError("a sweep is ranked on a validation set, and this data leaves none")
    for recipe, changes in variants.items():
        check_warmup(recipe, Request(changes=changes), len(splits.train))
    varied = _varied(variants)
    write_atomically(folder / SWEEP_MARKER, json.dumps(list(varied.values())).encode())
    runs: dict[Recipe, Run] = {}
    for group in groups(list(variants), splits):
        jobs = [
            new_job(recipe, splits, Request(), folder / _name(varied[recipe])) for recipe in group
        ]
        with contextlib.ExitStack() as locks:
            for job in jobs:
                locks.enter_context(job.locked())
            for share in run_together(jobs, stop):
                progress(
                    "Training", int(100 * (len(runs) + len(jobs) * share)), 100 * len(variants)
                )
        runs |= {recipe: job.run for recipe, job in zip(group, jobs, strict=True) if job.run}
    return _ranked(varied, runs)


def groups(recipes: list[Recipe], splits: Splits) -> Iterator[list[Recipe]]:
    """The recipes in sets that share a compilation and can train together."""
    alike: dict[Recipe, list[Recipe]] = {}
    for recipe in recipes:
        alike.setdefault(compiled_part(recipe), []).append(recipe)
    for shared, members in alike.items():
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
    return ",".join(f"{name}={value}" for name, value in settings.items()) or "run"


def _ranked(varied: Variants, runs: dict[Recipe, Run]) -> list[Outcome]:
    outcomes: dict[Recipe, Outcome] = {}
    for recipe, values in varied.items():
        settings = {name: value for name, value in values.items() if name != "seed"}
        outcome = outcomes.setdefault(replace(recipe, seed=0), Outcome(settings, [], [], []))
        outcome.runs.append(runs[recipe])
        for row in runs[recipe].metrics():
            if row["epoch"] == recipe.epochs:
                outcome.validation.append(row["val_acc"])
                outcome.test.extend([row["test_acc"]] if "test_acc" in row else [])
    # A run that diverged counts as zero, so a setting that only sometimes works does not win.
    return sorted(outcomes.values(), key=lambda o: -sum(o.validation) / len(o.runs))
