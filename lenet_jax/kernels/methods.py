"""Making one way of computing a convolution out of others."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero
from jaxtyping import Array

type Method = Callable[[Array, Array], Array]
"""One way to compute a convolution from an image and a kernel."""


def with_derivatives(values: Method, of_image: Method, of_kernel: Method) -> Method:
    """`values`, but differentiated as the other two are, for whichever gradients are wanted."""

    def rule(primals: tuple[Array, Array], tangents: tuple[Any, Any]) -> tuple[Array, Array]:
        (x, kernel), (x_dot, kernel_dot) = primals, tangents
        # A convolution is linear in each, so its derivative is the convolution of the change.
        if isinstance(x_dot, SymbolicZero):
            tangent = of_kernel(x, kernel_dot)
        elif isinstance(kernel_dot, SymbolicZero):
            tangent = of_image(x_dot, kernel)
        else:
            tangent = of_image(x_dot, kernel) + of_kernel(x, kernel_dot)
        return method(x, kernel), tangent

    method = jax.custom_jvp(values)
    method.defjvp(rule, symbolic_zeros=True)
    return method


def widened(method: Method) -> Method:
    """`method` in at least float32, as XLA's own convolution adds up. In bfloat16, a sum of ones
    would stop at 256."""

    def wide_method(x: Array, kernel: Array) -> Array:
        wide = jnp.promote_types(x.dtype, jnp.float32)
        return method(x.astype(wide), kernel.astype(wide)).astype(x.dtype)

    return wide_method
