"""From a source's examples to a `Dataset`. Arrays and pictures go the same way, pixel for pixel."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from lenet_jax.data.dataset import Dataset
from lenet_jax.data.decoding import decode_all
from lenet_jax.data.fingerprints import fingerprints_of
from lenet_jax.data.labels import DIGITS
from lenet_jax.data.parts import Examples, Pictures
from lenet_jax.errors import InputError
from lenet_jax.output.terminal import Progress
from lenet_jax.pictures.decode import Source, decode_pixels
from lenet_jax.pictures.levels import levels_of, levels_to_record, to_uint8
from lenet_jax.pictures.pixels import fitted, has_colour
from lenet_jax.pictures.prepare import Preparation
from lenet_jax.recipes import Recipe

_MNIST_SIZE = (28, 28)
_KEPT_SIDES = range(28, 65)


def learn_preparation(
    examples: Examples, recipe: Recipe, progress: Progress
) -> tuple[Dataset, Preparation]:
    """The training set, and the preparation that suits it."""
    size = recipe.network.size
    is_free = not recipe.size and size == _MNIST_SIZE
    trial = with_own_levels(Preparation("plain", size, 1 if recipe.grey else 3), examples)
    images = _plain_images(examples, trial, is_free, progress)
    if is_free and _is_kept(images.shape[1:3]):
        size = images.shape[1:3]
    if not has_colour(images):
        images = images[..., :1]
    assert examples.labels
    are_digits = set(examples.labels.classes) <= set(DIGITS)
    kind = "digit" if are_digits and _is_framed_like_mnist(images) else "plain"
    preparation = Preparation(kind, size, images.shape[3], trial.levels)
    return as_dataset(examples, fitted(images, preparation.shape)), preparation


def with_own_levels(preparation: Preparation, examples: Examples) -> Preparation:
    """`preparation`, recording the range of the examples' values."""
    if isinstance(examples.images, Pictures):
        return preparation
    return replace(preparation, levels=_located(levels_to_record, examples))


def prepared(examples: Examples, preparation: Preparation, progress: Progress) -> Dataset:
    """The examples as a run's `preparation` prescribes."""
    images = _plain_images(examples, preparation, False, progress)
    dataset = as_dataset(examples, fitted(images, preparation.shape))
    if preparation.kind == "plain" or _is_framed_like_mnist(images):
        return dataset
    if isinstance(examples.images, Pictures):
        pictures = examples.images
    elif np.median(images[:, [0, -1]]) > 127:  # ink on paper
        pictures = Pictures(len(images), lambda: images)
    else:  # light on dark already, and perhaps shifted or turned on purpose
        return dataset
    framed = decode_all(pictures, preparation, preparation.size, examples.where, progress)
    return replace(dataset, images=framed)


def as_dataset(examples: Examples, images: np.ndarray) -> Dataset:
    """The prepared `images` with the examples' labels; without any, all are of one class."""
    numbers, classes, _ = examples.labels or (np.zeros(len(images), np.int32), ("",), "")
    present, firsts = (part.tolist() for part in np.unique(numbers, return_index=True))
    origins = {classes[n]: examples.where(first) for n, first in zip(present, firsts, strict=True)}
    paths = examples.images.paths if isinstance(examples.images, Pictures) else None
    listed = None if paths is None else np.array(paths, object)
    return Dataset(images, numbers, classes, listed, origins, fingerprints_of(images))


def _plain_images(
    examples: Examples, preparation: Preparation, may_keep_size: bool, progress: Progress
) -> np.ndarray:
    """`uint8` images of one size, with at most the preparation's channels."""
    values, colour = examples.images, preparation.channels == 3
    if not isinstance(values, Pictures):
        values = to_uint8(values, _located(lambda v: levels_of(v, preparation.levels), examples))
        if values.shape[3] in (2, 4):  # transparency needs a background
            values = np.stack([decode_pixels(image, colour) for image in values])
        size = values.shape[1:3]
        size = size if _is_kept(size, may_keep_size) else preparation.size
        return fitted(values, (*size, min(values.shape[3], preparation.channels)))
    decode = functools.partial(_plain_image, preparation, may_keep_size)
    return decode_all(values, decode, preparation.size, examples.where, progress)


def _plain_image(preparation: Preparation, may_keep_size: bool, source: Source) -> np.ndarray:
    pixels = decode_pixels(preparation.scaled(source), preparation.channels == 3)
    if _is_kept(pixels.shape[:2], may_keep_size):
        return pixels
    return fitted(pixels[None], (*preparation.size, pixels.shape[2]))[0]


def _is_kept(size: tuple[int, ...], may_keep_size: bool = True) -> bool:
    """MNIST's size is always kept at first, since its framing can be told only there."""
    return size == _MNIST_SIZE or (
        may_keep_size and size[0] in _KEPT_SIDES and size[1] in _KEPT_SIDES
    )


def _located(rule: Callable[[np.ndarray], Any], examples: Examples) -> Any:
    assert isinstance(examples.images, np.ndarray)
    try:
        return rule(examples.images)
    except InputError as error:
        raise InputError(f"{examples.where(0).partition(', line ')[0]}: {error}") from None


def _is_framed_like_mnist(images: np.ndarray) -> bool:
    """Whether the images have a dark margin and their mass in the middle."""
    if images.shape[1:] != (*_MNIST_SIZE, 1):
        return False
    sample = images[:: 1 + len(images) // 1000, ..., 0].astype(np.float32)
    mass = sample.sum((1, 2)) + 1e-6
    centres = np.stack([sample.sum(axis) @ np.arange(28) / mass for axis in (1, 2)])
    # Compression leaves faint specks in the margin.
    spans = np.maximum(*((sample > 48).any(axis).sum(1) for axis in (1, 2)))
    return bool(np.mean((np.abs(centres - 14) < 0.75).all(0) & (spans <= 20)) > 0.9)
