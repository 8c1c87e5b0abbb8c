"""From pixels to network input, and from logits to losses and probabilities."""

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, ArrayLike, Float, Int

from lenet_jax.recipes import Recipe


def scale_input(recipe: Recipe, images: ArrayLike) -> Array:
    """Network input from `uint8` pixels, or from floats in [0, 1]."""
    x = jnp.asarray(images)
    if x.dtype == jnp.uint8:
        x = x.astype(jnp.float32) * (1 / 255)
    elif not jnp.issubdtype(x.dtype, jnp.floating):
        raise TypeError(f"pixels must be uint8, or floats in [0, 1], not {x.dtype}")
    return x if (recipe.mean, recipe.std) == (0, 1) else (x - recipe.mean) * (1 / recipe.std)


def losses(
    recipe: Recipe,
    logits: Float[Array, "*batch classes"],
    labels: Int[Array, "*batch"],
    smoothing: float = 0.0,
) -> Float[Array, "*batch"]:
    """The recipe's loss for each label."""
    targets = optax.smooth_labels(jax.nn.one_hot(labels, logits.shape[-1]), smoothing)
    if recipe.loss == "mse":
        return optax.squared_error(logits, targets).mean(-1)
    return optax.softmax_cross_entropy(logits, targets)


def probabilities(recipe: Recipe, logits: Float[Array, "*batch classes"]) -> Array:
    """Class probabilities. Under squared error the outputs already estimate them."""
    if recipe.loss == "mse":
        # Softplus keeps the order of outputs below zero, where clipping would make them tie.
        positive = jax.nn.softplus(50 * logits)
        return positive / positive.sum(-1, keepdims=True)
    return jax.nn.softmax(logits)
