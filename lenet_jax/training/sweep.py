"""Training a grid of settings, and ranking it on a validation split."""

import contextlib
import itertools
import json
import math
import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import jax

from lenet_jax.architecture import summarize
from lenet_jax.data.dataset import Progress, no_progress
from lenet_jax.data.sources import load_splits
from lenet_jax.errors import InputError
from lenet_jax.overrides import override
from lenet_jax.recipes import RECIPES, Recipe, flag
from lenet_jax.runs.folder import SWEEP_MARKER, Run
from lenet_jax.storage import write_atomically
from lenet_jax.training.launch import check_warmup, new_member
from lenet_jax.training.loop import Stepped, run_epochs
from lenet_jax.training.step import compiled_part

MAX_MEMBERS = 2000
VALIDATION_SHARE = 0.1

_TOGETHER_PRODUCTS = 3e9
"""Runs are stacked until one step has this many forward multiply-adds, which bounds memory."""


class Outcome(NamedTuple):
    """One combination of settings, over its seeds. Accuracies leave out runs that diverged."""

    settings: dict[str, Any]
    runs: list[Run]
    validation: list[float]
    test: list[float]


def sweep(
    variants: dict[Recipe, dict[str, Any]],
    folder: Path,
    progress: Progress = no_progress,
    stop: threading.Event | None = None,
) -> list[Outcome]:
    """Train each of `grid_of`'s recipes as a run in `folder`; give the best settings first."""
    splits = load_splits(next(iter(variants)), progress)
    for recipe in variants:
        if recipe.warmup_steps != RECIPES.get(recipe.name, recipe).warmup_steps:
            check_warmup(recipe, len(splits.train))
    folder.mkdir(parents=True, exist_ok=True)
    write_atomically(folder / SWEEP_MARKER, json.dumps(list(variants.values())).encode())
    runs: dict[Recipe, Run] = {}
    for group in groups(list(variants)):
        members = [new_member(r, splits, folder, _name(variants[r])) for r in group]
        before, total = len(runs), members[0].state.total_steps
        with contextlib.ExitStack() as locks:
            for recipe, member in zip(group, members, strict=True):
                assert member.run
                runs[recipe] = member.run
                locks.enter_context(member.locked())
            for event in run_epochs(members, splits, stop):
                if isinstance(event, Stepped):
                    done = before + len(group) * event.step / total
                    progress("Training", int(100 * done), 100 * len(variants))
    return _ranked(variants, runs)


def groups(recipes: list[Recipe]) -> Iterator[list[Recipe]]:
    """The recipes in sets that train together. One already fills a CPU, so there it is alone."""
    alike: dict[Recipe, list[Recipe]] = {}
    for recipe in recipes:
        alike.setdefault(compiled_part(recipe), []).append(recipe)
    for shape, members in alike.items():
        products = shape.batch_size * sum(row.products for row in summarize(shape.network, 10))
        most = 1 if jax.default_backend() == "cpu" else max(int(_TOGETHER_PRODUCTS / products), 1)
        yield from (members[first : first + most] for first in range(0, len(members), most))


def grid_of(base: Recipe, grid: Mapping[str, Sequence[Any]]) -> dict[Recipe, dict[str, Any]]:
    """A recipe for each combination of values, with the settings that tell it from the others."""
    for name in ("data", "test_data", "validation"):
        if len(grid.get(name, ())) > 1:
            raise InputError(
                f"a sweep compares runs on the same data, so {flag(name)} takes one value"
            )
    if math.prod(map(len, grid.values())) > MAX_MEMBERS:
        raise InputError(f"a sweep may have at most {MAX_MEMBERS:,} runs")
    base = replace(base, validation=base.validation or VALIDATION_SHARE)
    variants = {}
    for values in itertools.product(*grid.values()):
        changes = dict(zip(grid, values, strict=True))
        last_only = {"save_every": changes.get("epochs", base.epochs)}
        recipe = override(base, **last_only | changes)
        if not recipe.validation:
            raise InputError("a sweep is ranked on a validation split: --validation cannot be 0")
        variants[recipe] = {name: changes[name] for name in grid if len(grid[name]) > 1}
    return variants


def _name(settings: dict[str, Any]) -> str:
    return ",".join(f"{name}={value}" for name, value in settings.items()) or "run"


def _ranked(variants: dict[Recipe, dict[str, Any]], runs: dict[Recipe, Run]) -> list[Outcome]:
    outcomes: dict[Recipe, Outcome] = {}
    for recipe, varied in variants.items():
        settings = {name: value for name, value in varied.items() if name != "seed"}
        outcome = outcomes.setdefault(replace(recipe, seed=0), Outcome(settings, [], [], []))
        outcome.runs.append(runs[recipe])
        for row in runs[recipe].metrics():
            if row["epoch"] == recipe.epochs:
                outcome.validation.append(row["val_acc"])
                outcome.test.append(row["test_acc"])
    # A run that diverged counts as zero, so a setting that only sometimes works does not win.
    return sorted(outcomes.values(), key=lambda o: -sum(o.validation) / len(o.runs))
