"""Convolutions made of shifted copies of the image. Each equals `lax.conv_general_dilated`."""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array

from lenet_jax.kernels.barrier import copies
from lenet_jax.kernels.padding import padded
from lenet_jax.kernels.windows import Window


def by_sum(x: Array, kernel: Array, window: Window) -> Array:
    """Multiply each copy by its tap and add them up, which XLA does in one loop with what follows.

    This suits windows of few values. The channels may be in groups.
    """
    high, wide, inputs, outputs = kernel.shape
    x = lax.optimization_barrier(padded(x, window.padding))  # or XLA pads again for each shift
    outputs_per_group = outputs * inputs // x.shape[3]
    taps = jnp.expand_dims(kernel, (3, 4, 5))  # each now has the axes of an image
    terms = [
        jnp.repeat(shifted[..., k::inputs], outputs_per_group, 3) * taps[i, j, k]
        for i, rows in enumerate(window.shifts(x, 1, 0, high))
        for j, shifted in enumerate(window.shifts(rows, 2, 1, wide))
        for k in range(inputs)
    ]
    return sum(terms[1:], terms[0])


def by_patches(x: Array, kernel: Array, window: Window) -> Array:
    """Join the copies as further channels, and multiply those by the kernel as a matrix."""
    patches = _joined(padded(x, window.padding), kernel, window, channel_axis=3)
    matrix = kernel.reshape(-1, kernel.shape[3])
    return (patches.reshape(-1, len(matrix)) @ matrix).reshape(*patches.shape[:3], kernel.shape[3])


def by_planes(x: Array, kernel: Array, window: Window) -> Array:
    """The same for few channels. Copies are quick when the innermost axis is long, so the channels
    go in front; and with a product for each image, the kernel's gradient stays in the cache."""
    planes = padded(lax.optimization_barrier(jnp.moveaxis(x, 3, 1)), window.padding, row_axis=2)
    patches = _joined(planes, kernel, window, channel_axis=1)
    matrices = copies(kernel.reshape(-1, kernel.shape[3]), len(x))
    y = jnp.einsum("btp,bto->bpo", lax.collapse(patches, 2), matrices)
    return y.reshape(len(x), *patches.shape[2:], kernel.shape[3])


def _joined(x: Array, kernel: Array, window: Window, channel_axis: int) -> Array:
    """First across and then down, which gives the order of the kernel's own values."""
    row_axis = 2 if channel_axis == 1 else 1
    for side in (1, 0):
        x = lax.optimization_barrier(x)  # or XLA computes it again for each shift
        shifts = window.shifts(x, row_axis + side, side, kernel.shape[side])
        x = jnp.concatenate(shifts, channel_axis)
    return x
