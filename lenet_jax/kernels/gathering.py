"""Reading arrays at places that are computed, without the checks that make that slow."""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int, UInt8


def take_rows(array: Array, rows: Int[Array, "*count"]) -> Array:
    """`array[rows]`, for indices that are known to lie inside it."""
    flat = array.reshape(len(array), -1) if array.ndim > 2 else array
    taken = flat.at[rows].get(mode="promise_in_bounds", wrap_negative_indices=False)
    return taken.reshape(*rows.shape, *array.shape[1:])


def sample_bilinear(
    images: UInt8[Array, "batch height width channels"],
    rows: Float[Array, "batch points"],
    cols: Float[Array, "batch points"],
) -> Float[Array, "batch points channels"]:
    """`map_coordinates(channel, [rows, cols], order=1, mode="nearest")` for each channel.

    A pixel's three neighbours share a 32-bit word with it, so that one read fetches all four.
    """
    count, height, width, channels = images.shape
    planes = jnp.pad(jnp.moveaxis(images, 3, 0), ((0, 0), (0, 0), (0, 1), (0, 1)))
    planes = planes.astype(jnp.uint32)
    pairs = planes[..., :-1] | planes[..., 1:] << 8
    words = pairs[..., :-1, :] | pairs[..., 1:, :] << 16
    rows, cols = jnp.clip(rows, 0, height - 1)[None], jnp.clip(cols, 0, width - 1)[None]
    top, left = jnp.floor(rows), jnp.floor(cols)
    plane_starts = height * width * jnp.arange(channels * count).reshape(channels, count, 1)
    index = (top * width + left).astype(jnp.int32) + plane_starts
    word = lax.optimization_barrier(take_rows(*lax.optimization_barrier((words.ravel(), index))))
    top_left, top_right, bottom_left, bottom_right = (
        (word >> shift & 255).astype(jnp.float32) for shift in (0, 8, 16, 24)
    )
    upper = top_left + (top_right - top_left) * (cols - left)
    lower = bottom_left + (bottom_right - bottom_left) * (cols - left)
    return jnp.moveaxis(jnp.maximum(upper + (lower - upper) * (rows - top), 0), 0, 2)
