"""`LeNet` in a user's own code beside stock Flax layers, and evaluation beside PyTorch."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from benchmarks import twin
from benchmarks.timing import race, report
from lenet_jax import devices
from lenet_jax.data.sources import load_splits
from lenet_jax.devices.blocks import blocks_of
from lenet_jax.evaluation import Classifier, score_blocks
from lenet_jax.model import LeNet
from lenet_jax.recipes import Recipe
from lenet_jax.training.step import init_state
from tests.stock import Stock


def uses(model: Any) -> dict[str, Callable[..., Any]]:
    def loss(variables: Any, images: jax.Array) -> jax.Array:
        return jax.nn.logsumexp(model.apply(variables, images), -1).mean()

    return {
        "apply, no jit": model.apply,
        "apply": jax.jit(model.apply),
        "grad": jax.jit(jax.grad(loss)),
    }


def wait_for(function: Callable[..., Any], *arguments: Any) -> None:
    jax.block_until_ready(function(*arguments))


def main() -> None:
    devices.start()
    recipe = Recipe()
    data, state = load_splits(recipe).train, init_state(recipe)
    variables = jax.device_put({"params": state.variables["params"]})
    ours, stock = uses(LeNet()), uses(Stock())
    for use in ours:
        for batch in (1, 32, 100, 1000, 4096):
            images = jax.device_put(data.images[:batch] / np.float32(255))
            pair = {"ours": ours[use], "stock": stock[use]}
            rivals = {n: functools.partial(wait_for, f, variables, images) for n, f in pair.items()}
            report(f"{use}, {batch}", race(rivals, 200 if batch < 1000 else 10), "stock", "ms")
    classifier = Classifier(variables, state.network, recipe)
    model = twin.network(recipe.network)
    for count in (10, 100, 10_000, 600_000):
        part = data.take(np.arange(count) % len(data))
        blocks = list(blocks_of((part.images, part.labels), state.network.cost))
        rivals = {
            "ours": functools.partial(score_blocks, classifier, blocks),
            "torch": functools.partial(
                twin.evaluate, model, *twin.resident(recipe, part.images, part.labels)
            ),
        }
        report(f"evaluation, {count}", race(rivals, 20 if count < 10**5 else 2), unit="ms")


if __name__ == "__main__":
    main()
