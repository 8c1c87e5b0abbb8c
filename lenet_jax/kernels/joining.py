"""Treating all of a tree's arrays as one vector, so that one sum or one loop serves them all."""

from collections.abc import Callable
from typing import Any

import jax
from jax import lax
from jax.flatten_util import ravel_pytree

from lenet_jax.kernels.barrier import cpu_barrier


def sum_over_devices(arrays: Any, axis_name: str) -> Any:
    """`lax.psum(arrays, axis_name)`, as one vector, since each sum makes the devices wait."""
    vector, parted = _joined(arrays)
    return parted(lax.psum(vector, axis_name))


def on_one_vector(optimizer: Any) -> Any:
    """`optax.flatten(optimizer)`."""
    import optax  # here, so that importing the model does not load it

    def update(updates: Any, state: Any, params: Any = None) -> tuple[Any, Any]:
        vector, parted = _joined(updates)
        vector, state = optimizer.update(vector, state, _joined(params)[0])
        return parted(vector), state

    return optax.GradientTransformation(lambda params: optimizer.init(_joined(params)[0]), update)


def _joined(arrays: Any) -> tuple[jax.Array, Callable[[Any], Any]]:
    # The barriers make joining a plain copy. With anything fused into it, even a reshape, XLA
    # chooses among the arrays anew for each number, which can take ten times a whole step.
    vector, unravel = ravel_pytree(cpu_barrier(jax.tree.map(jax.numpy.ravel, arrays)))

    def parted(vector: Any) -> Any:
        return jax.tree.map(lambda part, like: part.reshape(like.shape), unravel(vector), arrays)

    return cpu_barrier(vector), parted
