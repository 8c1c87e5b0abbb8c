"""Rows of digits in one imagined hand, and the clutter that real ink comes with."""

from collections.abc import Sequence

import cv2
import numpy as np

from lenet_jax.synthesis.digits.glyphs import HEIGHT, cropped, glyph, trace


def write_row(
    digits: Sequence[int],
    mnist: list[np.ndarray],
    rng: np.random.Generator,
    gap: float | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Ink from 0 to 1 with a margin, and each digit's centre (x, y).

    `gap` is the usual space between digits as a share of their height; below zero they overlap.
    """
    gap = float(rng.choice([-0.04, 0.05, 0.12, 0.25, 0.4, 0.7])) if gap is None else gap
    pen = int(rng.choice([1, 2, 2, 3, 3, 4, 5, 7, 9])) * (rng.random() < 0.5)
    slant, stretch = rng.normal(0.03, 0.2), np.exp(rng.normal(-0.04, 0.18))
    if len(digits) <= 2 and rng.random() < 0.15:  # people with a whole canvas use all its width
        stretch *= rng.uniform(1.2, 1.9)
    unevenness = rng.uniform(0.02, 0.15)
    canvas = np.zeros((2 * HEIGHT, (4 * len(digits) + 1) * HEIGHT), np.uint8)
    reached = np.full(len(canvas), -np.inf)  # how far right each row of pixels is inked
    centres, end = [], HEIGHT // 2
    for digit in digits:
        size = float(np.exp(rng.normal(0, unevenness)).clip(0.6, 1.35))
        ink = _leaning(glyph(digit, mnist, rng, pen), rng, slant, size * stretch, size)
        ink = ink[: 2 * HEIGHT - 2, : 2 * HEIGHT]
        height, width = ink.shape
        top = int(
            np.clip(HEIGHT - height / 2 + rng.normal(0, 25 * unevenness), 0, 2 * HEIGHT - height)
        )
        inked = ink > 100
        rows = inked.any(1)
        left = end
        if centres:
            # Slide it left until the strokes, not the boxes, are the gap apart.
            nearest = (reached[top : top + height] - inked.argmax(1))[rows].max(initial=-np.inf)
            space = HEIGHT * (gap + rng.normal(0, 0.04 + 0.25 * abs(gap)))
            left = max(
                nearest + space, end - 0.4 * width, centres[-1][0] + 0.3 * HEIGHT - width / 2
            )
            left = int(min(left, end + 1.5 * HEIGHT))
        place = canvas[top : top + height, left : left + width]
        np.maximum(place, ink, out=place)
        rightmost = np.where(rows, left + width - inked[:, ::-1].argmax(1), -np.inf)
        np.maximum(reached[top : top + height], rightmost, out=reached[top : top + height])
        centres.append((left + width / 2, top + height / 2))
        end = max(end, left + width)
    return canvas[:, : end + HEIGHT // 2] * np.float32(1 / 255), np.array(centres)


def weathered(ink: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Ink as it comes out of a poor photo: uneven, blurred, broken, with scraps of other marks."""
    ys, xs = np.nonzero(ink[::2, ::2] > 0.3)
    if not len(xs):
        return ink
    low, high = 2 * np.array([xs.min(), ys.min()]), 2 * np.array([xs.max(), ys.max()])
    scraps = np.zeros(ink.shape, np.uint8)
    if rng.random() < 0.13:  # an underline, or what is left of a rule
        ends = (
            np.sort(rng.uniform(low[0] - 12, high[0] + 12, 2))
            if rng.random() < 0.5
            else (low[0] - 8, high[0] + 8)
        )
        level = high[1] + rng.uniform(-9, 5) + rng.normal(0, 1.5, 2)
        faint = ink.shape[1] < 2.4 * HEIGHT  # under a lone 1 or 7, a firm one would be a foot
        shade = rng.integers(50, 130 if faint else 255)
        trace(scraps, np.column_stack([ends, level]), rng.uniform(1, 2.5), int(shade))
    for _ in range(rng.poisson(ink.shape[1] / HEIGHT * 0.6) * (rng.random() < 0.3)):
        start = rng.uniform(low - (9, 3), high + np.array([9, 3]))
        points = start + np.cumsum(rng.normal(0, rng.choice([0.5, 1.5, 3.5]), (3, 2)), 0)
        trace(scraps, points, rng.uniform(1, 3.5), int(rng.integers(60, 255)))
    ink = np.maximum(ink, scraps * np.float32(1 / 255))
    if rng.random() < 0.5:  # the pen's pressure varies, or a pencil skips
        ink = ink * (
            1 - rng.uniform(0.2, 0.9) * _noise(ink.shape, int(rng.choice([2, 5, 14])), rng) ** 2
        )
    if rng.random() < 0.12:  # a rule was erased, most often the one that it stands on
        row = rng.integers(low[1] if rng.random() < 0.5 else max(high[1] - 7, 0), high[1] + 1)
        ink[row : row + rng.integers(1, 5)] *= rng.uniform(0, 0.4)
    if rng.random() < 0.35:
        ink = cv2.GaussianBlur(ink, (0, 0), rng.uniform(0.6, 2.2))
    ink = ink / max(float(ink.max()), 1e-6)
    if rng.random() < 0.12:  # the grain of the paper clings to the strokes
        ink += 0.4 * _noise(ink.shape, 3, rng) ** 3 * (cv2.blur(ink, (9, 9)) > 0.03)
    return (ink * (ink > 0.08) * rng.uniform(1, 1.3)).clip(0, 1).astype(np.float32)


def scribble(rng: np.random.Generator) -> np.ndarray:
    """Ink that is no digit: a dash, a blot, a shadow's corner or a scatter of specks."""
    canvas = np.zeros((2 * HEIGHT, 2 * HEIGHT), np.uint8)
    kind = rng.integers(4)
    if kind == 0:
        points = np.column_stack([[10, 48, 86], 48 + rng.normal(0, 4, 3)])
        trace(canvas, points, rng.uniform(1, 9))
    elif kind == 3:
        corner = 48 + 44 * rng.choice([-1, 1], 2)
        wedge = [corner, (96 - corner[0], corner[1]), (corner[0], rng.uniform(24, 72))]
        cv2.fillPoly(canvas, [np.array(wedge, np.int32)[:, :: rng.choice([-1, 1])].copy()], (255,))
    elif kind == 1:
        trace(canvas, 48 + rng.normal(0, 3, (4, 2)), rng.uniform(24, 40))
    else:
        for start in rng.uniform(8, 88, (rng.integers(3, 40), 2)):
            trace(canvas, start + rng.normal(0, 1.5, (2, 2)), rng.uniform(1, 6))
    return canvas * np.float32(1 / 255)


def _leaning(
    ink: np.ndarray, rng: np.random.Generator, slant: float, wide: float, tall: float
) -> np.ndarray:
    turn, slant = rng.normal(0, 0.08), slant + rng.normal(0, 0.07)
    # The slant is capped, since MNIST's digits already lean and a flat 1 is a dash.
    matrix = np.array([[wide, -np.clip(slant, -0.35, 0.5) * tall], [turn * wide, tall]])
    size = (np.abs(matrix) @ ink.shape[::-1] + 4).astype(int)
    shift = size / 2 - matrix @ ink.shape[::-1] / 2
    return cropped(cv2.warpAffine(ink, np.column_stack([matrix, shift]), size.tolist()))


def _noise(shape: tuple[int, ...], grain: int, rng: np.random.Generator) -> np.ndarray:
    coarse = rng.random((shape[0] // grain + 2, shape[1] // grain + 2), np.float32)
    return cv2.resize(coarse, shape[::-1])
