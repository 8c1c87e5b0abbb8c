"""Making a network behave, on a padded share of a batch, as it would on the batch itself.

Every step has one shape, so a short batch is padded, and each device gets a share of it. Only two
kinds of layer can tell: batch norm, which averages over the batch, and dropout, which draws for it.
"""

import contextlib
import contextvars
from collections.abc import Callable, Iterator
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Bool, Float, Int

from lenet_jax import kernels


class Share(struct.PyTreeNode):
    """Which part of a training batch some rows are."""

    is_real: Bool[Array, " rows"]
    """False for padding."""
    places: Int[Array, " rows"]
    """Each row's place in the whole batch."""
    axis_name: str | None = struct.field(pytree_node=False, default=None)
    """The axis of the devices, if others hold the rest of the batch."""
    piece: int | None = struct.field(pytree_node=False, default=None)
    """How many rows to work on at a time, if not all."""

    @classmethod
    def whole(cls, rows: int) -> "Share":
        """A batch that is neither padded nor divided."""
        return cls(jnp.ones(rows, bool), jnp.arange(rows))

    def keys(self, key: Array) -> Array:
        """A random key for each row, which depends on its place and not on its device."""
        return jax.vmap(jax.random.fold_in, (None, 0))(key, self.places)


_current: contextvars.ContextVar[Share | None] = contextvars.ContextVar("share", default=None)


@contextlib.contextmanager
def sharing(share: Share) -> Iterator[None]:
    """Within this, batch norm and dropout, ours and Flax's, know that their rows are `share`."""
    token = _current.set(share)
    try:
        with nn.intercept_methods(_intercept):
            yield
    finally:
        _current.reset(token)


def batch_moments(sums: Float[Array, "3 channels rows"]) -> tuple[Array, Array, Array]:
    """Each channel's mean, variance and number of values, over the real rows of the whole batch.

    `sums` are the rows' `kernels.channel_sums`.
    """
    share = _current.get()
    totals = (jnp.where(share.is_real[None, None], sums, 0) if share else sums).sum(-1)
    if share and share.axis_name:
        totals = jax.lax.psum(totals, share.axis_name)
    count = jnp.maximum(totals[0], 1)
    mean = totals[1] / count
    return mean, jnp.maximum(totals[2] / count - mean * mean, 0), count


def _intercept(call: Callable[..., Any], args: Any, kwargs: Any, context: Any) -> Any:
    replacement = _REPLACEMENTS.get(type(context.module))
    result = None
    if replacement and context.method_name == "__call__" and args:
        share = _current.get()
        if share and jnp.shape(args[0])[:1] == share.places.shape:
            result = replacement(context.module, call, share, *args, **kwargs)
    return call(*args, **kwargs) if result is None else result


def _batch_norm(
    layer: nn.BatchNorm,
    call: Any,
    share: Share,
    x: Array,
    use_running_average: Any = None,
    **more: Any,
) -> Array | None:
    """`nn.BatchNorm` with the whole batch's statistics, or None where it should run as it is."""
    frozen = nn.merge_param("use_running_average", layer.use_running_average, use_running_average)
    if frozen or more.get("mask") is not None or layer.axis_name or not isinstance(layer.axis, int):
        return None
    if (channel_axis := layer.axis % x.ndim) == 0:
        return None
    wide = x.astype(jnp.promote_types(x.dtype, jnp.float32))
    mean, var, _ = batch_moments(kernels.channel_sums(wide, channel_axis, 0))
    for name, value in {"mean": mean, "var": var}.items():
        running = layer.momentum * layer.get_variable("batch_stats", name)
        layer.put_variable("batch_stats", name, running + (1 - layer.momentum) * value)
    variables = {**layer.variables, "batch_stats": {"mean": mean, "var": var}}
    normalised: Any = layer.clone(use_running_average=True).apply(variables, x)
    return normalised


def _dropout(
    layer: nn.Dropout, call: Any, share: Share, x: Array, deterministic: Any = None, rng: Any = None
) -> Array | None:
    """`nn.Dropout` with a key for each example, or None where it should run as it is."""
    is_off = nn.merge_param("deterministic", layer.deterministic, deterministic) or not layer.rate
    if is_off or 0 in [axis % x.ndim for axis in layer.broadcast_dims]:
        return None
    keys = share.keys(layer.make_rng(layer.rng_collection) if rng is None else rng)
    return jax.vmap(lambda row, key: call(row[None], deterministic, key)[0])(x, keys)


_REPLACEMENTS: dict[type, Callable[..., Array | None]] = {
    nn.BatchNorm: _batch_norm,
    nn.Dropout: _dropout,
}
