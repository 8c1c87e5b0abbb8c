"""The forms in which images may be handed to a loaded run."""

import os
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float
from PIL import Image

from lenet_jax.data.dataset import Dataset
from lenet_jax.data.parts import as_images
from lenet_jax.pictures.levels import BYTE, UNIT, Levels, levels_of
from lenet_jax.pictures.listing import is_picture
from lenet_jax.pictures.prepare import Preparation


def as_batch_of_images(images: Any, preparation: Preparation) -> tuple[Any, bool]:
    """`images` as a source of unlabelled data, and whether it was a single image."""
    if isinstance(images, tuple) and len(images) == 2 and np.ndim(images[1]) < np.ndim(images[0]):
        images = images[0]  # a pair, as `train` takes it
    if isinstance(images, (str, os.PathLike)):
        is_one = is_picture(os.fspath(images))
    elif isinstance(images, (Image.Image, list, tuple, Dataset)):
        is_one = isinstance(images, Image.Image)
    else:
        images = np.asarray(images)
        is_one = _is_one_image(images.shape, preparation)
    return [images] if is_one else images, is_one


def as_unit_floats(
    images: ArrayLike, preparation: Preparation
) -> Float[Array, "*batch height width channels"]:
    """An array's values in [0, 1], by the same rule as for datasets, but without rounding them.

    While JAX traces, there are no values to look at, so floats must be in the run's range.
    """
    if isinstance(images, jax.core.Tracer):  # pyright: ignore[reportAttributeAccessIssue]
        values: Any = images
        is_float = jnp.issubdtype(values.dtype, jnp.floating)
        levels = (preparation.levels or UNIT) if is_float else BYTE
    else:
        values = np.asarray(images)
        levels = levels_of(values, preparation.levels)
    if _is_one_image(values.shape, preparation):
        values = values if values.ndim == 3 else values[..., None]
    elif values.ndim < 5:
        values = as_images(values, "the images")
    return _scaled(values, levels)


def _is_one_image(shape: tuple[int, ...], preparation: Preparation) -> bool:
    if len(shape) == 2:  # or else it is a batch of flattened images
        return shape == preparation.size or shape[1] < 64 or shape[1] ** 0.5 % 1 > 0
    return len(shape) == 3 and shape[2] in (1, 3)


@jax.jit
def _scaled(values: Array, levels: Levels) -> Array:
    black, white = levels
    x = (values.astype(jnp.float32) - black) / (white - black)
    # `clip` would halve the gradient at every pixel that is exactly black or white.
    return jnp.where(x < 0, 0, jnp.where(x > 1, 1, x))
