"""2x2 pooling, as a reduction over the four places of each window."""

import functools

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float


@jax.jit
def places_of(
    x: Float[Array, "batch rows cols channels"],
) -> Float[Array, "4 batch pooled_rows pooled_cols channels"]:
    """The four places of each 2x2 window, dropping an odd last row and column."""
    batch, rows, cols, channels = len(x), x.shape[1] // 2, x.shape[2] // 2, x.shape[3]
    split = x[:, : 2 * rows, : 2 * cols].reshape(batch, rows, 2, cols, 2, channels)
    return split.transpose(2, 4, 0, 1, 3, 5).reshape(4, batch, rows, cols, channels)


@jax.custom_jvp
def largest(places: Float[Array, "4 *shape"]) -> Float[Array, "*shape"]:
    """`places.max(0)`. On a tie the whole derivative goes to one of the tied places."""
    return functools.reduce(jnp.maximum, places)


@largest.defjvp
def _largest_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    (places,), (tangent,) = primals, tangents
    # Not `places == best`: XLA may compute a place twice, and round it differently each time.
    upper, lower = jnp.maximum(places[0], places[1]), jnp.maximum(places[2], places[3])
    in_upper = jnp.where(places[0] >= places[1], jnp.int8(0), jnp.int8(1))
    in_lower = jnp.where(places[2] >= places[3], jnp.int8(2), jnp.int8(3))
    best, winner = largest(places), jnp.where(upper >= lower, in_upper, in_lower)
    # On any backend, XLA should keep this byte for the backward pass, not recompute it from four.
    best, winner = lax.optimization_barrier((best, winner))
    won = winner[None] == lax.broadcasted_iota(jnp.int8, places.shape, 0)
    return best, jnp.where(won, tangent, 0).sum(0)


@jax.jit
def average(places: Float[Array, "4 *shape"]) -> Float[Array, "*shape"]:
    """`places.mean(0)`."""
    return functools.reduce(jnp.add, places) / 4
