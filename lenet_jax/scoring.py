"""From pixels to network input, and from logits to losses and probabilities."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, ArrayLike, Float, Int

from lenet_jax.recipes import Recipe

type Loss = Callable[[Array, Array], Float[Array, " batch"]]
"""From a batch of logits and its labels, one value for each example."""


def scale_input(recipe: Recipe, images: ArrayLike) -> Array:
    """Network input from `uint8` pixels, or from floats in [0, 1]."""
    x = jnp.asarray(images)
    if x.dtype == jnp.uint8:
        x = x.astype(jnp.float32) * (1 / 255)
    elif not jnp.issubdtype(x.dtype, jnp.floating):
        raise TypeError(f"pixels must be uint8, or floats in [0, 1], not {x.dtype}")
    return x if (recipe.mean, recipe.std) == (0, 1) else (x - recipe.mean) * (1 / recipe.std)


def recipe_loss(
    recipe: Recipe,
    logits: Float[Array, "batch *places classes"],
    labels: Int[Array, "batch *places"],
    smoothing: float = 0.0,
) -> Float[Array, " batch"]:
    """The recipe's loss for each example. It is NaN where a label names no class."""
    num_classes = logits.shape[-1]
    targets = optax.smooth_labels(jax.nn.one_hot(labels, num_classes), smoothing)
    if recipe.loss == "mse":
        losses = optax.squared_error(logits, targets).mean(-1)
    else:
        losses = optax.softmax_cross_entropy(logits, targets)
    # Compiled code cannot raise an error. As a factor, the NaN reaches the gradient too.
    losses *= jnp.where((labels >= 0) & (labels < num_classes), 1, jnp.nan)
    return losses.reshape(len(losses), -1).mean(1)


def probabilities(recipe: Recipe, logits: Float[Array, "*batch classes"]) -> Array:
    """Class probabilities. Under squared error the outputs already estimate them."""
    if recipe.loss == "mse":
        # Softplus keeps the order of outputs below zero, where clipping would make them tie.
        positive = jax.nn.softplus(50 * logits)
        return positive / positive.sum(-1, keepdims=True)
    return jax.nn.softmax(logits)
