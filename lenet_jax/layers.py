"""The two kinds of block that every network is made of. Both take and give NHWC arrays."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax.linen.dtypes import promote_dtype
from jax import lax
from jaxtyping import Array, Bool

from lenet_jax import pooling
from lenet_jax.architecture import Activation, Architecture, Conv, Dense
from lenet_jax.barrier import cpu_barrier
from lenet_jax.convolution import VECTOR_BATCH, Padding, convolve
from lenet_jax.folding import convolve_folded

NORM_MOMENTUM = 0.9
NORM_EPSILON = 1e-5

# These never fall, so they commute with max-pooling and can run on a quarter of the values.
_RISING = (jax.nn.relu, jax.nn.sigmoid, jax.nn.tanh, jax.nn.identity)

_LARGEST_WHOLE_BATCH, _BATCH_PIECE = 400, 112
"""On CPU a larger batch goes through a block in pieces, whose windows fit the cache. A piece is a
multiple of the vector length but no power of two, whose strides would collide in that cache."""


class Training(NamedTuple):
    """What batch norm and dropout must know about a training batch."""

    mask: Bool[Array, " batch"] | None = None
    """False for padding."""
    axis_name: str | None = None
    """The mapped axis, when this is one device's share of the batch."""


def example_keys(key: Array, count: int, axis_name: str | None) -> Array:
    """A key per example that depends on its place in the whole batch, not on its device."""
    first = lax.axis_index(axis_name) * count if axis_name else 0
    return jax.vmap(jax.random.fold_in, (None, 0))(key, first + jnp.arange(count))


class BatchNorm(nn.Module):
    """Batch norm as PyTorch defines it, leaving padding out and pooling over devices.

    It gives the gain and offset that normalise `x + shift`, for the caller to apply where that is
    cheapest. `axes` are those of the channels and of the batch.
    """

    @nn.compact
    def __call__(
        self, x: Array, shift: Array, axes: tuple[int, int], training: Training | None
    ) -> tuple[Array, Array]:
        scale = self.param("scale", nn.initializers.ones, shift.shape)
        bias = self.param("bias", nn.initializers.zeros, shift.shape)
        kept_mean = self.variable("batch_stats", "mean", jnp.zeros, shift.shape)
        kept_var = self.variable("batch_stats", "var", jnp.ones, shift.shape)
        mean, var = kept_mean.value - shift, kept_var.value
        if training is not None:
            mean, var, count = self._statistics(x, axes, training)
            if not self.is_initializing():
                unbiased = var * count / jnp.maximum(count - 1, 1)
                kept_mean.value += (1 - NORM_MOMENTUM) * (mean + shift - kept_mean.value)
                kept_var.value += (1 - NORM_MOMENTUM) * (unbiased - kept_var.value)
        gain = scale * lax.rsqrt(var + NORM_EPSILON)
        return gain, bias - mean * gain

    def _statistics(
        self, x: Array, axes: tuple[int, int], training: Training
    ) -> tuple[Array, Array, Array]:
        within = tuple(axis for axis in range(x.ndim) if axis not in axes)
        # The barrier keeps the mask out of the backward pass's loop over every value.
        sums = cpu_barrier(jnp.stack([x.sum(within), (x * x).sum(within)]))
        sums = sums if axes[0] < axes[1] else sums.swapaxes(1, 2)
        sums = jnp.concatenate([sums, jnp.full_like(sums[:1], x.size / sums[0].size)])
        if training.mask is not None:
            sums = jnp.where(training.mask[None, None], sums, 0)
        totals = sums.sum(-1)
        if training.axis_name:
            totals = lax.psum(totals, training.axis_name)
        count = jnp.maximum(totals[2], 1)
        mean = totals[0] / count
        return mean, jnp.maximum(totals[1] / count - mean * mean, 0), count


class ConvBlock(nn.Module):
    """A `Conv`, with parameters laid out as `nn.Conv`'s."""

    layer: Conv
    architecture: Architecture

    @nn.compact
    def __call__(self, x: Array, training: Training | None) -> Array:
        layer = self.layer
        if min(x.shape[1:3]) + 2 * layer.pad < layer.kernel + bool(layer.pooling):
            raise ValueError(f"the images are too small: {self.name} gets only {x.shape[1:3]}")
        kernel, bias = _parameters(self, (layer.kernel, layer.kernel, x.shape[-1], layer.channels))
        x, kernel = promote_dtype(x, kernel)
        if layer.batch_norm:
            norm = functools.partial(BatchNorm(name="norm"), training=training)
            return _conv_block(layer, x, kernel, bias, norm)
        if _function(layer.activation) in _RISING:
            return _compiled_conv_block(layer, x, kernel, bias)  # quick outside `jit` too
        # Any other activation may be a new closure at each call, to be compiled each time.
        return _conv_block(layer, x, kernel, bias)


def _conv_block(
    layer: Conv, x: Array, kernel: Array, bias: Array, norm: Callable[..., Any] | None = None
) -> Array:
    folded = _folds(layer, x)
    z = (convolve_folded if folded else convolve)(x, kernel, _padding(layer, x))
    # Counted from the end, the channels are in the same place before and after pooling.
    axis, batch_axis = (-4, 4) if folded else (-1, 0)
    gain, offset = norm(z, bias, (z.ndim + axis, batch_axis)) if norm else (None, bias)
    activation = _function(layer.activation)

    def pool(z: Array) -> Array:
        places = z if folded else pooling.places_of(z)
        return (pooling.largest if layer.pooling == "max" else pooling.average)(places)

    def activate(z: Array, gain: Array | None) -> Array:
        z = z if gain is None else z * _along(gain, z, axis)
        return activation(z + _along(offset, z, axis))

    if layer.pooling != "max" or activation not in _RISING:
        z = pool(activate(z, gain)) if layer.pooling else activate(z, gain)
    elif gain is None:
        z = activate(pool(z), None)
    else:
        sign = jnp.where(gain < 0, -1.0, 1.0)  # a negative gain makes the least the largest
        z = activate(pool(z * _along(sign, z, axis)), gain * sign)
    if layer.batch_norm or layer.pooling != "max":
        # Else XLA recomputes the next layer's input gradient for each place and each use.
        z = cpu_barrier(z)
    return z.transpose(3, 1, 2, 0) if folded else z


@functools.partial(jax.jit, static_argnums=0)
def _compiled_conv_block(layer: Conv, x: Array, kernel: Array, bias: Array) -> Array:
    def whole(x: Array) -> Array:
        return _conv_block(layer, x, kernel, bias)

    def in_pieces(x: Array) -> Array:
        count = len(x) // _BATCH_PIECE * _BATCH_PIECE
        pieces = lax.map(whole, x[:count].reshape(-1, _BATCH_PIECE, *x.shape[1:]))
        return jnp.concatenate([pieces.reshape(count, *pieces.shape[2:]), whole(x[count:])])

    if len(x) <= _LARGEST_WHOLE_BATCH:
        return whole(x)
    return lax.platform_dependent(x, cpu=in_pieces, default=whole)


def _padding(layer: Conv, x: Array) -> Padding:
    """The layer's padding, less an odd last row or column that pooling would only drop. Batch
    norm's statistics must include those, so there they stay."""
    crops = layer.pooling is not None and not layer.batch_norm
    rows, cols = ((side - layer.kernel + 1) % 2 if crops else 0 for side in x.shape[1:3])
    return (layer.pad, layer.pad - rows), (layer.pad, layer.pad - cols)


def _folds(layer: Conv, x: Array) -> bool:
    """Folding wins while channels are too few to fill a vector register and the batch can."""
    sides = np.add(x.shape[1:3], np.sum(_padding(layer, x), 1))
    possible = layer.pooling is not None and layer.kernel % 2 == 1 and not any(sides % 2)
    return possible and layer.channels <= 16 and len(x) >= VECTOR_BATCH


class DenseBlock(nn.Module):
    """A `Dense`, with parameters laid out as `nn.Dense`'s."""

    layer: Dense
    architecture: Architecture

    @nn.compact
    def __call__(self, x: Array, training: Training | None) -> Array:
        layer = self.layer
        if layer.span:
            x = _neighbouring_columns(x, layer.span)
        elif x.ndim == 4:
            x = _flatten(x)
        kernel, bias = _parameters(self, (x.shape[-1], layer.features))
        x = x @ kernel
        x = _function(layer.activation)(x + _along(bias, x, -1))
        if training is None or not layer.dropout:
            return x
        keys = example_keys(self.make_rng("dropout"), len(x), training.axis_name)
        keep = jax.vmap(lambda key: jax.random.bernoulli(key, 1 - layer.dropout, x.shape[1:]))(keys)
        return jnp.where(keep, x / (1 - layer.dropout), 0)


def _flatten(x: Array) -> Array:
    features = math.prod(x.shape[1:])
    if 1 < x.shape[-1] <= 16:
        # The same values as below, but a folded convolution's batch stays innermost in memory.
        return x.transpose(1, 2, 3, 0).reshape(features, len(x)).T
    return x.reshape(len(x), features)


def _neighbouring_columns(x: Array, span: int) -> Array:
    if x.ndim == 4:
        x = x.swapaxes(1, 2).reshape(len(x), x.shape[2], -1)
    padded = jnp.pad(x, ((0, 0), (span // 2, span // 2), (0, 0)))
    return jnp.concatenate([padded[:, i : i + x.shape[1]] for i in range(span)], -1)


def _parameters(block: ConvBlock | DenseBlock, shape: tuple[int, ...]) -> tuple[Array, Array]:
    bound = math.prod(shape[:-1]) ** -0.5

    def fan_in(key: Array, shape: tuple[int, ...]) -> Array:
        return jax.random.uniform(key, shape, minval=-bound, maxval=bound)

    initializers: dict[str, Any] = {
        "glorot": nn.initializers.glorot_uniform(),
        "fan-in": fan_in,
        "zeros": nn.initializers.zeros,
    }
    return (
        block.param("kernel", initializers[block.architecture.kernel_init], shape),
        block.param("bias", initializers[block.architecture.bias_init], shape[-1:]),
    )


def _function(activation: Activation) -> Callable[[Array], Array]:
    return activation if callable(activation) else getattr(jax.nn, activation or "identity")


def _along(vector: Array, x: Array, axis: int) -> Array:
    """Shape `vector` to broadcast along one axis of `x`."""
    return vector.reshape([-1 if i == axis % x.ndim else 1 for i in range(x.ndim)])
