"""Each example's result, by `jax.vmap` of a function of one example, and summaries of them."""

import functools
from collections.abc import Iterable
from typing import Any, NamedTuple, Protocol

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float, UInt8

from lenet_jax.data.dataset import Dataset
from lenet_jax.devices.blocks import Block, blocks_of, map_blocks
from lenet_jax.modules.network import Network, Variables
from lenet_jax.recipes import Recipe
from lenet_jax.scoring import Loss, probabilities, recipe_loss, scale_input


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
    def balanced_accuracy(self) -> float:
        """The mean of each class's accuracy, in which a small class counts as a large one does."""
        labels, right = np.ravel(self.label), np.ravel(self.predicted == self.label)
        counts = np.bincount(labels)
        return float(np.mean(np.bincount(labels, right)[counts > 0] / counts[counts > 0]))

    @property
    def mean_loss(self) -> float:
        """The loss, without label smoothing or class weights."""
        return float(np.mean(self.loss, dtype=np.float64))

    def confusion(self, num_classes: int) -> np.ndarray:
        """Counts with a row per true class and a column per predicted one."""
        pairs = np.ravel(self.label * num_classes + self.predicted)
        return np.bincount(pairs, minlength=num_classes**2).reshape(num_classes, num_classes)


class Classifier(struct.PyTreeNode):
    """A network's weights, with all that is needed to apply and to score them."""

    variables: Variables
    network: Network = struct.field(pytree_node=False)
    recipe: Recipe = struct.field(pytree_node=False)
    own_loss: Loss | None = struct.field(pytree_node=False, default=None)

    def logits(self, images: Array) -> Float[Array, "batch classes"]:
        """The outputs for a batch of `uint8` images, or of floats in [0, 1]."""
        logits = self.network.logits(self.variables, scale_input(self.recipe, images))
        return logits.astype(jnp.promote_types(logits.dtype, jnp.float32))

    def probabilities(self, images: Array) -> Float[Array, "batch classes"]:
        """How likely each class is."""
        return probabilities(self.recipe, self.logits(images))

    def classify(self, image: np.ndarray) -> np.ndarray:
        """The same for one image, outside any transformation. There is one shape to compile."""
        return np.asarray(_probabilities(self, image[None]))[0]

    def score(self, images: Array, labels: Array) -> Scores:
        """Each example's results: the network takes the batch, and the rest is mapped over it."""
        score_one = functools.partial(score_logits, self.recipe, self.own_loss)
        return jax.vmap(score_one)(self.logits(images), labels)


_probabilities = jax.jit(Classifier.probabilities)


def score_logits(
    recipe: Recipe, own_loss: Loss | None, logits: Float[Array, " classes"], label: Array
) -> Scores:
    """One example's results, from the network's outputs for it."""
    loss = own_loss or functools.partial(recipe_loss, recipe)
    return Scores(
        loss=loss(logits[None], label[None])[0],
        label=label,
        predicted=jnp.argmax(logits, -1),
        confidence=probabilities(recipe, logits).max(-1),
    )


def score_example(
    model: nn.Module,
    recipe: Recipe,
    variables: Variables,
    image: UInt8[Array, "height width channels"],
    label: Array,
) -> Scores:
    """One example's results, from its image."""
    logits = Network(model, recipe.network.input_shape).logits(
        variables, scale_input(recipe, image)[None]
    )
    return score_logits(recipe, None, logits[0], jnp.asarray(label))


def score_blocks(classifier: Classifier, blocks: Iterable[Block]) -> Scores:
    """Results for a dataset that is already on the devices, as NumPy arrays."""
    return map_blocks(Classifier.score, classifier, blocks)


class Run(Protocol):
    """What `evaluate` needs of a loaded run."""

    @property
    def classifier(self) -> Classifier: ...
    @property
    def classes(self) -> tuple[str, ...]: ...


def evaluate(trained: Run, dataset: Dataset) -> Scores:
    """A run's result on every example of `dataset`, with classes matched by name.

    This does not ask whether the run trained on any of them, as its own `evaluate` does.
    """
    network = trained.classifier.network
    dataset = dataset.with_classes(trained.classes).fitted(network.input_shape)
    blocks = blocks_of((dataset.images, dataset.labels), network.cost)
    return score_blocks(trained.classifier, blocks)
