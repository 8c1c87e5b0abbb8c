"""Seconds per model and epoch when 4 learning rates x 5 seeds train as a sweep does."""

import itertools
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from benchmarks.epoch import ours
from benchmarks.timing import race, report
from benchmarks.twin import DEVICE, Twin
from lenet_jax import devices
from lenet_jax.data.dataset import Dataset
from lenet_jax.data.sources import load_splits
from lenet_jax.data.splits import Splits
from lenet_jax.recipes import Recipe
from lenet_jax.training.epoch import shuffled_batches, train_epoch
from lenet_jax.training.stacking import stack, stacked_step
from lenet_jax.training.state import init_state
from lenet_jax.training.sweep import groups


def together(recipes: list[Recipe], data: Dataset) -> Callable[[], object]:
    """An epoch of a stack of runs."""
    mesh, epochs = devices.mesh(), itertools.count(1)
    state = stack([init_state(recipe) for recipe in recipes])
    state, placed = devices.place((state, (data.images, data.labels)), mesh)

    def epoch() -> None:
        nonlocal state
        number, examples = next(epochs), np.arange(len(data))
        batches = np.stack(
            [shuffled_batches(r.seed, number, examples, r.batch_size) for r in recipes], 1
        )
        *_, (state, _) = train_epoch(state, placed, batches, mesh, stacked_step)

    return epoch


def members(recipe: Recipe, seeds: int) -> list[Recipe]:
    grid = itertools.product((3e-4, 1e-3, 3e-3, 1e-2), range(seeds))
    return [replace(recipe, learning_rate=rate, seed=seed) for rate, seed in grid]


def epoch_of(recipes: list[Recipe], splits: Splits) -> Callable[[], object]:
    """An epoch of every run, in the groups that a sweep would make."""
    epochs = [together(group, splits.train) for group in groups(recipes, splits)]
    return lambda: [epoch() for epoch in epochs]


def main() -> None:
    devices.start()
    recipe = Recipe()
    splits, recipes = load_splits(recipe), members(recipe, 5)
    data = splits.train
    rivals = {
        "ours": epoch_of(recipes, splits),
        "single run": ours(recipe, data),
        "torch": Twin(recipe, data.images, data.labels, compiled=DEVICE == "cuda").epoch,
    }
    times = race(rivals, rounds=3)
    times["ours"] /= len(recipes)
    report(devices.describe(), times, unit="ms")


if __name__ == "__main__":
    main()
