"""Ink at the size, position and stroke width that the digit network was trained on."""

import math

import cv2
import numpy as np

from lenet_jax.pictures.digit.page import Page, extent

DIGIT_SIZE, _DIGIT_BOX = 28, 20
NONE, SEVERAL = 10, 11
"""The labels, after the ten digits, of a frame that holds no digit and of one that holds more."""

_THINNEST, _THICKENED = 0.08, 0.105
"""Strokes thinner than the first share of the writing's size are widened to the second."""
_OVERSAMPLE = 3


def frame_digit(ink: np.ndarray) -> np.ndarray:
    """As MNIST was made: fitted into 20x20, then centred by its mass in 28x28, as `uint8`."""
    frame = np.zeros((DIGIT_SIZE, DIGIT_SIZE), np.uint8)
    left, top, width, height = ink_box(ink)
    if not width:
        return frame
    ink = ink[top : top + height, left : left + width]
    digit = _fit(ink, max(height, width), _DIGIT_BOX)
    moments = cv2.moments(digit)
    top, left = (
        min(
            max(round(DIGIT_SIZE / 2 - moments[axis] / max(moments["m00"], 1)), 0),
            DIGIT_SIZE - side,
        )
        for axis, side in zip(("m01", "m10"), digit.shape, strict=True)
    )
    frame[top : top + len(digit), left : left + digit.shape[1]] = digit
    return frame


def lone_digit(page: Page) -> np.ndarray:
    """All of a page's writing as one digit's ink, without scraps that the sides cut off."""
    if not page.lines:
        return np.zeros((1, 1), np.float32)
    left, top, right, bottom = extent(page.lines)
    ink = np.zeros((bottom - top, right - left), np.float32)
    for line in page.lines:
        (x, y), (height, width) = line.origin, line.ink.shape
        masses = np.bincount(line.marks.ravel(), line.ink.ravel())
        sides = [side for side, cut in ((0, x == 0), (-1, x + width == page.ink.shape[1])) if cut]
        keep = np.ones(len(masses), bool)
        for mark in np.unique(line.marks[:, sides]):
            rows, cols = (np.flatnonzero((line.marks == mark).any(axis)) for axis in (1, 0))
            scrap = masses[mark] < 0.5 * masses.max() and len(rows) < 0.75 * height
            keep[mark] = not (scrap and len(cols) < 0.3 * page.ink.shape[1])
        ink[y - top : y - top + height, x - left : x - left + width] += line.ink * keep[line.marks]
    return ink


def ink_box(ink: np.ndarray) -> tuple[int, int, int, int]:
    """Left, top, width and height of what is inked."""
    left, top, width, height = cv2.boundingRect((ink > 0.03).view(np.uint8))
    return left, top, width, height


def _fit(ink: np.ndarray, size: int, box: int) -> np.ndarray:
    """Scale so that `size` pixels become `box`, widening thin strokes."""
    missing = _THICKENED - _stroke_width(ink) / size
    reach = round(missing * box * _OVERSAMPLE / 2) if missing > _THICKENED - _THINNEST else 0
    if reach:
        ink = _scaled(ink, (box * _OVERSAMPLE - 2 * reach) / size)
        ink = cv2.copyMakeBorder(ink, reach, reach, reach, reach, cv2.BORDER_CONSTANT)
        pen = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * reach + 1,) * 2)
        ink, size = cv2.dilate(ink, pen), box * _OVERSAMPLE
    ink = _scaled(ink, box / size)
    strokes = ink[ink >= 0.3 * ink.max()]
    middle = np.sort(strokes)[int(0.8 * len(strokes))]
    return cv2.convertScaleAbs(ink.clip(0), alpha=255 / max(middle, 1e-6))


def _scaled(ink: np.ndarray, factor: float) -> np.ndarray:
    size = [max(round(side * factor), 1) for side in ink.shape[::-1]]
    return cv2.resize(ink, size, interpolation=cv2.INTER_AREA if factor <= 1 else cv2.INTER_CUBIC)


def _stroke_width(ink: np.ndarray) -> float:
    """Twice the area over the outline's length."""
    padded = cv2.copyMakeBorder(ink, 1, 1, 1, 1, cv2.BORDER_CONSTANT)
    steps = sum(
        cv2.norm(a, b, cv2.NORM_L1)
        for a, b in ((padded[1:], padded[:-1]), (padded[:, 1:], padded[:, :-1]))
    )
    return 2 * float(ink.sum()) / max(steps * math.pi / 4, 1e-6)
