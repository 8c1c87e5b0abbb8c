"""A picture made ready for reading: in the one shade that shows its ink best, at several sizes."""

from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Float

from lenet_jax.pictures.decode import Source, decode
from lenet_jax.pictures.strips import Spine, Strip, cut_strip

type Box = tuple[int, int, int, int]
"""Left, top, right and bottom; the last two are just outside."""

_ENOUGH = 2000
"""Pixels along a picture's longer side."""
_MOST_PIXELS = 6_000_000
_TALLEST_DIGIT = 44


class Photo(NamedTuple):
    """Places on a photo are in the pixels of its first level, whose centres are whole numbers."""

    levels: list[np.ndarray]
    """Each is half the size of the one before."""
    to_original: Float[np.ndarray, "2 3"]
    size: tuple[int, int]
    """The original's width and height."""

    def level_for(self, height: float) -> int:
        """The smallest level that does justice to digits of that height."""
        return int(np.clip(np.ceil(np.log2(height / _TALLEST_DIGIT)), 0, len(self.levels) - 1))

    def strip(
        self, spine: Spine, height: float, width: int, light_ink: bool
    ) -> tuple[Strip, float]:
        """The line along `spine`, and its ink's contrast."""
        level = self.level_for(height)
        spine, height = (spine + 0.5) / 2**level - 0.5, height / 2**level
        return cut_strip(self.levels[level], spine, height, width, light_ink)

    def original(self, points: Float[np.ndarray, "*points 2"]) -> Float[np.ndarray, "*points 2"]:
        """Where `points` lie in the original, upright as its file says."""
        return (points + 0.5) @ self.to_original[:, :2].T + self.to_original[:, 2]

    def box(self, points: Float[np.ndarray, "points 2"]) -> Box:
        """The box around `points`, in the original."""
        points = np.rint(self.original(points)).clip(0, self.size).astype(int)
        left, top, right, bottom = *points.min(0).tolist(), *points.max(0).tolist()
        return left, top, right, bottom

    def turned(self) -> "Photo":
        """A quarter turn anticlockwise."""
        back = np.array([[0, -1, self.levels[0].shape[1]], [1, 0, 0], [0, 0, 1]])
        grey = cv2.rotate(self.levels[0], cv2.ROTATE_90_COUNTERCLOCKWISE)
        return Photo(halvings(grey), self.to_original @ back, self.size)


def open_photo(source: Source) -> Photo:
    """Decode a path, a page, a Pillow image or an array."""
    pixels, size = decode(source, _ENOUGH, colour=True)
    grey = pixels if pixels.ndim == 2 else _inkiest(pixels)
    while grey.size > _MOST_PIXELS or max(grey.shape) > 30_000:  # OpenCV's limit is 32,767
        grey = _halved(grey)
    scales = np.divide(size, grey.shape[::-1])
    return Photo(halvings(grey), np.column_stack([np.diag(scales), (0, 0)]), size)


def halvings(grey: np.ndarray) -> list[np.ndarray]:
    """The image, half of it, and so on down to where it could hold no writing."""
    levels = [grey]
    while min(levels[-1].shape) >= 20:
        levels.append(_halved(levels[-1]))
    return levels


def _halved(grey: np.ndarray) -> np.ndarray:
    even = cv2.copyMakeBorder(grey, 0, len(grey) % 2, 0, grey.shape[1] % 2, cv2.BORDER_REPLICATE)
    return cv2.resize(even, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)


def _inkiest(pixels: np.ndarray) -> np.ndarray:
    """The mix of red, green and blue in which fine detail is strongest. Plain grey would lose
    yellow on white, and red on green."""
    step = 1 + int((pixels.size / 150_000) ** 0.5)
    sample = pixels[::step, ::step].astype(np.float32)
    detail = (sample - cv2.blur(sample, (5, 5))).reshape(-1, 3)
    mix = np.linalg.eigh(detail.T @ detail + 1)[1][:, -1]
    mix = mix / np.abs(mix).sum() * (1 if mix.sum() > 0 else -1)
    return cv2.transform(pixels, np.append(mix, -255 * mix.clip(max=0).sum())[None])
