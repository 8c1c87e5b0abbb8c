"""Convolution and pooling as matrix products; docs/architecture.md explains why they are fast."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float


@functools.partial(jax.jit, static_argnums=2)
def convolve_folded(
    x: Float[Array, "batch rows cols inputs"], kernel: Float[Array, "k k inputs outputs"], pad: int
) -> Float[Array, "4 outputs pooled_rows pooled_cols batch"]:
    """Convolve with an odd-sized kernel, giving the four places of each 2x2 pooling window.

    Together the four see a window one pixel larger than the kernel, at stride 2. With rows and
    columns split into even and odd, those windows are a few unit-stride slices, and with the batch
    innermost every slice is a plain vector copy.
    """
    size, _, inputs, outputs = kernel.shape
    batch, taps = len(x), (size + 1) // 2
    rows, cols = ((side + 2 * pad - size + 1) // 2 for side in x.shape[1:3])
    high, wide = rows + taps - 1, cols + taps - 1
    x = jnp.pad(x.transpose(3, 1, 2, 0), ((0, 0), (pad, pad), (pad, pad), (0, 0)))
    split = x[:, : 2 * high, : 2 * wide].reshape(inputs, high, 2, wide, 2, batch)
    split = split.transpose(2, 4, 0, 1, 3, 5)
    if pad:  # or XLA would pad again for each slice
        split = lax.optimization_barrier(split)
    windows = [split[..., i : i + rows, j : j + cols, :] for i in range(taps) for j in range(taps)]
    matrix = _spread(kernel)
    if inputs > 1:
        product = matrix @ jnp.stack(windows).reshape(matrix.shape[1], rows * cols * batch)
        return product.reshape(4, outputs, rows, cols, batch)
    # The first layer's gradient is a tiny matrix summed over a long axis; rows keep it in cache.
    by_rows = jnp.stack([jnp.moveaxis(window, 3, 0) for window in windows], 1)
    matrices = jnp.broadcast_to(lax.optimization_barrier(matrix), (rows, *matrix.shape))
    product = matrices @ by_rows.reshape(rows, matrix.shape[1], cols * batch)
    return product.reshape(rows, 4, outputs, cols, batch).transpose(1, 2, 0, 3, 4)


def _spread(kernel: Float[Array, "k k inputs outputs"]) -> Float[Array, "4*outputs window"]:
    """The kernel at each of the four places in the larger window, ordered as the windows are."""
    size, _, _, outputs = kernel.shape
    taps, unit = (size + 1) // 2, np.eye(size * size, dtype=kernel.dtype).reshape(size, size, -1)
    placed = [np.pad(unit, ((i, 1 - i), (j, 1 - j), (0, 0))) for i in (0, 1) for j in (0, 1)]
    choice = np.reshape(placed, (4, taps, 2, taps, 2, -1)).swapaxes(2, 3).reshape(-1, size * size)
    # Multiplying by ones and zeros is quicker than padding and transposing such short axes.
    spread = jnp.matmul(choice, kernel.reshape(size * size, -1), precision="highest")
    return spread.reshape(4, -1, outputs).swapaxes(1, 2).reshape(4 * outputs, -1)


@functools.partial(jax.jit, static_argnums=2)
def convolve(
    x: Float[Array, "batch rows cols inputs"], kernel: Float[Array, "k k inputs outputs"], pad: int
) -> Float[Array, "batch new_rows new_cols outputs"]:
    """An ordinary convolution."""
    # On CPU, XLA's own convolution is tens of times slower to differentiate inside a loop.
    forms = {"cpu": _by_patches, "default": _by_lax}
    return lax.platform_dependent(
        x, kernel, **{k: functools.partial(f, pad) for k, f in forms.items()}
    )


def _by_patches(pad: int, x: Array, kernel: Array) -> Array:
    # The barrier keeps XLA from computing the layer before once for each patch.
    x = lax.optimization_barrier(jnp.pad(x, ((0, 0), (pad, pad), (pad, pad), (0, 0))))
    size = len(kernel)
    rows, cols = (side - size + 1 for side in x.shape[1:3])
    patches = [x[:, i : i + rows, j : j + cols] for i in range(size) for j in range(size)]
    matrix = kernel.reshape(-1, kernel.shape[-1])
    product = jnp.concatenate(patches, -1).reshape(-1, len(matrix)) @ matrix
    return product.reshape(len(x), rows, cols, kernel.shape[-1])


def _by_lax(pad: int, x: Array, kernel: Array) -> Array:
    layout = ("NHWC", "HWIO", "NHWC")
    return lax.conv_general_dilated(x, kernel, (1, 1), [(pad, pad)] * 2, dimension_numbers=layout)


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
