"""The ink of one digit: an MNIST image, or pen strokes in a form that MNIST has few of."""

import functools
import re

import cv2
import numpy as np

from lenet_jax.pictures.framing import ink_box

HEIGHT = 48
"""Of a glyph of ordinary size, in pixels."""

# A point is two figures, x then y, on a 10x10 grid with y downwards. A smooth curve runs through
# points; "|" is a corner and ";" lifts the pen. Forms are separated by commas.
_FORMS = (
    "50 12 06 49 87 93 60 31, 70 21 05 28 59 87 93 70 50, 40 13 17 49 88 94 71 41,"
    "30 04 18 59 96 82 61, 60 11 05 29 79 95 81 40 12, 41 04 18 59 97 93 50 21",
    "50 59, 50 59, 50 44 59, 23 50|59, 06 60|69, 15 42 60|69, 22 50|59;19 99, 31 50|59;29 89,"
    "07 70|89, 32 60|59, 13 50|59;09 99, 14 60|65 59",
    "12 40 81 74 09|99, 12 40 81 85 48 19 08 27 58 99, 10 80|09|99, 23 11 50 82 55 18 29 59 98,"
    "32 21 50 82 66 19|48 79 98, 01 40 71 63 08|98, 21 50 72 44 17 39 99, 20 61 62 09|58 98,"
    "43 22 40 71 65 28 09 07 47 79 97, 11 50 82 85 45 17 19|99",
    "11 50 81 63 34|75 97 59 08, 10 80|34|75 87 59 08, 21 60 82 44|86 68 19,"
    "12 40 71 63 44|85 97 69 29 07, 10 60 82 54 24|65 87 69 19, 30 71 43|75 77 39 07,"
    "01 50 72 54|85 88 49 18, 20 90|43|74 77 49 18",
    "60 06|96;60 69, 20 05|95;70 79, 40 06|96;63 69, 10 13 25 55 84;80 79, 79 70|06|96,"
    "50 15 16 56 95;74 69, 10 15|85;80 89, 30 07|97;65 69, 20 14 26 66 83|80|89, 60 05|95;72 59,"
    "00 04|94;50 59, 70 07|97;70 79",
    "90 20|14|53 86 69 08, 20 14|54 86 58 19;30 90, 80 20|14|64 87 59 19 07,"
    "90 40 12 34 75 87 49 08, 30 24|64 77 49 18;41 90, 90 10|14|74 86 78 49 09,"
    "21 15|44 66 48 08;21 90, 31 34 56 48 19 07;40 91, 80 30|13|63 95 88 39 17",
    "70 32 16 39 78 86 55 17, 81 50 13 07 49 88 75 35 17, 50 14 17 49 87 65 36 38,"
    "60 23 07 39 77 65 26, 80 31 05 28 69 97 75 46 49, 90 41 15 18 59 87 64 25,"
    "30 04 18 59 97 75 47 39, 82 60 22 06 39 87 85 46",
    "00 90|39, 00 90|39;25 85, 02 00|90|49, 01 30 61 90|54 39;15 85, 00 80|74 79,"
    "13 10|80|69;45 95, 01 90|64 49, 10 70|59;15 95, 02 10|41 90|45 29, 11 70|73 69;35 94,"
    "02 10|80|49;25 85",
    "81 50 11 33 76 78 49 18 26 63 81, 50 21 23 54 83 81 50;54 16 18 59 98 96 54,"
    "70 30 12 55 87 59 17 45 90, 44 12 40 72 44 17 49 87 44, 60 31 43 76 59 18 35 72 60,"
    "21 50 81 54 17 39 88 65 23 21, 82 60 21 44 77 49 07 44 92",
    "81 50 11 13 44 82|81|89, 81 50 11 14 54 81|85 78 49 18, 80 30 02 24 63 80|49,"
    "83 55 13 31 60 92 86 59 19, 71 40 12 34 72|71|76 59 28 17, 84 45 13 20 70 93 67 39,"
    "70 31 23 53 80|66 39 08, 91 50 11 13 54 92|96 89 19, 60 21 13 43 71|75 79",
)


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
    forms = _FORMS[digit].split(",")
    # Every grid point moves a little, and the same way each time it is used, so strokes still meet.
    grid = np.indices((10, 10)).transpose(1, 2, 0) + rng.normal(
        0, rng.uniform(0.1, 0.45), (10, 10, 2)
    )
    grid += cv2.resize(rng.normal(0, 0.5, (3, 3, 2)), (10, 10))
    grid[..., 1] = 9 * (grid[..., 1].clip(0) / 9) ** np.exp(rng.normal(0, 0.16))
    width = np.exp(rng.normal(-0.5, 0.22))
    curves = []
    for stroke in forms[rng.integers(len(forms))].split(";"):
        slip, last = rng.normal(0, 0.3, 2), []
        for piece in stroke.split("|"):
            knots = last + [grid[int(x), int(y)] for x, y in re.findall(r"(\d)(\d)", piece)]
            last = knots[-1:]
            if len(knots) == 2:  # no hand draws quite straight
                knots.insert(1, np.mean(knots, 0) + rng.normal(0, 0.2, 2))
            curves.append((_spline(len(knots)) @ np.array(knots) + slip) * (width, 1))
    low, high = np.concatenate(curves).min(0), np.concatenate(curves).max(0)
    scale = (HEIGHT - pen) / (high[1] - low[1])
    canvas = np.zeros((HEIGHT + 16, int((high[0] - low[0]) * scale + pen) + 16), np.uint8)
    tremor = rng.choice([0, 0, 0.4, 0.7])  # as with a mouse
    for curve in curves:
        trace(canvas, (curve - low) * scale + 8 + pen / 2 + rng.normal(0, tremor, curve.shape), pen)
    return canvas


@functools.cache
def _spline(knots: int) -> np.ndarray:
    """The matrix that turns knots into points on the Catmull-Rom curve through them."""
    unit = np.eye(knots)
    slopes = np.gradient(unit, axis=0)
    t = np.linspace(0, 1, 5, endpoint=False)[:, None, None]
    rise = t * t * (3 - 2 * t)
    pieces = (1 - rise) * unit[:-1] + rise * unit[1:]
    pieces += t * (1 - t) ** 2 * slopes[:-1] - t * t * (1 - t) * slopes[1:]
    return np.vstack([pieces.swapaxes(0, 1).reshape(-1, knots), unit[-1:]])
