"""The blocks that our networks are made of. They take and give NHWC arrays."""

import math
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax.linen.dtypes import promote_dtype
from jaxtyping import Array, ArrayLike, Float

from lenet_jax import kernels
from lenet_jax.architecture import Activation, Conv, Dense
from lenet_jax.layers.sharing import batch_moments

NORM_MOMENTUM = 0.9
NORM_EPSILON = 1e-5


class ConvBlock(nn.Module):
    """A convolution, batch norm if asked for, the activation and a 2x2 pool.

    Its parameters are laid out as `nn.Conv`'s.
    """

    layer: Conv
    kernel_init: str = "glorot"
    bias_init: str = "zeros"

    @nn.compact
    def __call__(self, x: Array, train: bool = False) -> Array:
        layer = self.layer
        if min(x.shape[1:3]) + 2 * layer.pad < layer.kernel + bool(layer.pooling):
            raise ValueError(f"the images are too small: {self.name} gets only {x.shape[1:3]}")
        kernel, bias = _parameters(self, (layer.kernel, layer.kernel, x.shape[-1], layer.channels))
        x, kernel = promote_dtype(x, kernel)

        def norm(sums: Array) -> tuple[Array, Array]:
            return BatchNorm(name="norm")(sums, bias, train)

        padding = (layer.pad, layer.pad), (layer.pad, layer.pad)
        activation = _function(layer.activation)
        return kernels.conv_block(
            x, kernel, bias, padding, activation, layer.pooling, norm if layer.batch_norm else None
        )


class DenseBlock(nn.Module):
    """A fully connected layer, the activation and dropout, with parameters as `nn.Dense`'s."""

    layer: Dense
    kernel_init: str = "glorot"
    bias_init: str = "zeros"

    @nn.compact
    def __call__(self, x: Array, train: bool = False) -> Array:
        layer = self.layer
        x = _neighbouring_columns(x, layer.span) if layer.span else kernels.flatten(x)
        kernel, bias = _parameters(self, (x.shape[-1], layer.features))
        x = _function(layer.activation)(x @ kernel + jnp.expand_dims(bias, range(x.ndim - 1)))
        if train and layer.dropout:
            x = nn.Dropout(layer.dropout)(x, deterministic=False, rng=self.make_rng("dropout"))
        return x


class BatchNorm(nn.Module):
    """Batch norm as PyTorch defines it, for values that have yet to be shifted by a bias.

    From their `kernels.channel_sums`, it gives the gain and the offset that normalise them.
    """

    @nn.compact
    def __call__(self, sums: Array, shift: Array, train: bool) -> tuple[Array, Array]:
        scale = self.param("scale", nn.initializers.ones, shift.shape)
        bias = self.param("bias", nn.initializers.zeros, shift.shape)
        running_mean = self.variable("batch_stats", "mean", jnp.zeros, shift.shape)
        running_var = self.variable("batch_stats", "var", jnp.ones, shift.shape)
        mean, var = running_mean.value - shift, running_var.value
        if train:
            mean, var, count = batch_moments(sums)
            if not self.is_initializing():
                unbiased = var * count / jnp.maximum(count - 1, 1)
                running_mean.value += (1 - NORM_MOMENTUM) * (mean + shift - running_mean.value)
                running_var.value += (1 - NORM_MOMENTUM) * (unbiased - running_var.value)
        gain = scale * jax.lax.rsqrt(var + NORM_EPSILON)
        return gain, bias - mean * gain


def as_batch(
    images: Float[ArrayLike, "*batch height width channels"],
) -> tuple[Float[Array, "count height width channels"], tuple[int, ...]]:
    """One image, a batch or a batch of batches as a plain batch, and the leading shape it had."""
    x = jnp.asarray(images)
    if not jnp.issubdtype(x.dtype, jnp.floating):
        raise TypeError(f"pixels must be floats, not {x.dtype}: divide 8-bit images by 255")
    if x.ndim < 3 or x.shape[-1] > max(min(x.shape[-3:-1]) // 2, 3):
        raise ValueError(f"images must be (..., height, width, channels), not {x.shape}")
    return x if x.ndim == 4 else x.reshape(-1, *x.shape[-3:]), x.shape[:-3]


def _neighbouring_columns(x: Array, span: int) -> Array:
    """For each column, the features of the `span` columns around it."""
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
        block.param("kernel", initializers[block.kernel_init], shape),
        block.param("bias", initializers[block.bias_init], shape[-1:]),
    )


def _function(activation: Activation) -> Callable[[Array], Array]:
    return activation if callable(activation) else getattr(jax.nn, activation or "identity")
