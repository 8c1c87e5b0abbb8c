"""Random distortions on the device, after Simard, Steinkraus and Platt (2003)."""

import math

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, UInt8

from lenet_jax import kernels
from lenet_jax.recipes import Distortion

_GRID = 5
"""The warp is a grid of this many random offsets a side, enlarged smoothly."""


def distort(
    limits: Distortion, keys: Array, images: UInt8[Array, "batch height width channels"]
) -> Float[Array, "batch height width channels"]:
    """Each image changed at random under its own key, as floats in [0, 1]."""
    _, height, width, _ = images.shape
    draws = jax.vmap(lambda key: jax.random.uniform(key, (8 + 2 * _GRID**2,), minval=-1))(keys)
    angle, shear, tall, wide, down, right, power, side = draws[:, :8].T
    cos, sin = (turn(math.radians(limits.degrees) * angle) for turn in (jnp.cos, jnp.sin))
    tall, wide = 1 + limits.scale * tall, 1 + limits.scale * wide
    if limits.mirror:
        wide = jnp.where(side < 0, -wide, wide)
    shear *= limits.shear
    affine = jnp.array(
        [
            [tall * cos, -wide * sin, limits.shift * down + (height - 1) / 2],
            [
                tall * (sin + shear * cos),
                wide * (cos - shear * sin),
                limits.shift * right + (width - 1) / 2,
            ],
        ]
    )
    normal = math.sqrt(2) * jax.lax.erf_inv(jnp.clip(draws[:, 8:], -0.9999, 0.9999))
    offsets = limits.warp * normal.reshape(-1, 2, _GRID**2).swapaxes(0, 1)
    # Where each pixel comes from is linear in these few numbers, so it is one matrix product.
    rows, cols = jnp.concatenate([affine.swapaxes(1, 2), offsets], -1) @ _basis(height, width)
    pixels = kernels.sample_bilinear(images, rows, cols) * (1 / 255)
    if limits.power != 1:
        pixels = jnp.exp(jnp.log(pixels) * (limits.power**power)[:, None, None])
    return pixels.reshape(images.shape)


def _basis(height: int, width: int) -> Float[Array, "terms pixels"]:
    """Each pixel's row, column, the number one, and its weight for each of the warp's offsets."""
    rows, cols = jnp.indices((height, width), jnp.float32)
    linear = jnp.stack([rows - (height - 1) / 2, cols - (width - 1) / 2, jnp.ones_like(rows)])
    knots = jnp.eye(_GRID**2).reshape(-1, _GRID, _GRID)
    smooth = jax.image.resize(knots, (len(knots), height, width), "bicubic")
    return jnp.concatenate([linear, smooth]).reshape(-1, height * width)
