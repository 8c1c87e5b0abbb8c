"""Arrays of any number type as 8-bit pixels of a given size."""

import numpy as np
from PIL import Image

from lenet_jax.errors import InputError


def to_uint8(values: np.ndarray) -> np.ndarray:
    """Pixels in 0..255 from values in [0, 1], 0..255 or, for whole numbers, 0..65535."""
    if values.dtype == np.uint8:
        return values
    if values.dtype.kind not in "biuf":
        raise InputError(f"pixels must be numbers, not {values.dtype}")
    low, high = float(values.min(initial=0)), float(values.max(initial=0))
    slack = 1.001  # resampled floats overshoot a little
    whites = (1, 255) if values.dtype.kind == "f" else (1, 255, 65535)
    white = next((white for white in whites if high <= white * slack), None)
    if white is None or not low >= white * (1 - slack):
        raise InputError(f"pixels must lie in [0, 1] or 0..255, but run from {low:g} to {high:g}")
    pixels = np.empty(values.shape, np.uint8)
    for first in range(0, len(values), 4096):  # in pieces, to need no second copy in floats
        piece = values[first : first + 4096].astype(np.float32)
        pixels[first : first + 4096] = np.rint(piece * (255 / white)).clip(0, 255)
    return pixels


def resize(images: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """(count, height, width) images at `size`, by antialiased bilinear interpolation."""
    for side in reversed(size):
        # One axis at a time, all the images can go through as one tall strip.
        if images.shape[2] != side:
            strip = Image.fromarray(images.reshape(-1, images.shape[2]))
            strip = strip.resize((side, strip.height), Image.Resampling.BILINEAR)
            images = np.asarray(strip).reshape(len(images), -1, side)
        images = images.swapaxes(1, 2)
    return np.ascontiguousarray(images)
