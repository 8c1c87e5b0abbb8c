"""What lies under and around the writing, and what a camera makes of it all.

Everything here is a `float32` image with a value from 0 to 1 for each pixel.
"""

import functools

import cv2
import numpy as np

type Shape = tuple[int, int]


def mottled(shape: Shape, grain: float, rng: np.random.Generator) -> np.ndarray:
    """Smooth noise around 0, with blotches some `grain` pixels wide."""
    rows, cols = (min(int(side / grain) + 2, 1024) for side in shape)
    top, left = rng.integers(0, (1025 - rows, 1025 - cols))
    return cv2.resize(_noise()[top : top + rows, left : left + cols], shape[::-1])


def pattern(shape: Shape, height: float, rng: np.random.Generator) -> np.ndarray:
    """The wavy stripes of a cheque, or the grain of a table top, for writing of that `height`."""
    ys, xs = np.ogrid[: shape[0], : shape[1]]
    stripes = np.zeros(shape, np.float32)
    for _ in range(rng.integers(1, 3)):
        angle = rng.normal(0, rng.choice([0.1, 1.0]))
        period = max(height * rng.uniform(0.07, 0.35), 2.5)
        across = np.float32(ys * np.cos(angle)) + np.float32(xs * np.sin(angle))
        across += mottled(shape, height * rng.uniform(1, 4), rng) * np.float32(
            rng.uniform(0, 0.25) * height
        )
        stripes = np.maximum(stripes, np.sin(across * np.float32(2 * np.pi / period)))
    return stripes * stripes


def blotches(shape: Shape, height: float, rng: np.random.Generator) -> np.ndarray:
    """The fibres, streaks and stains of poor paper."""
    squeezed = shape[0], max(int(shape[1] / rng.choice([1, 1, 4, 15])), 2)
    noise = mottled(squeezed, max(height * rng.uniform(0.05, 0.5), 1.5), rng)
    patches = mottled(shape, height * rng.uniform(1, 6), rng)
    return np.clip(cv2.resize(noise, shape[::-1]) + 0.6 * patches - 0.5, 0, 2) / 2


def light(shape: Shape, height: float, rng: np.random.Generator) -> np.ndarray:
    """Uneven light, perhaps with the edges of shadows or of creases."""
    small = shape[0] // 2 + 1, shape[1] // 2 + 1
    lit = 1 + rng.uniform(0, 0.1) * mottled(small, height * rng.uniform(1, 8), rng)
    for _ in range(rng.choice([0, 0, 0, 1, 1, 2])):
        edge = mottled(small, height * rng.uniform(3, 15), rng) - rng.normal(0, 0.5)
        edge *= np.float32(np.exp(rng.uniform(0.5, 4.5)))
        shade = 0.5 + 0.5 * np.tanh(edge) if rng.random() < 0.8 else 0.5 / (1 + edge * edge)
        lit *= 1 - np.float32(rng.uniform(0.1, 0.55)) * shade
    return cv2.resize(lit.astype(np.float32), shape[::-1])


def on_desk(
    sheet: np.ndarray, outline: np.ndarray, height: float, rng: np.random.Generator
) -> np.ndarray:
    """The sheet within its `outline`, amid a table top and the things that lie on it."""
    shape = sheet.shape[0], sheet.shape[1]
    texture = pattern(shape, height * rng.uniform(1, 4), rng) if rng.random() < 0.4 else 0
    texture += mottled(shape, np.exp(rng.uniform(0.5, 4)), rng) * 0.5
    desk = np.float32(rng.uniform(0.05, 0.9)) * (1 + np.float32(rng.uniform(0, 0.4)) * texture)
    for _ in range(rng.poisson(2)):
        corners = rng.uniform(0, shape[::-1]) + rng.normal(0, 3 * height, (rng.integers(2, 5), 2))
        cv2.fillPoly(desk, [corners.astype(np.int32)], (rng.random(),))
    inside = np.zeros(shape, np.uint8)
    cv2.fillPoly(inside, [outline.astype(np.int32)], (255,), cv2.LINE_AA)
    return desk + (sheet - desk) * (inside * np.float32(1 / 255))


def photographed(
    scene: np.ndarray, height: float, blur: float, contrast: float, rng: np.random.Generator
) -> np.ndarray:
    """`uint8` pixels, blurred, compressed, and grainy in proportion to the ink's `contrast`."""
    shape = scene.shape[0], scene.shape[1]
    if blur:
        scene = cv2.filter2D(scene, -1, _spread(blur * height, rng))
    grain = contrast * np.exp(rng.uniform(-5, -2.4))
    scene = scene + np.float32(grain) * mottled(shape, rng.choice([1, 1, 1.5, 2.5]), rng)
    if rng.random() < 0.15:  # phones sharpen, which leaves a bright halo
        scene = scene + np.float32(rng.uniform(0.3, 1.2)) * (scene - cv2.blur(scene, (5, 5)))
    pixels = cv2.convertScaleAbs(np.maximum(scene, 0), alpha=255)
    if rng.random() < 0.3:
        quality = [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(25 + 40 * (contrast < 0.15), 90))]
        decoded = cv2.imdecode(cv2.imencode(".jpg", pixels, quality)[1], cv2.IMREAD_GRAYSCALE)
        pixels = np.asarray(decoded)
    return pixels


def _spread(blur: float, rng: np.random.Generator) -> np.ndarray:
    """What a point turns into: a soft bell or a lens's disc, drawn out by a shaking hand."""
    reach, angle = int(3 * blur) + 1, rng.uniform(0, np.pi)
    ys, xs = np.ogrid[-reach : reach + 1, -reach : reach + 1]
    along, across = xs * np.cos(angle) + ys * np.sin(angle), ys * np.cos(angle) - xs * np.sin(angle)
    radii = np.hypot(along / rng.uniform(0.9, 1.3), across / rng.uniform(0.6, 1.1)) / blur
    weights = np.exp(-(radii**2) / 2 if rng.random() < 0.6 else -((radii / 2) ** 6))
    return (weights / weights.sum()).astype(np.float32)


@functools.cache
def _noise() -> np.ndarray:
    return np.random.default_rng(0).standard_normal((1024, 1024), np.float32)
