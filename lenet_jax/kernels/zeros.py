"""Keeping gradients that should be exactly zero at zero, through Winograd's transforms.

Its last transform adds up large terms that cancel, and leaves a rounding error where the true sum
is zero. Adam and Lion would scale that error up to a whole step. Removing it is not linear, and
`jax.custom_vjp` would rule out forward mode, so it is a primitive with a transpose of its own.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jaxtyping import Array, Float

from lenet_jax.kernels import tuning

type Matrices = tuple[np.ndarray, ...]
type Transform = Callable[[Matrices, Array], Array]
"""Applies one matrix along an array's first axis and another along its second."""


def keeping_zero_gradients(
    transform: Transform, matrices: Matrices, x: Float[Array, "rows cols count"]
) -> Float[Array, "new_rows new_cols count"]:
    """`transform(matrices, x)`. In its gradient, what is within rounding of zero is zero."""
    hashable = tuple(tuple(map(tuple, matrix.tolist())) for matrix in matrices)
    return _primitive.bind(x, transform=transform, matrices=hashable)


def _apply(x: Array, *, transform: Transform, matrices: Any) -> Array:
    return transform(tuple(map(np.array, matrices)), x)


def _shape(x: Any, *, transform: Transform, matrices: Any) -> Any:
    return x.update(shape=(*map(len, matrices), x.shape[2]))


def _transpose(cotangent: Array, _: Any, *, transform: Transform, matrices: Any) -> list[Array]:
    transposed = tuple(np.array(matrix).T for matrix in matrices)
    gradient = transform(transposed, cotangent)
    terms = transform(tuple(map(np.abs, transposed)), jnp.abs(cotangent))
    is_noise = jnp.abs(gradient) < tuning.ROUNDING_ERRORS * jnp.finfo(terms.dtype).eps * terms
    # Subtracting the noise, rather than selecting zero, leaves second derivatives as they are.
    return [gradient - lax.stop_gradient(jnp.where(is_noise, gradient, 0))]


def _map(arrays: Any, axes: Any, **params: Any) -> tuple[Array, int]:
    x = jnp.moveaxis(arrays[0], axes[0], 2)
    y = _primitive.bind(x.reshape(*x.shape[:2], -1), **params)
    return y.reshape(*y.shape[:2], *x.shape[2:]), 2


_primitive = Primitive("winograd_transform")
_primitive.def_impl(jax.jit(_apply, static_argnames=("transform", "matrices")))
_primitive.def_abstract_eval(_shape)
mlir.register_lowering(_primitive, mlir.lower_fun(_apply, multiple_results=False))
ad.deflinear2(_primitive, _transpose)
batching.primitive_batchers[_primitive] = _map
