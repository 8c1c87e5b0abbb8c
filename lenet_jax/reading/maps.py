"""What the page network sees in a photo, at each of several scales."""

from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Float

from lenet_jax.pictures.contrast import NEUTRAL, local_contrast
from lenet_jax.pictures.photo import Photo, halvings
from lenet_jax.reading.networks import shipped
from lenet_jax.reading.sweeping import Tiling, sweep
from lenet_jax.synthesis.pages import BAND, HEIGHT, IDEAL_HEIGHT, SIDEWAYS, STRIDE

_TILING = Tiling((208, 208), (24, 24), (STRIDE, STRIDE), NEUTRAL)
_FIRST_LOOK = 1_000_000
"""In pixels. A look at four times as many follows wherever there may be smaller writing."""
_GAP = 16


class Maps(NamedTuple):
    """The maps of one scale, as `synthesis.pages.MAPS` lists them, with probabilities."""

    values: Float[np.ndarray, "rows cols maps"]
    step: float
    """The photo's pixels, each way, for each value."""

    @property
    def ideal_height(self) -> float:
        """That of the writing which this scale is for, in the photo's pixels."""
        return IDEAL_HEIGHT * self.step / STRIDE

    def places(self, cells: np.ndarray) -> np.ndarray:
        """From (column, row) to (x, y) on the photo."""
        return (cells + 0.5) * self.step - 0.5

    def cells(self, places: np.ndarray) -> np.ndarray:
        """The other way, to the nearest."""
        last = np.subtract(self.values.shape[1::-1], 1)
        return np.rint((places + 0.5) / self.step - 0.5).clip(0, last).astype(np.int32)


def maps_of(photo: Photo) -> list[Maps]:
    """Sweep the page network over the photo, over half of it, and so on."""
    grey = photo.levels[0]
    zoom = min((_FIRST_LOOK / grey.size) ** 0.5, 1)
    scales = _swept(halvings(_resized(grey, zoom)), STRIDE / zoom)
    writing = [maps.values[..., [BAND, SIDEWAYS]].max(2) for maps in scales]
    small = (writing[0] > 0.4) & (scales[0].values[..., HEIGHT] < -0.5)
    is_needed = small.sum() > 8 or max(map(np.max, writing)) < 0.8
    if not is_needed and zoom > 0.8:
        return scales
    finer = _resized(grey, 2 * zoom)
    only = None if is_needed else _near_small_marks(finer, writing)
    return _swept([finer], STRIDE / zoom / 2, only) + scales


def _near_small_marks(grey: np.ndarray, writing: list[np.ndarray]) -> np.ndarray:
    """Where there could be writing too small for the first look. The rest needs no second."""
    marks = cv2.absdiff(grey, cv2.blur(grey, (15, 15))) > 24
    _, _, stats, centres = cv2.connectedComponentsWithStats(marks.view(np.uint8))
    is_small = (stats[:, 3] > 6) & (stats[:, 3] < 1.5 * IDEAL_HEIGHT) & (stats[:, 2] < 200)
    for halved, found in enumerate(writing[:3], 1):  # points and commas belong to their line
        lines = cv2.dilate(found, np.ones((5, 3)))
        cols, rows = (centres / (STRIDE << halved)).astype(int).T
        is_small &= lines[rows.clip(max=len(lines) - 1), cols.clip(max=lines.shape[1] - 1)] < 0.8
    near = np.zeros(grey.shape, bool)
    for left, top, width, height, _ in stats[is_small]:
        rows = slice(max(top - _GAP, 0), top + height + _GAP)
        near[rows, max(left - _GAP, 0) : left + width + _GAP] = True
    return near


def _resized(grey: np.ndarray, zoom: float) -> np.ndarray:
    size = [max(round(side * zoom), 1) for side in grey.shape[::-1]]
    return cv2.resize(grey, size, interpolation=cv2.INTER_AREA if zoom < 1 else cv2.INTER_LINEAR)


def _swept(
    greys: list[np.ndarray], first_step: float, only: np.ndarray | None = None
) -> list[Maps]:
    """The images go through one above the other, so that small ones share tiles."""
    sizes = [-(-np.array(grey.shape) // STRIDE) for grey in greys]
    tops = np.cumsum([0, *(rows + _GAP // STRIDE for rows, _ in sizes)])
    stack = np.full((tops[-1] * STRIDE - _GAP, sizes[0][1] * STRIDE), NEUTRAL, np.uint8)
    for top, grey in zip(tops * STRIDE, greys, strict=False):
        stack[top : top + len(grey), : grey.shape[1]] = local_contrast(grey)
    if only is not None:
        stack[: len(only), : only.shape[1]][~only] = NEUTRAL
    values = sweep(shipped("page"), _TILING, stack, -20)
    values[..., :HEIGHT] = 0.5 + 0.5 * np.tanh(values[..., :HEIGHT] / 2)
    return [
        Maps(values[top : top + rows, :cols], first_step * 2**halved)
        for halved, (top, (rows, cols)) in enumerate(zip(tops, sizes, strict=False))
    ]
