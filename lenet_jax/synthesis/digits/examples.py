"""Training examples for the digit network, framed by the code that frames real ink."""

from collections.abc import Sequence

import cv2
import numpy as np

from lenet_jax.pictures.digit.framing import NONE, SEVERAL, frame_digit
from lenet_jax.synthesis.digits.writing import scribble, weathered, write_row


def digit_examples(
    mnist: list[np.ndarray], count: int, seed: Sequence[int]
) -> tuple[np.ndarray, np.ndarray]:
    """28x28 frames of one digit, of none and of several, with their labels."""
    rng = np.random.default_rng(seed)
    labels = rng.choice(12, count, p=[0.09] * 10 + [0.02, 0.08]).astype(np.int32)
    return np.stack([_digit_frame(label, mnist, rng) for label in labels.tolist()])[
        ..., None
    ], labels


def _digit_frame(label: int, mnist: list[np.ndarray], rng: np.random.Generator) -> np.ndarray:
    if label == NONE:
        return frame_digit(weathered(scribble(rng), rng))
    if label == SEVERAL:
        return frame_digit(_several(mnist, rng))
    if rng.random() < 0.12:
        return mnist[label][rng.integers(len(mnist[label]))]
    ink, _ = write_row([label], mnist, rng)
    if rng.random() < 0.1:  # a close crop cuts into a neighbour
        row, centres = write_row(
            [int(rng.integers(10)), label, int(rng.integers(10))], mnist, rng, 0.12
        )
        (before, _), (own, _), (after, _) = centres
        left, right = own + np.array([before - own, after - own]) * rng.uniform(0.45, 0.72, 2)
        ink = row[:, int(left) : int(right) + 1]
    ink = weathered(ink, rng)
    if rng.random() < 0.2:  # as drawn on a tiny canvas
        ink = cv2.resize(ink, None, fx=0.42, fy=0.42, interpolation=cv2.INTER_AREA)
    return frame_digit(ink)


def _several(mnist: list[np.ndarray], rng: np.random.Generator) -> np.ndarray:
    stacked = rng.random() < 0.2
    lengths = (
        [rng.choice([1, 1, 2, 5])] * rng.integers(2, 6)
        if stacked
        else [rng.choice([2, 2, 2, 2, 3, 3, 4, 6, 10])]
    )
    rows = [write_row(rng.integers(10, size=n).tolist(), mnist, rng)[0][12:-12] for n in lengths]
    width = max(row.shape[1] for row in rows)
    return weathered(np.vstack([np.pad(r, ((0, 0), (0, width - r.shape[1]))) for r in rows]), rng)
