"""Keeping a convolution's results at exactly zero where there is nothing to add up.

Winograd's method leaves a rounding error there, from the pixels nearby. That would switch a ReLU
on, and so change the gradient by far more than rounding.
"""

import functools

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from lenet_jax.kernels import layouts
from lenet_jax.kernels.windows import Window

_PLAIN = Window(((0, 0), (0, 0)))


def blank_results(
    x: Float[Array, "outer rows cols inner"],
    kernel: Float[Array, "k k inputs outputs"],
    batch_last: bool,
) -> Bool[Array, "new_outer new_rows new_cols new_inner"]:
    """Where every product in an unpadded convolution is zero, in `winograd.convolve`'s layouts."""
    size, outputs, channel_axis = len(kernel), kernel.shape[3], 0 if batch_last else 3

    def by_counting(has_ink: Array) -> Array:
        order = (3, 1, 2, 0) if batch_last else (0, 1, 2, 3)
        ones = has_ink.transpose(order).astype(jnp.float32), (kernel != 0).astype(jnp.float32)
        return layouts.stock(*ones, _PLAIN).transpose(order) == 0

    def by_windows(has_ink: Array) -> Array:
        has_ink = lax.optimization_barrier(has_ink.any(channel_axis, keepdims=True))
        for side in (0, 1):
            has_ink = functools.reduce(jnp.logical_or, _PLAIN.shifts(has_ink, 1 + side, side, size))
        return jnp.repeat(~lax.optimization_barrier(has_ink), outputs, channel_axis)

    # Unless the kernel is pruned, only a blank window gives such a result.
    return lax.cond((kernel != 0).all(), by_windows, by_counting, x != 0)


def zeroed(y: Array, is_blank: Array) -> Array:
    """`y` without its rounding errors in those places. Its derivatives stay as they are."""
    return y - lax.stop_gradient(jnp.where(is_blank, y, 0))
