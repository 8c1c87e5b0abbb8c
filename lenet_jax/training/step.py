"""One step of training, as a pure function: the loss, its gradient, and the optimiser's update."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, ArrayLike, Float

from lenet_jax import kernels
from lenet_jax.layers.sharing import Share, sharing
from lenet_jax.modules.network import Variables
from lenet_jax.scoring import recipe_loss, scale_input
from lenet_jax.training.distort import distort
from lenet_jax.training.state import State, init_state

__all__ = ["State", "init_state", "train_step"]


def train_step(
    state: State, images: ArrayLike, labels: ArrayLike, share: Share | None = None
) -> tuple[State, Float[Array, ""]]:
    """One update on `uint8` images (or floats in [0, 1]); gives the new state and the mean loss.

    With a `share`, the images are one device's part of a batch, and may include padding.
    """
    images, labels = jnp.asarray(images), jnp.asarray(labels)
    share = share or Share.whole(len(images))
    dropout_key, distortion_key = jax.random.split(jax.random.fold_in(state.key, state.step))
    inputs = scale_input(state.recipe, distorted(state, images, share, distortion_key))

    def total_loss(params: Any, inputs: Array, labels: Array, share: Share) -> tuple[Array, Any]:
        with sharing(share):
            variables = {"params": params, **state.collections}
            logits, collections = state.network.training_logits(variables, inputs, dropout_key)
        return without_padding(example_losses(state, logits, labels), share).sum(), collections

    differentiate = functools.partial(jax.value_and_grad(total_loss, has_aux=True), state.params)
    (loss, collections), grads = summed_over_pieces(differentiate, inputs, labels, share)
    loss, grads = mean_over_batch((loss, grads), share)

    updates, opt_state = state.optimizer.update(grads, state.opt_state, state.params, value=loss)
    params = optax.apply_updates(state.params, updates)
    changed = {"params": params, "collections": collections, "opt_state": opt_state}
    return state.replace(step=state.step + 1, **changed), loss


def distorted(state: State, images: Array, share: Share, key: Array) -> Array:
    """The images, changed at random if the recipe says so."""
    if (limits := state.recipe.distortion) is None:
        return images
    if images.dtype != jnp.uint8:
        images = jnp.round(images.clip(0, 1) * 255).astype(jnp.uint8)
    return distort(limits, share.keys(key), images)


def example_losses(state: State, logits: Array, labels: Array) -> Float[Array, " batch"]:
    """The user's loss or the recipe's, weighted by class if the classes are to be balanced."""
    if state.own_loss:
        losses = state.own_loss(logits, labels)
    else:
        losses = recipe_loss(state.recipe, logits, labels, state.recipe.label_smoothing)
    return losses if state.class_weights is None else losses * state.class_weights[labels]


def without_padding(losses: Array, share: Share) -> Array:
    """Zero for the rows that only fill up a short batch."""
    return jnp.where(share.is_real, losses, 0)


def summed_over_pieces(
    differentiate: Callable[..., Any], inputs: Array, labels: Array, share: Share
) -> tuple[tuple[Array, Variables], Any]:
    """`differentiate(inputs, labels, share)`, worked out a cache-sized piece at a time."""
    if share.piece is None or share.piece >= len(inputs):
        return differentiate(inputs, labels, share)
    each = kernels.in_pieces(
        lambda piece: differentiate(*piece), (inputs, labels, share), share.piece
    )
    (losses, collections), grads = each
    if collections:
        raise ValueError("a network that keeps statistics of its batch cannot take it in pieces")
    return (losses.sum(), collections), jax.tree.map(lambda pieces: pieces.sum(0), grads)


def mean_over_batch(sums: Any, share: Share) -> Any:
    """From sums over this device's examples, means over those of all devices."""
    count = share.is_real.sum(dtype=jnp.float32)
    if share.axis_name:
        sums, count = kernels.sum_over_devices((sums, count), share.axis_name)
    return jax.tree.map(lambda total: (total * (1 / count)).astype(total.dtype), sums)
