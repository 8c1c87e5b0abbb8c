"""Telling XLA's CPU compiler where not to fuse."""

from typing import TypeVar

from jax import lax

_Tree = TypeVar("_Tree")


def cpu_barrier(arrays: _Tree) -> _Tree:
    """The same arrays, but on CPU they are written to memory here, and so are their gradients.

    There one awkward operation can stop a whole fused loop from being vectorised. On a GPU every
    loop more is a kernel more, so this does nothing.
    """
    return lax.platform_dependent(arrays, cpu=lax.optimization_barrier, default=lambda same: same)
