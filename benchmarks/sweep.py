"""Seconds per model and epoch when 4 learning rates x 5 seeds train as a sweep does."""

import itertools
from dataclasses import replace

from benchmarks.epoch import ours
from benchmarks.timing import race, report
from benchmarks.twin import DEVICE, Twin
from lenet_jax import devices
from lenet_jax.data.sources import load_splits
from lenet_jax.recipes import Recipe
from lenet_jax.training.sweep import groups


def main() -> None:
    devices.start()
    recipe = Recipe()
    data = load_splits(recipe).train
    grid = itertools.product((3e-4, 1e-3, 3e-3, 1e-2), range(5))
    members = [replace(recipe, learning_rate=rate, seed=seed) for rate, seed in grid]
    epochs = [ours(group, data) for group in groups(members)]
    rivals = {
        "ours": lambda: [epoch() for epoch in epochs],
        "single run": ours([recipe], data),
        "torch": Twin(recipe, data.images, data.labels, compiled=DEVICE == "cuda").epoch,
    }
    times = race(rivals, rounds=3)
    times["ours"] /= len(members)
    report(devices.describe(), times, unit="ms")


if __name__ == "__main__":
    main()
