"""A convolution folded together with the 2x2 pool that follows it.

The four places of a pooling window together see a window one pixel larger than the kernel, at
stride 2. With rows and columns split into even and odd, those windows are a few unit-stride
slices, and with the batch innermost every slice is a plain vector copy.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Shaped

from lenet_jax.kernels import tuning, winograd
from lenet_jax.kernels.barrier import copies, cpu_barrier
from lenet_jax.kernels.exactness import zero_results, zeroed
from lenet_jax.kernels.methods import widened
from lenet_jax.kernels.padding import Padding, padded

type Split = Float[Array, "row_parity=2 col_parity=2 inputs half_rows half_cols batch"]
type Spread = Float[Array, "places=4 window_rows window_cols inputs outputs"]
type Places = Float[Array, "places=4 outputs pooled_rows pooled_cols batch"]


@functools.partial(jax.jit, static_argnums=2)
def convolve_folded(
    x: Float[Array, "batch rows cols inputs"],
    kernel: Float[Array, "k k inputs outputs"],
    padding: Padding,
) -> Places:
    """`places_of(convolve(x, kernel, padding))`, with the batch and the channels swapped.

    The kernel's size must be odd, and the padding must leave the result's even.
    """
    inputs = x.shape[3]
    x = padded(x.transpose(3, 1, 2, 0), padding)
    split = _parted(x)
    if np.max(padding) > 0 or 1 < inputs <= tuning.FEW_INPUTS or (inputs, len(kernel)) == (1, 3):
        # Or XLA pads, parts the colours or scales the pixels again for each slice.
        split = cpu_barrier(split)
    half = (len(kernel) + 1) // 2

    def quickly(split: Split, spread: Spread) -> Places:
        y = _by_winograd(split, spread)
        return zeroed(y, _parted(zero_results(x, kernel, batch_last=True)).reshape(y.shape))

    if winograd.suits(jax.ShapeDtypeStruct((half, half, 4 * inputs, 1), x.dtype)):
        on_cpu = quickly
    else:
        on_cpu = _by_rows if inputs <= tuning.FEW_INPUTS else _directly
    return lax.platform_dependent(split, _spread(kernel), cpu=widened(on_cpu), default=_directly)


def _parted(x: Shaped[Array, "channels rows cols batch"]) -> Split:
    channels, rows, cols, batch = x.shape
    return x.reshape(channels, rows // 2, 2, cols // 2, 2, batch).transpose(2, 4, 0, 1, 3, 5)


def _spread(kernel: Float[Array, "k k inputs outputs"]) -> Spread:
    """The kernel at each of the four places in the larger window."""
    size, _, inputs, outputs = kernel.shape
    # Multiplying by ones and zeros is quicker than padding and transposing such short axes.
    one_hot = np.eye(size * size, dtype=kernel.dtype).reshape(size, size, -1)
    placed = [np.pad(one_hot, ((i, 1 - i), (j, 1 - j), (0, 0))) for i in (0, 1) for j in (0, 1)]
    placer, taps = np.reshape(placed, (-1, size * size)), kernel.reshape(size * size, -1)
    spread = jnp.matmul(placer, taps, precision="highest")
    return spread.reshape(4, size + 1, size + 1, inputs, outputs)


def _matrix(spread: Spread) -> Float[Array, "4*outputs window"]:
    outputs = spread.shape[-1]
    return spread.reshape(4, -1, outputs).swapaxes(1, 2).reshape(4 * outputs, -1)


def _slices(split: Split, side: int) -> list[Float[Array, "2 inputs rows cols batch"]]:
    """Every window's pixels, two at a time and in reading order."""
    rows, cols = (length - side // 2 + 1 for length in split.shape[3:5])
    return [
        split[i % 2, :, :, i // 2 : i // 2 + rows, j : j + cols]
        for i in range(side)
        for j in range(side // 2)
    ]


def _directly(split: Split, spread: Spread) -> Places:
    matrix, slices = _matrix(spread), _slices(split, spread.shape[1])
    product = matrix @ jnp.stack(slices).reshape(matrix.shape[1], -1)
    return product.reshape(4, -1, *slices[0].shape[2:])


def _by_rows(split: Split, spread: Spread) -> Places:
    """The first layer's gradient is a tiny matrix summed over a long axis; rows keep it cached."""
    slices = _slices(split, spread.shape[1])
    rows, cols, batch = slices[0].shape[2:]
    windows = jnp.stack([jnp.moveaxis(piece, 2, 0) for piece in slices], 1)
    # With the matrix stored transposed, its gradient is a product that XLA packs with less copying.
    matrices = copies(_matrix(spread).T, rows)
    product = matrices.swapaxes(1, 2) @ windows.reshape(rows, -1, cols * batch)
    return product.reshape(rows, 4, -1, cols, batch).transpose(1, 2, 0, 3, 4)


def _by_winograd(split: Split, spread: Spread) -> Places:
    """On the split image, the window is a kernel of half the size over four times the channels."""
    _, side, _, inputs, outputs = spread.shape
    size = side // 2
    kernel = spread.reshape(4, size, 2, size, 2, inputs, outputs).transpose(1, 3, 2, 4, 5, 0, 6)
    kernel = kernel.reshape(size, size, 4 * inputs, 4 * outputs)
    y = winograd.convolve(split.reshape(4 * inputs, *split.shape[3:]), kernel, batch_last=True)
    return y.reshape(4, outputs, *y.shape[1:])
