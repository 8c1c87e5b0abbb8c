"""The ink of one digit: an MNIST image, or pen strokes in a form that MNIST has few of."""

import cv2
import numpy as np

from lenet_jax.pictures.digit.framing import ink_box
from lenet_jax.synthesis.forms import DIGIT_FORMS
from lenet_jax.synthesis.strokes import strokes

HEIGHT = 48
"""Of a glyph of ordinary size, in pixels."""


def glyph(digit: int, mnist: list[np.ndarray], rng: np.random.Generator, pen: float) -> np.ndarray:
    """One digit's cropped `uint8` ink, about `HEIGHT` tall. `mnist` has each digit's images.

    It is drawn with strokes `pen` pixels wide, or taken from MNIST if `pen` is 0.
    """
    ink = (
        _drawn(digit, rng, pen)
        if pen
        else _enlarged(mnist[digit][rng.integers(len(mnist[digit]))], rng)
    )
    return cropped(ink)


def cropped(ink: np.ndarray) -> np.ndarray:
    """`uint8` ink without its empty margins."""
    left, top, width, height = ink_box(ink)
    return ink[top : top + max(height, 1), left : left + max(width, 1)]


def trace(canvas: np.ndarray, points: np.ndarray, pen: float, shade: int = 255) -> None:
    """Draw a line through (x, y) points."""
    fixed = np.rint(points * 8).astype(np.int32)
    cv2.polylines(canvas, [fixed], False, (shade,), max(round(pen), 1), cv2.LINE_AA, 3)


def _enlarged(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    side = round(HEIGHT * 28 / 20)
    large = cv2.resize(image, (side, side), interpolation=cv2.INTER_CUBIC)
    # Cutting the soft edge higher or lower makes the stroke thinner or bolder.
    edge = rng.uniform(0.1, 0.55) * float(image.max())
    return cv2.convertScaleAbs(cv2.subtract(large, np.array([edge])), alpha=rng.uniform(2, 5))


def _drawn(digit: int, rng: np.random.Generator, pen: float) -> np.ndarray:
    width = np.exp(rng.normal(-0.5, 0.22))
    curves = [curve * (width, 1) for curve in strokes(DIGIT_FORMS[digit], rng)]
    low, high = np.concatenate(curves).min(0), np.concatenate(curves).max(0)
    scale = (HEIGHT - pen) / (high[1] - low[1])
    canvas = np.zeros((HEIGHT + 16, int((high[0] - low[0]) * scale + pen) + 16), np.uint8)
    tremor = rng.choice([0, 0, 0.4, 0.7])  # as with a mouse
    for curve in curves:
        trace(canvas, (curve - low) * scale + 8 + pen / 2 + rng.normal(0, tremor, curve.shape), pen)
    return canvas
