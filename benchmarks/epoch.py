"""Seconds per epoch of training, beside PyTorch and the textbook Flax loop."""

import argparse
import itertools
from collections.abc import Callable
from dataclasses import replace

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax

from benchmarks.timing import race, report
from benchmarks.twin import Twin
from benchmarks.twin_check import difference_from_twin
from lenet_jax import devices
from lenet_jax.architecture import summarize
from lenet_jax.data.dataset import Dataset
from lenet_jax.data.labels import DIGITS
from lenet_jax.data.sources import load_splits
from lenet_jax.modules.network import Network
from lenet_jax.recipes import RECIPES, Recipe
from lenet_jax.training.epoch import shuffled_batches, train_epoch
from lenet_jax.training.step import init_state
from tests.stock import Stock


def random_data(count: int, shape: tuple[int, ...]) -> Dataset:
    rng = np.random.default_rng(0)
    images = rng.integers(256, size=(count, *shape), dtype=np.uint8)
    return Dataset(images, rng.integers(10, size=count, dtype=np.int32), DIGITS)


def ours(recipe: Recipe, data: Dataset, network: Network | None = None) -> Callable[[], object]:
    """An epoch, shuffling included."""
    state, epochs = init_state(recipe, 10, 10**6, network), itertools.count(1)
    mesh = devices.mesh(single=not state.network.is_divisible)
    state, placed = devices.place((state, (data.images, data.labels)), mesh)

    def epoch() -> None:
        nonlocal state
        batches = shuffled_batches(0, next(epochs), np.arange(len(data)), recipe.batch_size)
        for chunk in train_epoch(state, placed, batches, mesh):
            state, _ = chunk

    return epoch


def textbook(recipe: Recipe, data: Dataset, model: nn.Module) -> Callable[[], object]:
    """Stock layers, and one jitted step per batch."""
    optimizer = optax.adamw(recipe.learning_rate, weight_decay=recipe.weight_decay)
    images, labels = jnp.asarray(data.images) / 255, jnp.asarray(data.labels)
    stats = model.init(jax.random.key(0), images[:1])
    params = stats.pop("params")
    state = params, stats, optimizer.init(params)

    @jax.jit
    def step(state: tuple, images: jax.Array, labels: jax.Array, batch: jax.Array) -> tuple:
        params, stats, opt_state = state
        options = {"rngs": jax.random.key(batch[0]), "mutable": list(stats), "train": True}

        def loss(params: dict) -> tuple:
            logits, changed = model.apply(stats | {"params": params}, images[batch], **options)
            losses = optax.softmax_cross_entropy_with_integer_labels(logits, labels[batch])
            return losses.mean(), changed

        grads, stats = jax.grad(loss, has_aux=True)(params)
        updates, opt_state = optimizer.update(grads, opt_state, params)
        return optax.apply_updates(params, updates), stats, opt_state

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
    mnist = load_splits(Recipe()).train
    for name, batch_size in itertools.product(args.recipes, args.batch_size):
        recipe = replace(RECIPES[name], batch_size=batch_size or RECIPES[name].batch_size)
        assert difference_from_twin(recipe) < 0.02, "the twin computes another function"
        data = mnist.take(np.arange(args.examples) % 60_000).fitted(recipe.network.input_shape)
        rivals = {"ours": ours(recipe, data), "products": products_alone(recipe, len(data))}
        rivals["torch"] = Twin(recipe, data.images, data.labels, compiled=False).epoch
        if args.compile:
            rivals["torch.compile"] = Twin(recipe, data.images, data.labels, compiled=True).epoch
        if args.textbook and name == "lenet":
            rivals["textbook"] = textbook(recipe, data, Stock())
        times = {rival: t * 60_000 / len(data) for rival, t in race(rivals, args.rounds).items()}
        report(f"{name}, batch {recipe.batch_size}", times)


if __name__ == "__main__":
    main()
