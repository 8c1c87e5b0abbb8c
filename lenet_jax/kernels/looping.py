"""Many steps in one call."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array

from lenet_jax.kernels import tuning


def scan_first(
    step: Callable[[Any, Array], tuple[Any, Array]],
    state: Any,
    batches: Array,
    count: Array,
    on_cpu: bool,
) -> tuple[Any, Array]:
    """`lax.scan(step, state, batches[:count])`, compiled once for every `count`.

    Each batch gives a loss, or an array of them for a stack of batches. Those past `count` mean
    nothing.
    """
    if on_cpu and len(batches) > 1:

        def take_step(i: Array, carry: tuple[Any, Array]) -> tuple[Any, Array]:
            state, loss = step(carry[0], batches[i])
            return state, carry[1].at[i].set(loss.astype(jnp.float32))

        return lax.fori_loop(0, count, take_step, (state, jnp.zeros(batches.shape[:-1])))

    if on_cpu:  # within even a loop of one step, XLA's own convolutions are ten times slower
        state, loss = step(state, batches[0])
        return state, loss[None]

    # A loop of known length can be unrolled.
    def take_or_skip_step(old: Any, numbered: tuple[Array, Array]) -> tuple[Any, Array]:
        (new, loss), is_real = step(old, numbered[1]), numbered[0] < count
        return jax.tree.map(lambda a, b: a if a is b else jnp.where(is_real, a, b), new, old), loss

    unroll = tuning.steps_unrolled(on_cpu, is_stacked=batches.ndim > 2)
    return lax.scan(take_or_skip_step, state, (jnp.arange(len(batches)), batches), unroll=unroll)
