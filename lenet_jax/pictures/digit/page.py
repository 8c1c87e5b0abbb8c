"""A picture's writing, found at a resolution that suits its size."""

from typing import NamedTuple

import numpy as np

from lenet_jax.pictures.decode import Source, decode
from lenet_jax.pictures.digit.ink import find_ink, shrink
from lenet_jax.pictures.digit.lines import Line, find_lines

_FIRST_LOOK = 640
_CLOSEST_LOOK = 3000
"""The longest sides, in pixels, at which a picture is first searched and at most examined."""
_COMFORTABLE = 22
_LEGIBLE = 6
"""Digit heights: below the first a closer look is taken, below the second marks are only dirt."""

type Box = tuple[int, int, int, int]
"""Left, top, right and bottom; the last two are just outside."""


class Page(NamedTuple):
    """The part of a picture that holds writing."""

    ink: np.ndarray
    lines: list[Line]
    origin: tuple[float, float]
    scale: float
    """Pixel (x, y) of `ink` is pixel `origin + scale * (x, y)` of the upright original."""
    size: tuple[int, int]
    """The upright original's width and height."""

    def to_original(self, box: Box) -> Box:
        """A box on `ink`, in the upright original's pixels."""
        corners = np.reshape(box, (2, 2)) * self.scale + self.origin
        left, top, right, bottom = np.rint(corners).clip(0, self.size).astype(int).ravel().tolist()
        return left, top, right, bottom


def find_writing(source: Source) -> Page:
    """Search a reduced picture, then look again more closely if the writing turns out small."""
    grey, size = decode(source, enough=_FIRST_LOOK * 3 // 4)
    page = _examine(grey, _FIRST_LOOK, (0, 0), size[0] / grey.shape[1], size)
    height = min((line.height for line in page.lines), default=_COMFORTABLE)
    if height < _COMFORTABLE and page.scale > 1:
        zoom = min(2 * _COMFORTABLE / height, page.scale)
        grey, _ = decode(source, enough=int(max(page.ink.shape) * zoom))
        scale = size[0] / grey.shape[1]
        margin = 3 * max(height, 8) * np.array([-1, -1, 1, 1])
        box = np.array(page.to_original(tuple(extent(page.lines) + margin))) / scale
        left, top, right, bottom = box.astype(int).tolist()
        longest = min(
            int(max(right - left, bottom - top) * scale / page.scale * zoom * 1.5), _CLOSEST_LOOK
        )
        page = _examine(
            grey[top:bottom, left:right], longest, (left * scale, top * scale), scale, size
        )
    return page._replace(lines=[line for line in page.lines if line.height >= _LEGIBLE])


def extent(lines: list[Line]) -> Box:
    """The box around all of `lines`."""
    left, top = np.min([line.origin for line in lines], 0).tolist()
    right, bottom = np.max(
        [np.add(line.origin, line.ink.shape[::-1]) for line in lines], 0
    ).tolist()
    return left, top, right, bottom


def _examine(
    grey: np.ndarray, longest: int, origin: tuple[float, float], scale: float, size: tuple[int, int]
) -> Page:
    small = shrink(grey, longest)
    ink = find_ink(small)
    return Page(ink, find_lines(ink), origin, scale * (max(grey.shape) // max(small.shape)), size)
