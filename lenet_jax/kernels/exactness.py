"""Keeping a convolution's results at exactly zero where a direct sum gives that.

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


def zero_results(
    x: Float[Array, "outer rows cols inner"],
    kernel: Float[Array, "k k inputs outputs"],
    batch_last: bool,
) -> Bool[Array, "new_outer new_rows new_cols new_inner"]:
    """Where `winograd.convolve(x, kernel, batch_last)` ought to be zero."""
    channel_axis, to_nhwc = (0, (3, 1, 2, 0)) if batch_last else (3, (0, 1, 2, 3))

    def blank_windows(x: Array, kernel: Array) -> Array:
        has_ink = lax.optimization_barrier((x != 0).any(channel_axis, keepdims=True))
        for side in (0, 1):
            shifts = _PLAIN.shifts(has_ink, 1 + side, side, len(kernel))
            has_ink = functools.reduce(jnp.logical_or, shifts)
        return jnp.repeat(~lax.optimization_barrier(has_ink), kernel.shape[3], channel_axis)

    def zero_sums(x: Array, kernel: Array) -> Array:
        return layouts.stock(x.transpose(to_nhwc), kernel, _PLAIN).transpose(to_nhwc) == 0

    x, kernel = lax.stop_gradient((x, kernel))
    return lax.cond(_is_ordinary(kernel), blank_windows, zero_sums, x, kernel)


def zeroed(y: Array, is_zero: Array) -> Array:
    """`y` without its rounding errors in those places. Its derivatives stay as they are."""
    return y - lax.stop_gradient(jnp.where(is_zero, y, 0))


def _is_ordinary(kernel: Array) -> Bool[Array, ""]:
    """Whether only a blank window can sum to zero, as with learnt weights, which all differ.

    A pruned filter has zeros. In one that is ternary or set by hand, the largest size occurs again.
    """
    sizes = jnp.abs(kernel).reshape(-1, kernel.shape[3])
    is_largest = sizes == sizes.max(0, keepdims=True)
    return (sizes.min() > 0) & (is_largest.sum() == kernel.shape[3])
