"""A line of writing as the line network takes it: level, 32 pixels high, paper 0 and ink 255."""

import cv2
import numpy as np
from jaxtyping import Float, UInt8

STRIP_HEIGHT, DIGIT_HEIGHT = 32, 20

type Spine = Float[np.ndarray, "points 2"]
"""Evenly spaced (x, y) points along the middle of a line, in the order of reading."""
type Strip = UInt8[np.ndarray, "32 width"]

_WIDEST_STROKE = np.ones((21, 21), np.uint8)
"""Wide enough for a digit that is so far out of focus as to be one blot."""
_FAINTEST = 0.04
"""Marks that darken their paper by a smaller share than this are not enhanced any further."""


def strip_width(spine: Spine, height: float, stretch: float = 1.0) -> int:
    """The columns that a line gets if its digits, `height` pixels high, keep their shape."""
    length = np.linalg.norm(np.diff(spine, axis=0), axis=1).sum()
    return max(round(length / height * DIGIT_HEIGHT * stretch), 4)


def strip_to_picture(
    spine: Spine, height: float, across: np.ndarray, down: np.ndarray
) -> np.ndarray:
    """The (x, y) of places a share of the way `across` a strip, and so many pixels `down` it."""
    along = np.linspace(0, 1, len(spine))
    x, y = (np.interp(across, along, axis) for axis in spine.T)
    dx, dy = (spine[-1] - spine[0]) / np.linalg.norm(spine[-1] - spine[0])
    aside = (down - STRIP_HEIGHT / 2) * (height / DIGIT_HEIGHT)
    return np.stack([x - dy * aside, y + dx * aside], -1)


def cut_strip(
    grey: np.ndarray, spine: Spine, height: float, width: int, light_ink: bool = False
) -> tuple[Strip, float]:
    """The line along `spine`, and the share by which its ink darkens the paper.

    Its digits should be no more than about 50 pixels high.
    """
    # Sampling twice as finely, and then averaging, keeps thin strokes whole.
    across = (np.arange(2 * width) + 0.5) / (2 * width)
    edges = strip_to_picture(spine, height, across, np.array([[0.25], [STRIP_HEIGHT - 0.25]]))
    steps = np.linspace(0, 1, 2 * STRIP_HEIGHT, dtype=np.float32)[:, None]
    xs, ys = (top + steps * (low - top) for top, low in edges.astype(np.float32).transpose(2, 0, 1))
    fine = cv2.remap(grey, xs, ys, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    strip = cv2.resize(fine.astype(np.float32), (width, STRIP_HEIGHT), interpolation=cv2.INTER_AREA)
    xs, ys = xs[::2, ::2], ys[::2, ::2]
    inside = (xs > -1) & (xs < grey.shape[1]) & (ys > -1) & (ys < len(grey))
    return _standardised(255 - strip if light_ink else strip, inside)


def _standardised(strip: np.ndarray, inside: np.ndarray) -> tuple[Strip, float]:
    if not inside.any():
        return np.zeros(strip.shape, np.uint8), 0.0
    # A morphological closing fills in strokes and keeps shadows. What lies outside has no say.
    brightest = cv2.dilate(strip * inside, _WIDEST_STROKE)
    paper = cv2.erode(np.where(inside, brightest, np.float32(255)), _WIDEST_STROKE)
    ink = (paper - strip) / (paper + 16)
    ink = (ink - np.quantile(ink[inside][::3], 0.3, method="lower")) * inside
    strongest = cv2.blur(ink[7:-7], (2, 2)).max(0)
    level = float(np.sort(strongest)[-1 - len(strongest) // 12])
    return cv2.convertScaleAbs(np.maximum(ink, 0), alpha=220 / max(level, _FAINTEST)), level
