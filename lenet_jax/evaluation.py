"""Each example's result, by `jax.vmap` of a function of one example, and summaries of them."""

import functools
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, PartitionSpec
from jaxtyping import Array, UInt8

from lenet_jax import devices
from lenet_jax.data.dataset import Dataset, Progress, no_progress
from lenet_jax.data.sources import load_test
from lenet_jax.model import Net
from lenet_jax.recipes import Recipe
from lenet_jax.runs.trained import Trained
from lenet_jax.scoring import losses, probabilities, scale_input

Block = tuple[int, Any, Any]
"""How many examples are real, then images and labels on the devices, padded to one shape."""

_BLOCK_SHAPE = {True: (20, 64), False: (2, 5120)}
"""Batches in a block and 28x28 images in a device's batch, on CPU (to fit its cache) and else."""
_EACH_BATCH = PartitionSpec(None, devices.AXIS)
"""Every batch of a block is shared among the devices."""


class Scores(NamedTuple):
    """Results for one example or, with a leading axis, for many."""

    loss: Any
    label: Any
    predicted: Any
    confidence: Any
    """The probability of the predicted class."""

    @property
    def accuracy(self) -> float:
        """The share predicted rightly."""
        return float(np.mean(self.predicted == self.label))

    @property
    def mean_loss(self) -> float:
        """The recipe's loss, without label smoothing."""
        return float(np.mean(self.loss, dtype=np.float64))

    def confusion(self, num_classes: int) -> np.ndarray:
        """Counts with a row per true class and a column per predicted one."""
        pairs = np.ravel(self.label * num_classes + self.predicted)
        return np.bincount(pairs, minlength=num_classes**2).reshape(num_classes, num_classes)


def score_example(
    model: Net, recipe: Recipe, variables: Any, image: UInt8[Array, "height width 1"], label: Array
) -> Scores:
    """One example's results, as a pure function."""

    def apply(variables: Any, images: Array) -> Any:
        return model.apply(variables, scale_input(recipe, images))

    network: Any = jax.custom_batching.custom_vmap(apply)

    @network.def_vmap
    def _(size: int, mapped: list[Any], variables: Any, images: Array) -> tuple[Array, bool]:
        if any(jax.tree.leaves(mapped[0])):
            axes = jax.tree.map(lambda is_mapped: 0 if is_mapped else None, tuple(mapped))
            return jax.vmap(apply, axes)(variables, images), True
        # vmap would put its axis outermost; given the batch, the layers put it innermost, which
        # is more than twice as fast.
        return apply(variables, images), True

    # A custom vmap has no reverse mode of its own.
    differentiable = jax.custom_jvp(lambda *arguments: network(*arguments))
    differentiable.defjvp(functools.partial(jax.jvp, apply))
    logits = differentiable(variables, image)
    confidence = probabilities(recipe, logits).max(-1)
    return Scores(losses(recipe, logits, label).mean(), label, jnp.argmax(logits, -1), confidence)


def blocks_of(dataset: Dataset) -> Iterator[Block]:
    """The dataset in blocks of one shape, so that all but the smallest share a compilation."""
    mesh = devices.mesh(local=True)
    batches, batch = _BLOCK_SHAPE[devices.is_cpu(mesh)]
    batch = max(batch // (dataset.images[0].size // 784 or 1), 1)
    if len(dataset) <= 2 * batch:  # not worth waking a second device
        mesh, batches = Mesh(mesh.devices[:1], mesh.axis_names), 2
    size = mesh.size * batches * batch
    for first in range(0, len(dataset), size):
        block = [array[first : first + size] for array in (dataset.images, dataset.labels)]
        count = len(block[0])
        if count < size:
            block = [np.pad(a, [(0, size - count)] + [(0, 0)] * (a.ndim - 1)) for a in block]
        block = [array.reshape(batches, -1, *array.shape[1:]) for array in block]
        yield count, *devices.place(block, mesh, _EACH_BATCH)


def score_blocks(model: Net, recipe: Recipe, variables: Any, blocks: Iterable[Block]) -> Scores:
    """Results for every real example in `blocks`, as NumPy arrays."""
    variables = jax.tree.map(np.asarray, variables)  # quicker to hand over than to place first
    counts, results = [], []
    for count, images, labels in blocks:
        score = _compiled(recipe, model.num_classes, images.sharding.mesh)
        results.append(score(variables, images, labels, -(-count // labels.shape[1])))
        counts.append(count)
        jax.block_until_ready(results[-3:-2])  # bounds both memory and the wait after Ctrl-C
    fields = zip(*jax.device_get(results), strict=True)
    joined = (np.concatenate(field) for field in fields)
    return Scores(*(field.reshape(-1, *field.shape[2:])[: sum(counts)] for field in joined))


def evaluate(trained: Trained, dataset: Dataset) -> Scores:
    """A trained network's result on each example, with classes matched by name."""
    dataset = dataset.with_classes(trained.classes).resized(trained.recipe.network.size)
    return score_blocks(trained.model, trained.recipe, trained.variables, blocks_of(dataset))


def load_test_set(trained: Trained, data: str = "", progress: Progress = no_progress) -> Dataset:
    """The run's own test set, or that of another source prepared as the run prescribes."""
    run = trained.description
    source = data or run.recipe.test_data or run.recipe.data
    held_out = run.test_is_held_out and not data
    return load_test(source, run.preparation, run.classes, progress, held_out)


@functools.cache
def _compiled(recipe: Recipe, num_classes: int, mesh: Mesh) -> Any:
    model = Net(recipe.network, num_classes)

    def score_block(variables: Any, images: Array, labels: Array, real_batches: Array) -> Scores:
        score_batch = jax.vmap(functools.partial(score_example, model, recipe, variables))

        def add_batch(i: Array, scores: Scores) -> Scores:
            new = score_batch(images[i], labels[i])
            return jax.tree.map(
                lambda field, row: field.at[i].set(row.astype(field.dtype)), scores, new
            )

        # A loss per example, and the rest per label: the line network has one for each column.
        blank = Scores(jnp.zeros(labels.shape[:2]), labels, labels, jnp.zeros(labels.shape))
        return jax.lax.fori_loop(0, real_batches, add_batch, blank)

    inputs = PartitionSpec(), _EACH_BATCH, _EACH_BATCH, PartitionSpec()
    return devices.compile_over(mesh, score_block, inputs, _EACH_BATCH)
