"""The training state and one step on it, as pure functions."""

import functools
import math
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import struct
from jax import lax
from jaxtyping import Array, ArrayLike, Float

from lenet_jax.architecture import Architecture
from lenet_jax.barrier import cpu_barrier
from lenet_jax.layers import Training, example_keys
from lenet_jax.model import Net
from lenet_jax.recipes import DISTORTIONS, Recipe
from lenet_jax.scoring import losses, scale_input
from lenet_jax.training.distort import distort


class State(struct.PyTreeNode):
    """All that a step reads or changes.

    The seed, rate and decay are arrays, so runs that differ only in those share one compilation
    and can be stacked under `jax.vmap`.
    """

    weights: Float[Array, " parameters"]
    """Every parameter in one vector: the optimiser is then one loop, and devices need one sum."""
    batch_stats: Any
    opt_state: Any
    step: Array
    key: Array
    learning_rate: Array
    weight_decay: Array
    model: Net = struct.field(pytree_node=False)
    recipe: Recipe = struct.field(pytree_node=False)
    total_steps: int = struct.field(pytree_node=False)

    @property
    def variables(self) -> dict[str, Any]:
        """Ordinary Flax variables, for `model.apply`."""
        return {"params": _unflatten(self.model, self.weights), "batch_stats": self.batch_stats}


def compiled_part(recipe: Recipe) -> Recipe:
    """The recipe without the settings that `State` holds as arrays."""
    return replace(recipe, seed=0, learning_rate=1.0, weight_decay=0.0)


def init_state(recipe: Recipe, num_classes: int = 10, total_steps: int = 0) -> State:
    """Fresh weights and optimiser state. A cosine schedule needs `total_steps`."""
    if recipe.schedule != "constant" and total_steps < 1:
        raise ValueError(f"the {recipe.schedule} schedule needs total_steps")
    model = Net(recipe.network, num_classes)
    recipe_part = compiled_part(recipe)
    weights, batch_stats, opt_state, key = _initial(model, recipe_part, np.uint32(recipe.seed))
    step, rate, decay = jax.device_put(
        (np.int32(0), np.float32(recipe.learning_rate), np.float32(recipe.weight_decay))
    )
    arrays = weights, batch_stats, opt_state, step, key, rate, decay
    return State(*arrays, model, recipe_part, total_steps)


def train_step(
    state: State,
    images: ArrayLike,
    labels: ArrayLike,
    mask: Array | None = None,
    axis_name: str | None = None,
    pieces: int = 1,
) -> tuple[State, Float[Array, ""]]:
    """One update on `uint8` images (or floats in [0, 1]); gives the new state and the mean loss.

    `mask` is False for padding. Under `jax.shard_map`, `axis_name` names the batch's axis.
    Without batch norm or dropout, the gradient may be summed over equal `pieces` of the batch.
    """
    recipe, images, labels = state.recipe, jnp.asarray(images), jnp.asarray(labels)
    mask = jnp.ones(len(images), bool) if mask is None else mask
    dropout_key, distort_key = jax.random.split(jax.random.fold_in(state.key, state.step))
    if limits := DISTORTIONS[recipe.distortions]:
        if images.dtype != jnp.uint8:
            images = jnp.round(images * 255).astype(jnp.uint8)
        images = distort(limits, example_keys(distort_key, len(images), axis_name), images)
    inputs = scale_input(recipe, images)

    def total_loss(weights: Array, inputs: Array, labels: Array, mask: Array) -> tuple[Array, Any]:
        logits, changed = state.model.apply(
            state.replace(weights=weights).variables,
            inputs,
            Training(mask, axis_name),
            rngs={"dropout": dropout_key},
            mutable="batch_stats",
        )
        each = losses(recipe, logits, labels, recipe.label_smoothing).reshape(len(mask), -1)
        return jnp.where(mask, each.mean(1), 0).sum(), changed.get("batch_stats", {})

    differentiate = functools.partial(jax.value_and_grad(total_loss, has_aux=True), state.weights)
    if pieces == 1:
        (loss, batch_stats), gradient = differentiate(inputs, labels, mask)
    else:
        split = [x.reshape(pieces, -1, *x.shape[1:]) for x in (inputs, labels, mask)]
        each = lax.map(lambda piece: differentiate(*piece), split)
        (loss, batch_stats), gradient = jax.tree.map(lambda x: x.sum(0), each)
    count = mask.sum(dtype=jnp.float32)
    if axis_name:
        totals = cpu_barrier(jnp.stack([loss, count]))
        sums = lax.psum(jnp.concatenate([gradient, totals]), axis_name)
        gradient, loss, count = sums[:-2], sums[-2], sums[-1]
    share = 1 / jnp.maximum(count, 1)
    rate = state.learning_rate * _schedule(recipe, state.total_steps)(state.step)
    optimizer = _optimizer(recipe, rate, state.weight_decay)
    updates, opt_state = optimizer.update(gradient * share, state.opt_state, state.weights)
    weights = optax.apply_updates(state.weights, updates)
    changed = {"weights": weights, "batch_stats": batch_stats, "opt_state": opt_state}
    return state.replace(step=state.step + 1, **changed), loss * share


def _optimizer(recipe: Recipe, rate: Any, decay: Any) -> optax.GradientTransformation:
    if recipe.optimizer == "adamw":
        return optax.adamw(rate, weight_decay=decay)
    # The other four decay as PyTorch's do, by adding to the gradient.
    build = {
        "adam": optax.adam,
        "sgd": functools.partial(optax.sgd, momentum=recipe.momentum or None),
        "adagrad": functools.partial(optax.adagrad, initial_accumulator_value=0.0, eps=1e-12),
        "adadelta": optax.adadelta,
    }[recipe.optimizer]
    return optax.chain(optax.add_decayed_weights(decay), build(rate))


def warmup_steps(recipe: Recipe, total_steps: int) -> int:
    """How long the warm-up really is: a small dataset leaves a schedule few steps."""
    limited = recipe.schedule == "cosine"
    return min(recipe.warmup_steps, total_steps // 4) if limited else recipe.warmup_steps


def _schedule(recipe: Recipe, total_steps: int) -> optax.Schedule:
    """The learning rate at each step, as a share of its peak."""
    if recipe.schedule == "cosine":
        warmup = warmup_steps(recipe, total_steps)
        return optax.warmup_cosine_decay_schedule(0.0, 1.0, warmup, total_steps)
    if recipe.warmup_steps:
        return optax.linear_schedule(0.0, 1.0, recipe.warmup_steps)
    return optax.constant_schedule(1.0)


def _init_variables(model: Net, key: Array) -> Any:
    return model.init(key, jnp.zeros((1, *model.architecture.size, 1)))


@functools.partial(jax.jit, static_argnums=(0, 1))
def _initial(model: Net, recipe: Recipe, seed: Array) -> tuple[Array, Any, Any, Array]:
    init_key, key = jax.random.split(jax.random.PRNGKey(seed))
    variables = _init_variables(model, init_key)
    weights = jnp.concatenate([leaf.ravel() for leaf in jax.tree.leaves(variables["params"])])
    return weights, variables.get("batch_stats", {}), _optimizer(recipe, 1, 0).init(weights), key


@functools.cache
def _parameter_shapes(architecture: Architecture, num_classes: int) -> Any:
    init = functools.partial(_init_variables, Net(architecture, num_classes))
    return jax.eval_shape(init, jax.ShapeDtypeStruct((2,), jnp.uint32))["params"]


def _unflatten(model: Net, weights: Any) -> Any:
    leaves, structure = jax.tree.flatten(_parameter_shapes(model.architecture, model.num_classes))
    ends = np.cumsum([math.prod(leaf.shape) for leaf in leaves])[:-1]
    if isinstance(weights, np.ndarray):
        pieces = np.split(weights, ends)
    else:  # the barrier makes joining the gradients a plain copy, with no sum fused into it
        pieces = cpu_barrier(jnp.split(weights, ends))
    return structure.unflatten(
        p.reshape(leaf.shape) for p, leaf in zip(pieces, leaves, strict=True)
    )
