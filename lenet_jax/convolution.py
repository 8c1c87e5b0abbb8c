"""Convolution as a matrix product; docs/architecture.md explains why that is fast."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.custom_derivatives import SymbolicZero
from jaxtyping import Array, Float

from lenet_jax import winograd

Padding = tuple[tuple[int, int], tuple[int, int]]
"""Rows above and below, and columns left and right. A negative number crops."""

Method = Callable[[Array, Array], Array]
"""One way to compute a convolution from a padded image and a kernel."""

VECTOR_BATCH = 4
"""From this size on, a batch is worth rearranging for."""


@functools.partial(jax.jit, static_argnums=2)
def convolve(
    x: Float[Array, "batch rows cols inputs"],
    kernel: Float[Array, "k k inputs outputs"],
    padding: Padding,
) -> Float[Array, "batch new_rows new_cols outputs"]:
    """An ordinary convolution."""
    method = by_patches
    if len(x) >= VECTOR_BATCH and winograd.suits(len(kernel), x.shape[3], x.dtype):
        derivative = functools.partial(winograd.convolve, batch_last=False)
        method = with_derivative(method, method, derivative)

    def on_cpu(x: Array, kernel: Array) -> Array:
        # Here XLA's own convolution is tens of times slower to differentiate inside a loop.
        return method(padded(x, padding), kernel)

    def elsewhere(x: Array, kernel: Array) -> Array:
        layout = ("NHWC", "HWIO", "NHWC")
        return lax.conv_general_dilated(x, kernel, (1, 1), padding, dimension_numbers=layout)

    return lax.platform_dependent(x, kernel, cpu=on_cpu, default=elsewhere)


def padded(x: Float[Array, "outer rows cols inner"], padding: Padding) -> Array:
    """`x` amid zeros."""
    widths = [(*sides, 0) for sides in ((0, 0), *padding, (0, 0))]
    return lax.pad(x, np.zeros((), x.dtype), widths)


def with_derivative(usual: Method, value: Method, derivative: Method) -> Method:
    """`usual`, except that when the image is differentiated the other two share the work.

    Pooling's ties then decide where the gradient goes, so `value` must round equal windows alike.
    `derivative` need not, and can be quicker.
    """

    def rule(primals: tuple[Array, Array], tangents: tuple[Any, Any]) -> tuple[Array, Array]:
        (x, kernel), (x_dot, kernel_dot) = primals, tangents
        if isinstance(x_dot, SymbolicZero):
            return jax.jvp(functools.partial(usual, x), (kernel,), (kernel_dot,))
        if isinstance(kernel_dot, SymbolicZero):
            return value(x, kernel), derivative(x_dot, kernel)
        return value(x, kernel), jax.jvp(derivative, primals, tangents)[1]

    method = jax.custom_jvp(usual)
    method.defjvp(rule, symbolic_zeros=True)
    return method


def by_patches(x: Array, kernel: Array) -> Array:
    """Join shifted copies of `x` as further channels, first across and then down."""
    size, _, inputs, outputs = kernel.shape
    # Copies are quick when the innermost axis is long, so a lone channel goes outermost.
    channel_axis, row_axis = (0, 2) if inputs == 1 else (3, 1)
    patches = jnp.moveaxis(x, 3, channel_axis)
    for axis in (row_axis + 1, row_axis):
        patches = lax.optimization_barrier(patches)  # or XLA computes it again for each shift
        length = patches.shape[axis] - size + 1
        shifts = [lax.slice_in_dim(patches, i, i + length, axis=axis) for i in range(size)]
        patches = jnp.concatenate(shifts, channel_axis)
    patches, matrix = jnp.moveaxis(patches, channel_axis, 3), kernel.reshape(-1, outputs)
    return (patches.reshape(-1, len(matrix)) @ matrix).reshape(*patches.shape[:3], outputs)
