"""Convolution and pooling as matrix products; docs/architecture.md explains why they are fast."""

import functools

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float


@jax.jit
def convolve_folded(
    x: Float[Array, "batch rows cols inputs"], kernel: Float[Array, "k k inputs outputs"]
) -> Float[Array, "4 outputs pooled_rows pooled_cols batch"]:
    """Convolve with an odd-sized kernel, giving the four places of each 2x2 pooling window.

    Together the four see a window one pixel larger than the kernel, at stride 2. With rows and
    columns split into even and odd, those windows are a few unit-stride slices, and with the batch
    innermost every slice is a plain vector copy.
    """
    size, _, inputs, outputs = kernel.shape
    batch, taps = len(x), (size + 1) // 2
    rows, cols = ((side - size + 1) // 2 for side in x.shape[1:3])
    split_rows, split_cols = rows + taps - 1, cols + taps - 1
    split = x.transpose(3, 1, 2, 0)[:, : 2 * split_rows, : 2 * split_cols]
    split = split.reshape(inputs, split_rows, 2, split_cols, 2, batch).transpose(2, 4, 0, 1, 3, 5)
    windows = jnp.stack(
        [split[..., i : i + rows, j : j + cols, :] for i in range(taps) for j in range(taps)]
    )
    shifted = jnp.stack(
        [jnp.pad(kernel, ((i, 1 - i), (j, 1 - j), (0, 0), (0, 0))) for i in (0, 1) for j in (0, 1)]
    )
    matrix = shifted.reshape(4, taps, 2, taps, 2, inputs, outputs).transpose(0, 6, 1, 3, 2, 4, 5)
    product = matrix.reshape(4 * outputs, -1) @ windows.reshape(-1, rows * cols * batch)
    return product.reshape(4, outputs, rows, cols, batch)


@jax.jit
def convolve(
    x: Float[Array, "batch rows cols inputs"], kernel: Float[Array, "k k inputs outputs"]
) -> Float[Array, "batch new_rows new_cols outputs"]:
    """An ordinary unpadded convolution."""
    # On CPU, XLA's own convolution is tens of times slower to differentiate inside a loop.
    return lax.platform_dependent(x, kernel, cpu=_by_patches, default=_by_lax)


def _by_patches(x: Array, kernel: Array) -> Array:
    size = len(kernel)
    rows, cols = (side - size + 1 for side in x.shape[1:3])
    patches = [x[:, i : i + rows, j : j + cols] for i in range(size) for j in range(size)]
    matrix = kernel.reshape(-1, kernel.shape[-1])
    product = jnp.concatenate(patches, -1).reshape(-1, len(matrix)) @ matrix
    return product.reshape(len(x), rows, cols, kernel.shape[-1])


def _by_lax(x: Array, kernel: Array) -> Array:
    layout = ("NHWC", "HWIO", "NHWC")
    return lax.conv_general_dilated(x, kernel, (1, 1), "VALID", dimension_numbers=layout)


@jax.jit
def pooling_places(
    x: Float[Array, "batch rows cols channels"],
) -> Float[Array, "4 batch pooled_rows pooled_cols channels"]:
    """The four places of each 2x2 window, dropping an odd last row and column."""
    batch, rows, cols, channels = len(x), x.shape[1] // 2, x.shape[2] // 2, x.shape[3]
    split = x[:, : 2 * rows, : 2 * cols].reshape(batch, rows, 2, cols, 2, channels)
    return split.transpose(2, 4, 0, 1, 3, 5).reshape(4, batch, rows, cols, channels)


@jax.custom_jvp
def largest(places: Float[Array, "4 *shape"]) -> Float[Array, "*shape"]:
    """Max-pooling. On a tie the derivative goes to the first place, as in `lax.reduce_window`."""
    return functools.reduce(jnp.maximum, places)


@largest.defjvp
def _largest_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    (places,), (tangent,) = primals, tangents
    best = largest(places)
    winner = jnp.int8(3)
    for place in (2, 1, 0):
        winner = jnp.where(places[place] == best, jnp.int8(place), winner)
    # The barrier makes XLA keep this one byte for the backward pass, not recompute it from four.
    best, winner = lax.optimization_barrier((best, winner))
    won = winner[None] == lax.broadcasted_iota(jnp.int8, places.shape, 0)
    return best, jnp.where(won, tangent, 0).sum(0)


@jax.jit
def average(places: Float[Array, "4 *shape"]) -> Float[Array, "*shape"]:
    """Average pooling."""
    return functools.reduce(jnp.add, places) / 4
