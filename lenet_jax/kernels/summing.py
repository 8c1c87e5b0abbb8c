"""Adding arrays up across devices."""

from typing import Any

import jax
from jax import lax
from jax.flatten_util import ravel_pytree

from lenet_jax.kernels.barrier import cpu_barrier


def sum_over_devices(arrays: Any, axis_name: str) -> Any:
    """`lax.psum(arrays, axis_name)`, as one vector, since each sum makes the devices wait."""
    # The barrier makes joining the arrays a plain copy, with no arithmetic fused into it.
    vector, unravel = ravel_pytree(cpu_barrier(jax.tree.map(jax.numpy.ravel, arrays)))
    sums = unravel(lax.psum(vector, axis_name))
    return jax.tree.map(lambda total, array: total.reshape(array.shape), sums, arrays)
