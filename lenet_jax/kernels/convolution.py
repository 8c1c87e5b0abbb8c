"""Convolution as a matrix product; docs/architecture.md explains why that is fast."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.custom_derivatives import SymbolicZero
from jaxtyping import Array, Float

from lenet_jax.kernels import tuning, winograd
from lenet_jax.kernels.padding import Padding, padded

type Method = Callable[[Array, Array], Array]
"""One way to compute a convolution from a padded image and a kernel."""

LAYOUT = ("NHWC", "HWIO", "NHWC")


@functools.partial(jax.jit, static_argnums=(2, 3, 4))
def convolve(
    x: Float[Array, "batch rows cols inputs"],
    kernel: Float[Array, "high wide inputs outputs"],
    padding: Padding,
    strides: tuple[int, int] = (1, 1),
    keep_zeros: bool = True,
) -> Float[Array, "batch new_rows new_cols outputs"]:
    """`lax.conv_general_dilated(x, kernel, strides, padding)` in the NHWC layout.

    Without `keep_zeros`, a result that should be exactly zero may be a rounding error instead.
    """
    method = functools.partial(_by_patches, strides=strides)
    if len(x) >= tuning.VECTOR_BATCH and strides == (1, 1) and winograd.suits(kernel):
        quick = functools.partial(winograd.convolve, batch_last=False)
        method = with_derivative(method, quick) if keep_zeros else quick

    def on_cpu(x: Array, kernel: Array) -> Array:
        # Here XLA's own convolution is tens of times slower to differentiate inside a loop.
        return method(padded(x, padding), kernel)

    def elsewhere(x: Array, kernel: Array) -> Array:
        return lax.conv_general_dilated(x, kernel, strides, padding, dimension_numbers=LAYOUT)

    return lax.platform_dependent(x, kernel, cpu=on_cpu, default=elsewhere)


def with_derivative(direct: Method, quick: Method) -> Method:
    """`direct`, but differentiated as `quick` is whenever the image's gradient is wanted.

    The values stay those of `direct`, in which a blank window gives exactly zero. A rounding error
    there would switch a ReLU on, and so change the gradient by far more than rounding.
    """

    def rule(primals: tuple[Array, Array], tangents: tuple[Any, Any]) -> tuple[Array, Array]:
        (x, kernel), (x_dot, kernel_dot) = primals, tangents
        if isinstance(x_dot, SymbolicZero):
            return jax.jvp(functools.partial(direct, x), (kernel,), (kernel_dot,))
        if isinstance(kernel_dot, SymbolicZero):
            return direct(x, kernel), quick(x_dot, kernel)
        return direct(x, kernel), jax.jvp(quick, primals, tangents)[1]

    method = jax.custom_jvp(direct)
    method.defjvp(rule, symbolic_zeros=True)
    return method


def _by_patches(x: Array, kernel: Array, strides: tuple[int, int]) -> Array:
    """Join shifted copies of `x` as further channels, first across and then down."""
    *_, inputs, outputs = kernel.shape
    # Copies are quick when the innermost axis is long, so a lone channel goes outermost.
    channel_axis, row_axis = (0, 2) if inputs == 1 else (3, 1)
    patches = jnp.moveaxis(x, 3, channel_axis)
    for side in (1, 0):
        axis, size = row_axis + side, kernel.shape[side]
        patches = lax.optimization_barrier(patches)  # or XLA computes it again for each shift
        length = patches.shape[axis] - size + 1
        shifts = [
            lax.slice_in_dim(patches, i, i + length, strides[side], axis) for i in range(size)
        ]
        patches = jnp.concatenate(shifts, channel_axis)
    patches, matrix = jnp.moveaxis(patches, channel_axis, 3), kernel.reshape(-1, outputs)
    return (patches.reshape(-1, len(matrix)) @ matrix).reshape(*patches.shape[:3], outputs)
