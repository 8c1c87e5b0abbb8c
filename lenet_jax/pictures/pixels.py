"""8-bit images at another size, or with another number of channels."""

import numpy as np
from jaxtyping import UInt8
from PIL import Image

type Images = UInt8[np.ndarray, "count height width channels"]

_AT_ONCE = 1 << 22
"""Bytes that go through Pillow as one picture."""


def fitted(images: Images, shape: tuple[int, ...]) -> Images:
    """The images at a height and width, by antialiased bilinear interpolation, and in 1 or 3
    channels."""
    if images.shape[1:] == shape:
        return images
    result, step = np.empty((len(images), *shape), np.uint8), 1 + _AT_ONCE // images[0].size
    for first in range(0, len(images), step):
        piece = images[first : first + step]
        piece = _grey(piece) if piece.shape[3] > shape[2] else piece
        result[first : first + step] = _resized(piece, shape[:2])  # a grey fills all three channels
    return result


def has_colour(images: np.ndarray) -> bool:
    """Whether the channels differ anywhere."""
    if images.shape[-1] == 1:
        return False
    pixels = images.reshape(-1, 3)
    pieces = (pixels[first : first + _AT_ONCE] for first in range(0, len(pixels), _AT_ONCE))
    return any((piece[:, :2] != piece[:, 1:]).any() for piece in pieces)


def _grey(images: Images) -> Images:
    strip = Image.fromarray(images.reshape(-1, *images.shape[2:]))
    return np.asarray(strip.convert("L")).reshape(*images.shape[:3], 1)


def _resized(images: Images, size: tuple[int, ...]) -> Images:
    count, channels = len(images), images.shape[3]
    for side in reversed(size):
        # One axis at a time, all the images can go through as one tall strip.
        if images.shape[2] != side:
            rows = images.reshape(-1, *images.shape[2:])
            strip = Image.fromarray(rows if channels == 3 else rows[..., 0])
            strip = strip.resize((side, strip.height), Image.Resampling.BILINEAR)
            images = np.asarray(strip).reshape(count, -1, side, channels)
        images = images.swapaxes(1, 2)
    return images
