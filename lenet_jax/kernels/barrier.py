"""Telling XLA's CPU compiler where not to fuse."""

import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental.layout import Layout, with_layout_constraint
from jaxtyping import Array, ArrayLike, Float


def cpu_barrier[Tree](arrays: Tree) -> Tree:
    """The same arrays, but on CPU they are written to memory here, and so are their gradients.

    There one awkward operation can stop a whole fused loop from being vectorised. On a GPU every
    loop more is a kernel more, so this does nothing.
    """
    return lax.platform_dependent(arrays, cpu=lax.optimization_barrier, default=lambda same: same)


def written_out(x: Array) -> Array:
    """`x`, in memory in the order of its axes, and its gradient likewise.

    Otherwise XLA merges a transpose and a reshape into one slow copy, or makes two copies.
    """
    in_order = Layout(tuple(range(x.ndim)))
    x = lax.optimization_barrier(with_layout_constraint(x, in_order))
    return with_layout_constraint(x, in_order)


def copies(matrix: Float[ArrayLike, "m n"], count: int) -> Float[Array, "count m n"]:
    """A stack of one matrix, so that its product with another stack goes a matrix at a time.

    XLA would merge those into a single product, for which it copies the whole stack at each step.
    With glibc's allocator such copies can pile up to hundreds of megabytes.
    """
    return lax.optimization_barrier(jnp.broadcast_to(matrix, (count, *np.shape(matrix))))
