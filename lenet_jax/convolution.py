"""Convolution as matrix products; docs/architecture.md explains why these forms are fast."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from lenet_jax import winograd

Padding = tuple[tuple[int, int], tuple[int, int]]
"""Rows above and below, and columns left and right. A negative number crops."""

_Form = Callable[[Array, Array], Array]


@functools.partial(jax.jit, static_argnums=2)
def convolve(
    x: Float[Array, "batch rows cols inputs"],
    kernel: Float[Array, "k k inputs outputs"],
    padding: Padding,
) -> Float[Array, "batch new_rows new_cols outputs"]:
    """An ordinary convolution."""
    form = _by_patches
    if len(kernel) == 3 and _suits_winograd(x, x.shape[3]):
        form = _differentiated_as(functools.partial(winograd.convolve, batch_last=False), form)

    def on_cpu(x: Array, kernel: Array) -> Array:
        # Here XLA's own convolution is tens of times slower to differentiate inside a loop.
        return form(_padded(x, padding), kernel)

    def elsewhere(x: Array, kernel: Array) -> Array:
        layout = ("NHWC", "HWIO", "NHWC")
        return lax.conv_general_dilated(x, kernel, (1, 1), padding, dimension_numbers=layout)

    return lax.platform_dependent(x, kernel, cpu=on_cpu, default=elsewhere)


@functools.partial(jax.jit, static_argnums=2)
def convolve_folded(
    x: Float[Array, "batch rows cols inputs"],
    kernel: Float[Array, "k k inputs outputs"],
    padding: Padding,
) -> Float[Array, "4 outputs pooled_rows pooled_cols batch"]:
    """Convolve to an even size, giving the four places of each 2x2 pooling window. `k` is odd.

    Together the four see a window one pixel larger than the kernel, at stride 2. With rows and
    columns split into even and odd, those windows are a few unit-stride slices, and with the batch
    innermost every slice is a plain vector copy.
    """
    batch, inputs = len(x), x.shape[3]
    on_cpu = _folded_by_rows if inputs == 1 else _folded
    if len(kernel) in (3, 5) and _suits_winograd(x, 4 * inputs):
        on_cpu = _differentiated_as(_folded_by_winograd, on_cpu)
    x = _padded(x.transpose(3, 1, 2, 0), padding)
    split = x.reshape(inputs, -1, 2, x.shape[2] // 2, 2, batch).transpose(2, 4, 0, 1, 3, 5)
    if np.max(padding) > 0:  # or XLA would pad again for each slice
        split = lax.optimization_barrier(split)
    return lax.platform_dependent(split, _spread(kernel), cpu=on_cpu, default=_folded)


def _padded(x: Array, padding: Padding) -> Array:
    widths = [(*sides, 0) for sides in ((0, 0), *padding, (0, 0))]
    return lax.pad(x, np.zeros((), x.dtype), widths)


def _suits_winograd(x: Array, inputs: int) -> bool:
    """Whether the products outweigh the transforms, and there is precision to spare."""
    return len(x) >= 8 and inputs >= 16 and x.dtype.itemsize >= 4


def _differentiated_as(quicker: _Form, exact: _Form) -> _Form:
    """`exact`, with the derivatives of `quicker`.

    The values must stay `exact`'s: `quicker` rounds equal windows differently, so on a blank
    background it would break the ties that pooling and ReLU go by.
    """
    form = jax.custom_jvp(exact)
    form.defjvp(lambda primals, tangents: (form(*primals), jax.jvp(quicker, primals, tangents)[1]))
    return form


def _by_patches(x: Array, kernel: Array) -> Array:
    size, _, inputs, outputs = kernel.shape
    # Copies are quick when the innermost axis is long, so a lone channel goes outermost.
    channels, sides = (0, (3, 2)) if inputs == 1 else (3, (2, 1))
    patches = jnp.moveaxis(x, 3, channels)
    for side in sides:
        # The barrier keeps XLA from computing what came before once for each shift.
        whole, length = lax.optimization_barrier(patches), patches.shape[side] - size + 1
        shifts = [lax.slice_in_dim(whole, i, i + length, axis=side) for i in range(size)]
        patches = jnp.concatenate(shifts, channels)
    patches, matrix = jnp.moveaxis(patches, channels, 3), kernel.reshape(-1, outputs)
    return (patches.reshape(-1, len(matrix)) @ matrix).reshape(*patches.shape[:3], outputs)


def _spread(kernel: Float[Array, "k k inputs outputs"]) -> Float[Array, "4 k+1 k+1 inputs outputs"]:
    """The kernel at each of the four places in the larger window."""
    size, _, inputs, outputs = kernel.shape
    unit = np.eye(size * size, dtype=kernel.dtype).reshape(size, size, -1)
    placed = [np.pad(unit, ((i, 1 - i), (j, 1 - j), (0, 0))) for i in (0, 1) for j in (0, 1)]
    # Multiplying by ones and zeros is quicker than padding and transposing such short axes.
    choice = np.reshape(placed, (-1, size * size))
    spread = jnp.matmul(choice, kernel.reshape(size * size, -1), precision="highest")
    return spread.reshape(4, size + 1, size + 1, inputs, outputs)


def _factors(split: Array, spread: Array) -> tuple[Array, list[Array]]:
    """A matrix with a row per place and output, and the slices that make up the windows.

    The pixels come in reading order. Each place then adds up the same terms in the same order, and
    places that see equal pixels tie exactly.
    """
    _, side, _, _, outputs = spread.shape
    rows, cols = (length - side // 2 + 1 for length in split.shape[3:5])
    slices = [
        split[i % 2, :, :, i // 2 : i // 2 + rows, j : j + cols]
        for i in range(side)
        for j in range(side // 2)
    ]
    return spread.reshape(4, -1, outputs).swapaxes(1, 2).reshape(4 * outputs, -1), slices


def _folded(split: Array, spread: Array) -> Array:
    matrix, slices = _factors(split, spread)
    product = matrix @ jnp.stack(slices).reshape(matrix.shape[1], -1)
    return product.reshape(4, -1, *slices[0].shape[2:])


def _folded_by_rows(split: Array, spread: Array) -> Array:
    """The first layer's gradient is a tiny matrix summed over a long axis; rows keep it cached."""
    matrix, slices = _factors(split, spread)
    rows, cols, batch = slices[0].shape[2:]
    windows = jnp.stack([jnp.moveaxis(piece, 2, 0) for piece in slices], 1)
    matrices = jnp.broadcast_to(lax.optimization_barrier(matrix), (rows, *matrix.shape))
    product = matrices @ windows.reshape(rows, matrix.shape[1], cols * batch)
    return product.reshape(rows, 4, -1, cols, batch).transpose(1, 2, 0, 3, 4)


def _folded_by_winograd(split: Array, spread: Array) -> Array:
    """On the split image, the larger window is a small kernel over four times the channels."""
    _, side, _, inputs, outputs = spread.shape
    size = side // 2
    kernel = spread.reshape(4, size, 2, size, 2, inputs, outputs).transpose(1, 3, 2, 4, 5, 0, 6)
    kernel = kernel.reshape(size, size, 4 * inputs, 4 * outputs)
    y = winograd.convolve(split.reshape(4 * inputs, *split.shape[3:]), kernel, batch_last=True)
    return y.reshape(4, outputs, *y.shape[1:])
