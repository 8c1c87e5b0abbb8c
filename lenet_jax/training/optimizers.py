"""A recipe's optimiser and learning-rate schedule, from Optax's parts."""

import functools
from typing import Any

import optax

from lenet_jax import kernels
from lenet_jax.recipes import Recipe

_LIKE_PYTORCH = {
    "adam": optax.adam,
    "sgd": optax.sgd,
    "adagrad": functools.partial(optax.adagrad, initial_accumulator_value=0.0, eps=1e-12),
    "adadelta": optax.adadelta,
}
"""These decay the weights as PyTorch's do, by adding to the gradient."""


def recipe_optimizer(recipe: Recipe, rate: Any, decay: Any) -> optax.GradientTransformation:
    """The optimiser at a given rate and decay. Its state covers all parameters in one vector."""
    if recipe.optimizer == "adamw":
        return kernels.on_one_vector(optax.adamw(rate, weight_decay=decay))
    options = {"momentum": recipe.momentum or None} if recipe.optimizer == "sgd" else {}
    optimizer = _LIKE_PYTORCH[recipe.optimizer](rate, **options)
    return kernels.on_one_vector(optax.chain(optax.add_decayed_weights(decay), optimizer))


def schedule(recipe: Recipe, total_steps: int) -> optax.Schedule:
    """The learning rate at each step, as a share of its peak."""
    warmup = warmup_steps(recipe, total_steps)
    if recipe.schedule == "cosine":
        return optax.warmup_cosine_decay_schedule(0.0, 1.0, warmup, total_steps)
    return optax.linear_schedule(0.0, 1.0, warmup) if warmup else optax.constant_schedule(1.0)


def warmup_steps(recipe: Recipe, total_steps: int) -> int:
    """How long the warm-up really is: a small dataset leaves a schedule few steps."""
    limited = recipe.schedule == "cosine"
    return min(recipe.warmup_steps, total_steps // 4) if limited else recipe.warmup_steps
