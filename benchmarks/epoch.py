"""Seconds per epoch of training, beside PyTorch and the textbook Flax loop."""

import argparse
import itertools
from collections.abc import Callable
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import optax

from benchmarks.timing import race, report
from benchmarks.twin import Twin
from lenet_jax import devices
from lenet_jax.architecture import summarize
from lenet_jax.data.dataset import Dataset
from lenet_jax.data.sources import load_splits
from lenet_jax.recipes import RECIPES, Recipe
from lenet_jax.training.epoch import shuffled_batches, stack, train_epoch
from lenet_jax.training.step import init_state
from tests.stock import Stock


def ours(recipes: list[Recipe], data: Dataset) -> Callable[[], object]:
    """An epoch of each recipe, together, shuffling included."""
    mesh, epochs = devices.mesh(), itertools.count(1)
    state = stack([init_state(recipe, 10, 10**6) for recipe in recipes], mesh)
    placed, seeds = devices.place((data.images, data.labels), mesh), [r.seed for r in recipes]

    def epoch() -> None:
        nonlocal state
        batches = shuffled_batches(seeds, next(epochs), len(data), recipes[0].batch_size)
        *_, (state, _) = train_epoch(state, placed, batches, mesh)

    return epoch


def textbook(recipe: Recipe, data: Dataset) -> Callable[[], object]:
    """Stock layers, and one jitted step per batch."""
    model, optimizer = Stock(), optax.adamw(recipe.learning_rate, weight_decay=recipe.weight_decay)
    images, labels = jnp.asarray(data.images) / 255, jnp.asarray(data.labels)
    params = model.init(jax.random.key(0), images[:1])
    state = params, optimizer.init(params)

    @jax.jit
    def step(state: tuple, images: jax.Array, labels: jax.Array, batch: jax.Array) -> tuple:
        def loss(params: dict) -> jax.Array:
            logits = model.apply(params, images[batch])
            return optax.softmax_cross_entropy_with_integer_labels(logits, labels[batch]).mean()

        updates, opt_state = optimizer.update(jax.grad(loss)(state[0]), state[1], state[0])
        return optax.apply_updates(state[0], updates), opt_state

    def epoch() -> None:
        nonlocal state
        order = np.random.permutation(len(data))
        for first in range(0, len(data), recipe.batch_size):
            state = step(state, images, labels, order[first : first + recipe.batch_size])
        jax.block_until_ready(state)

    return epoch


def products_alone(recipe: Recipe, examples: int) -> Callable[[], object]:
    """As many multiply-adds as an epoch needs, as square matrix products on every device."""
    layers = [row.products for row in summarize(recipe.network, 10)[1:]]
    needed = examples * (3 * sum(layers) - layers[0])  # the first layer has no input gradient
    side = 512 if jax.default_backend() == "cpu" else 2048
    count = max(round(needed / side**3 / jax.device_count()), 1)
    repeat = jax.jit(lambda m: jax.lax.fori_loop(0, count, lambda _, x: x @ m, m))
    matrix = np.linalg.qr(np.random.default_rng(0).normal(size=(side, side)))[0].astype(np.float32)
    copies = [jax.device_put(matrix, device) for device in jax.devices()]
    return lambda: jax.block_until_ready([repeat(copy) for copy in copies])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipes", nargs="*", default=["lenet"])
    parser.add_argument("--batch-size", type=int, nargs="+", default=[0])
    parser.add_argument("--examples", type=int, default=60_000, help="times are scaled to 60,000")
    parser.add_argument("--compile", action="store_true", help="also try torch.compile")
    parser.add_argument("--textbook", action="store_true", help="also time the textbook loop")
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    devices.start()
    print(devices.describe(), "jax", jax.__version__)
    for name, batch_size in itertools.product(args.recipes, args.batch_size):
        recipe = replace(
            RECIPES[name], data="mnist", batch_size=batch_size or RECIPES[name].batch_size
        )
        data = load_splits(recipe).train.take(np.arange(args.examples) % 60_000)
        rivals = {"ours": ours([recipe], data), "floor": products_alone(recipe, len(data))}
        rivals["torch"] = Twin(recipe, data.images, data.labels, compiled=False).epoch
        if args.compile:
            rivals["torch.compile"] = Twin(recipe, data.images, data.labels, compiled=True).epoch
        if args.textbook and name == "lenet":
            rivals["textbook"] = textbook(recipe, data)
        times = {rival: t * 60_000 / len(data) for rival, t in race(rivals, args.rounds).items()}
        report(f"{name}, batch {recipe.batch_size}", times)


if __name__ == "__main__":
    main()
