"""Working through a large batch in pieces, each of which fits the processor's cache."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax


def in_pieces(function: Callable[[Any], Any], batch: Any, size: int) -> Any:
    """`function` of each `size` rows of the arrays in `batch`, with the results stacked.

    The last piece is filled up with zeros.
    """

    def cut(array: jax.Array) -> jax.Array:
        filling = [(0, -len(array) % size)] + [(0, 0)] * (array.ndim - 1)
        return jnp.pad(array, filling).reshape(-1, size, *array.shape[1:])

    pieces = jax.tree.map(cut, batch)
    if len(jax.tree.leaves(pieces)[0]) == 1:  # a loop would slow XLA's own convolutions down
        only = jax.tree.map(lambda array: array[0], pieces)
        return jax.tree.map(lambda result: result[None], function(only))
    return lax.map(function, pieces)


def by_pieces(function: Callable[[jax.Array], jax.Array], x: jax.Array, size: int) -> jax.Array:
    """`function(x)`, for a function that treats each row by itself."""
    if size >= len(x):
        return function(x)
    pieces = in_pieces(function, x, size)
    return pieces.reshape(-1, *pieces.shape[2:])[: len(x)]
