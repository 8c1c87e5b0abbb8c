"""Reading lines of digits."""

import itertools
from typing import NamedTuple

import numpy as np

from lenet_jax.data.labels import DIGITS
from lenet_jax.pictures.decode import Source, decode_pixels
from lenet_jax.pictures.framing import NONE, frame_digit
from lenet_jax.pictures.ink import border_of
from lenet_jax.pictures.page import Box, Page, find_writing
from lenet_jax.reading.cuts import Cut, cut_line
from lenet_jax.reading.digit import DOUBTFUL_BELOW, answer, as_crop
from lenet_jax.reading.networks import classify, shipped
from lenet_jax.runs.trained import Trained


class Digit(NamedTuple):
    """One digit of a reading."""

    label: str
    confidence: float
    box: Box
    """Left, top, right and bottom, in the upright original's pixels."""
    line: int
    """Its index in `Reading.lines`."""
    probabilities: dict[str, float]
    crop: np.ndarray
    """What the classifier saw."""

    @property
    def doubtful(self) -> bool:
        """Whether it deserves a second look."""
        return self.confidence < DOUBTFUL_BELOW


class Reading(NamedTuple):
    """A picture's lines of text from top to bottom, and its digits in reading order."""

    lines: list[str]
    digits: list[Digit]
    page: Page


def read(picture: Source, run: Trained | None = None) -> Reading:
    """Read a path, a Pillow image or an array. With a `run`, that names what is cut out."""
    picture = run.description.preparation.scaled(picture) if run else picture
    page = find_writing(picture)
    plain = run is not None and run.description.preparation.kind == "plain"
    pixels = decode_pixels(picture, colour=True) if plain else None
    lines, digits = [], []
    for line in page.lines:
        named = [_named(cut, page, len(lines), run, pixels) for cut in cut_line(line)]
        if found := [digit for digit in named if digit]:
            lines.append(_spaced(found))
            digits += found
    return Reading(lines, digits, page)


def _named(
    cut: Cut, page: Page, line: int, run: Trained | None, pixels: np.ndarray | None
) -> Digit | None:
    (x, y), (height, width) = cut.origin, cut.ink.shape
    box = page.to_original((x, y, x + width, y + height))
    crop = frame_digit(cut.ink)
    probabilities = classify(shipped("digit"), crop)
    if probabilities[NONE] > cut.presence:
        return None
    if run:
        if pixels is not None:
            crop = as_crop(run.description.preparation(_square_around(box, pixels)))
        found = answer(classify(run, crop), run.classes)
    else:
        # The line network sees the neighbours and the classifier sees the digit larger. A cut
        # through touching digits damages them, so there the classifier counts for less.
        weight = 0.25 if cut.touching else 0.5
        both = (probabilities[:NONE] + 1e-3) ** weight * (cut.probabilities + 1e-3) ** (1 - weight)
        found = answer(both / both.sum(), DIGITS)
    confidence = found.confidence * cut.presence
    return Digit(str(found.label), confidence, box, line, found.probabilities, crop)


def _square_around(box: Box, pixels: np.ndarray) -> np.ndarray:
    """The box's pixels amid paper, with the margin that pictures of one character usually have."""
    left, top, right, bottom = box
    inside = pixels[top : max(bottom, top + 1), left : max(right, left + 1)]
    around = pixels[max(top - 3, 0) : bottom + 3, max(left - 3, 0) : right + 3]
    height, width, channels = inside.shape
    down, across = ((int(1.4 * max(height, width)) - side) // 2 for side in (height, width))
    square = np.empty((height + 2 * down, width + 2 * across, channels), np.uint8)
    square[:] = np.median(border_of(around), 0)
    square[down : down + height, across : across + width] = inside
    return square


def _spaced(digits: list[Digit]) -> str:
    """The labels, with a space at gaps that are wide for this line or wide by any standard."""
    height = np.median([digit.box[3] - digit.box[1] for digit in digits]) + 1e-6
    gaps = [(b.box[0] - a.box[2]) / height for a, b in itertools.pairwise(digits)]
    usual = max(sorted(gaps)[(len(gaps) - 1) // 3], 0) if gaps else 0
    wide = min(max(2 * usual + 0.3, 0.7), 1.8)
    rest = (" " * (gap > wide).item() + d.label for gap, d in zip(gaps, digits[1:], strict=True))
    return digits[0].label + "".join(rest)
