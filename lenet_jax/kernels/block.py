"""A convolution with the bias, batch norm, activation and pool after it, computed as one."""

import functools
import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from lenet_jax.architecture import ACTIVATIONS, Pooling
from lenet_jax.kernels import tuning
from lenet_jax.kernels.barrier import cpu_barrier
from lenet_jax.kernels.convolution import convolve
from lenet_jax.kernels.folding import convolve_folded
from lenet_jax.kernels.padding import Padding
from lenet_jax.kernels.pieces import by_pieces
from lenet_jax.kernels.pooling import average, largest, places_of
from lenet_jax.kernels.windows import Window

type Elementwise = Callable[[Array], Array]
type Norm = Callable[[Float[Array, "3 channels batch"]], tuple[Array, Array]]
"""From the `channel_sums` of a convolution without its bias, a gain and an offset per channel."""

RISING = (
    jax.nn.identity,
    *(getattr(jax.nn, n) for n, traits in ACTIVATIONS.items() if traits.rising),
)
"""These commute with max-pooling, so they can run after it, on a quarter of the values."""


def conv_block(
    x: Float[Array, "batch rows cols inputs"],
    kernel: Float[Array, "high wide inputs outputs"],
    bias: Float[Array, " outputs"],
    padding: Padding,
    activation: Elementwise,
    pooling: Pooling | None,
    norm: Norm | None = None,
) -> Float[Array, "batch new_rows new_cols outputs"]:
    """In plain terms::

    z = lax.conv_general_dilated(x, kernel, (1, 1), padding)
    gain, offset = norm(channel_sums(z)) if norm else (1, bias)
    z = activation(z * gain + offset)
    return nn.max_pool(z, (2, 2), (2, 2))  # or nn.avg_pool, or z itself
    """
    if norm is None and activation in RISING:
        return _compiled(x, kernel, bias, padding, activation, pooling)  # quick outside `jit` too
    # Any other activation may be a new closure at each call, which would be compiled each time.
    return _block(x, kernel, bias, padding, activation, pooling, norm)


def channel_sums(x: Array, channel_axis: int, batch_axis: int) -> Float[Array, "3 channels batch"]:
    """For each channel of each example: how many values it has, their sum, and their squares'."""
    others = tuple(axis for axis in range(x.ndim) if axis not in (channel_axis, batch_axis))
    # The barrier keeps whatever follows out of the backward pass's loop over every value.
    sums = cpu_barrier(jnp.stack([x.sum(others), (x * x).sum(others)]))
    sums = sums if channel_axis < batch_axis else sums.swapaxes(1, 2)
    return jnp.concatenate([jnp.full_like(sums[:1], math.prod(np.take(x.shape, others))), sums])


def flatten(x: Float[Array, "batch *features"]) -> Float[Array, "batch features"]:
    """`x.reshape(len(x), -1)`, in a way that lets a folded block's batch stay innermost."""
    features = math.prod(x.shape[1:])
    if x.ndim == 4 and 1 < x.shape[-1] <= tuning.VECTOR:
        return x.transpose(1, 2, 3, 0).reshape(features, len(x)).T
    return x.reshape(len(x), features)


def _block(
    x: Array,
    kernel: Array,
    bias: Array,
    padding: Padding,
    activation: Elementwise,
    pooling: Pooling | None,
    norm: Norm | None = None,
) -> Array:
    # Pooling drops an odd last row or column, so only batch norm's statistics need it computed.
    odd_row, odd_col = (np.add(x.shape[1:3], np.sum(padding, 1)) - kernel.shape[:2] + 1) % 2
    if pooling and not norm:
        (top, bottom), (left, right) = padding
        padding = (top, bottom - int(odd_row)), (left, right - int(odd_col))
    folded = pooling and not (norm and (odd_row or odd_col)) and tuning.folds(len(x), *kernel.shape)
    if folded:
        z = convolve_folded(x, kernel, padding)
    else:
        z = convolve(x, kernel, Window(padding), keep_zeros=norm is None)
    # Counted from the end, the channels are in the same place before and after pooling.
    axis, batch_axis = (-4, 4) if folded else (-1, 0)
    gain, offset = norm(channel_sums(z, z.ndim + axis, batch_axis)) if norm else (None, bias)

    def pool(z: Array) -> Array:
        return (largest if pooling == "max" else average)(z if folded else places_of(z))

    def activate(z: Array, gain: Array | None) -> Array:
        z = z if gain is None else z * _along(gain, z, axis)
        return activation(z + _along(offset, z, axis))

    if pooling != "max" or activation not in RISING:
        z = pool(activate(z, gain)) if pooling else activate(z, gain)
    elif gain is None:
        z = activate(pool(z), None)
    else:
        sign = jnp.where(gain < 0, -1.0, 1.0)  # a negative gain makes the least the largest
        z = activate(pool(z * _along(sign, z, axis)), gain * sign)
    if norm or pooling != "max":
        # Else XLA recomputes the next layer's input gradient for each place and each use.
        z = cpu_barrier(z)
    return z.transpose(3, 1, 2, 0) if folded else z


@functools.partial(jax.jit, static_argnums=(3, 4, 5))
def _compiled(
    x: Array,
    kernel: Array,
    bias: Array,
    padding: Padding,
    activation: Elementwise,
    pooling: Pooling | None,
) -> Array:
    def whole(x: Array) -> Array:
        return _block(x, kernel, bias, padding, activation, pooling)

    def piecewise(x: Array) -> Array:
        return by_pieces(whole, x, tuning.block_piece(len(x)))

    if len(x) <= tuning.LARGEST_WHOLE_BATCH:
        return whole(x)
    return lax.platform_dependent(x, cpu=piecewise, default=whole)


def _along(vector: Array, x: Array, axis: int) -> Array:
    """Shape `vector` to broadcast along one axis of `x`."""
    return vector.reshape([-1 if i == axis % x.ndim else 1 for i in range(x.ndim)])
