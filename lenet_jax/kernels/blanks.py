"""Keeping a convolution's results at exactly zero where there is nothing to add up.

Winograd's method leaves a rounding error there, from the pixels nearby. That would switch a ReLU
on, and so change the gradient by far more than rounding.
"""

import functools
import math

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, UInt32

from lenet_jax.kernels.windows import Window

_PLAIN = Window(((0, 0), (0, 0)))


def blank_results(
    x: Float[Array, "outer rows cols inner"],
    kernel: Float[Array, "k k inputs outputs"],
    batch_last: bool,
) -> Bool[Array, "new_outer new_rows new_cols new_inner"]:
    """Where every product in an unpadded convolution is zero, in `winograd.convolve`'s layouts."""
    size, channel_axis = len(kernel), 0 if batch_last else 3
    pixels, taps = lax.optimization_barrier((_bits(x, channel_axis), _bits(kernel, 2)))
    row_axis, others = (0, (1, 2, 3)) if batch_last else (1, (0, 1, 2))
    # A tap and a pixel have a bit in common if both have a value other than zero in some channel.
    meetings = [
        jnp.expand_dims(shifted, channel_axis) & jnp.expand_dims(taps[word, i, j], others)
        for word in range(len(pixels))
        for i, rows in enumerate(_PLAIN.shifts(pixels[word], row_axis, 0, size))
        for j, shifted in enumerate(_PLAIN.shifts(rows, row_axis + 1, 1, size))
    ]
    return lax.optimization_barrier(functools.reduce(jnp.bitwise_or, meetings) == 0)


def zeroed(y: Array, is_blank: Array) -> Array:
    """`y` without its rounding errors in those places. Its derivatives stay as they are."""
    return y - lax.stop_gradient(jnp.where(is_blank, y, 0))


def _bits(array: Array, axis: int) -> UInt32[Array, "words *others"]:
    """A bit for each channel that is not zero, so that one "and" stands for 32 products."""
    channels = array.shape[axis]
    bits, words = min(channels, 32), math.ceil(channels / 32)
    filling = [(0, -channels % bits if each == axis else 0) for each in range(array.ndim)]
    flags = jnp.pad(array != 0, filling).astype(jnp.uint32)
    flags = flags.reshape(*array.shape[:axis], words, bits, *array.shape[axis + 1 :])
    flags <<= lax.broadcasted_iota(jnp.uint32, flags.shape, axis + 1)
    return jnp.moveaxis(flags.sum(axis + 1, jnp.uint32), axis, 0)
