"""Small convolutions in about a quarter of the multiplications (Lavin and Gray, 2016).

Convolving is multiplying polynomials. So evaluate a tile of the image and the kernel at a few
points, multiply the values (over channels, a matrix product for each point), and interpolate.
"""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from lenet_jax.kernels import tuning
from lenet_jax.kernels.barrier import copies
from lenet_jax.kernels.padding import padded
from lenet_jax.kernels.pieces import by_pieces
from lenet_jax.kernels.zeros import keeping_zero_gradients

_POINTS = (0, 1, -1, 0.5, -2, 2)
"""A polynomial's leading coefficient serves as one more, so a tile has up to seven pixels a side.
Larger tiles would lose too much precision."""


def suits(kernel: Any) -> bool:
    """Whether the products outweigh the transforms, and there is precision to spare."""
    high, wide, inputs, _ = kernel.shape
    small = high == wide and high in (2, 3)
    return small and inputs >= tuning.WINOGRAD_INPUTS and kernel.dtype.itemsize >= 4


def convolve(
    x: Float[Array, "outer rows cols inner"],
    kernel: Float[Array, "k k inputs outputs"],
    batch_last: bool,
) -> Float[Array, "new_outer new_rows new_cols new_inner"]:
    """Convolve without padding. The batch is at one end of `x` and the channels at the other."""
    size, _, inputs, outputs = kernel.shape
    rows, cols = (side - size + 1 for side in x.shape[1:3])
    # The result is `down` by `across` tiles, each `high` by `wide` pixels.
    down, across = (-(-side // (len(_POINTS) + 2 - size)) for side in (rows, cols))
    high, wide = -(-rows // down), -(-cols // across)
    of_tile, of_kernel, of_product = zip(_matrices(high, size), _matrices(wide, size), strict=True)
    kernel = keeping_zero_gradients(_transformed_at_once, of_kernel, kernel.reshape(size, size, -1))
    points = kernel.shape[:2]
    kernel = kernel.reshape(*points, inputs, outputs)

    def of_images(x: Array) -> Array:
        x = padded(x, ((0, down * high - rows), (0, across * wide - cols)))
        tiles = _tiled(_tiled(x, 2, wide, size), 1, high, size)
        tiles = tiles.transpose(2, 4, 0, 1, 3, 5)  # (row, column, outer, down, across, inner)
        # Both barriers keep XLA from merging a transpose and a reshape into one slow copy.
        tiles = lax.optimization_barrier(tiles).reshape(*points, -1)
        tiles = keeping_zero_gradients(_transformed, of_tile, tiles)
        if batch_last:
            product = jnp.einsum("pqio,pqin->pqon", kernel, tiles.reshape(*points, inputs, -1))
        else:
            product = tiles.reshape(*points, -1, inputs) @ kernel
        outer, inner = (outputs, x.shape[3]) if batch_last else (len(x), outputs)
        y = _transformed(of_product, product).reshape(high, wide, outer, down, across, inner)
        y = lax.optimization_barrier(y).transpose(2, 3, 0, 4, 1, 5)
        return y.reshape(outer, down * high, across * wide, inner)[:, :rows, :cols]

    if batch_last:
        return of_images(x)
    return by_pieces(of_images, x, tuning.cache_piece(len(x), rows * cols * outputs, kernel.size))


def _matrices(results: int, size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Along one axis, what to apply to a tile, to the kernel and to their product."""
    length = results + size - 1

    def at_points(terms: int) -> np.ndarray:
        finite = np.vander(_POINTS[: length - 1], terms, increasing=True)
        return np.vstack([finite, np.eye(terms)[-1]])

    return np.linalg.inv(at_points(length)).T, at_points(size), at_points(results).T


def _tiled(x: Array, axis: int, results: int, size: int) -> Array:
    """One axis as two: overlapping tiles, and the pixels that each needs for so many results."""
    starts = range(0, x.shape[axis] - size + 1, results)
    tiles = [lax.slice_in_dim(x, i, i + results + size - 1, axis=axis) for i in starts]
    return jnp.stack(tiles, axis)


def _transformed(matrices: tuple[np.ndarray, ...], x: Array) -> Array:
    """Apply one matrix along the first axis and another along the second."""
    first, second = (matrix.astype(x.dtype) for matrix in matrices)
    x = jnp.matmul(first, x.reshape(len(x), -1)).reshape(len(first), x.shape[1], -1)
    return copies(second, len(x)) @ x


def _transformed_at_once(matrices: tuple[np.ndarray, ...], x: Array) -> Array:
    """The same in one product, which is quicker for something as small as a kernel."""
    y = jnp.matmul(np.kron(*matrices).astype(x.dtype), x.reshape(-1, x.shape[2]))
    return y.reshape(*map(len, matrices), -1)
