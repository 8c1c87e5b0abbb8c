"""From what the line network read to a `Line`, under the options that the user chose."""

import math
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from lenet_jax.data.labels import DIGITS
from lenet_jax.errors import InputError, argument
from lenet_jax.evaluation import Classifier
from lenet_jax.pictures.decode import Source, decode_pixels
from lenet_jax.pictures.digit.framing import frame_digit
from lenet_jax.pictures.digit.ink import border_of
from lenet_jax.pictures.photo import Box, Photo
from lenet_jax.pictures.strips import STRIP_HEIGHT, Strip
from lenet_jax.reading.finding import Band
from lenet_jax.reading.networks import Reader, load_reader
from lenet_jax.reading.results import DOUBTFUL_BELOW, Character, Line
from lenet_jax.reading.stretches import Read
from lenet_jax.runs.trained import Trained
from lenet_jax.synthesis.alphabet import ALPHABET, OTHER, SPACE


class Options(NamedTuple):
    """How to read."""

    network: Classifier
    run: Trained | None = None
    chars: str = ALPHABET
    pattern: re.Pattern[str] | None = None


def options_of(
    run: Trained | None, reader: Reader, chars: str | None, pattern: str | None
) -> Options:
    """The arguments that every reading function takes, checked."""
    if chars is not None and (not chars.strip() or set(chars) - set(ALPHABET)):
        raise InputError(f"{argument('chars')} must be some of {ALPHABET.strip()}, not {chars!r}")
    try:
        compiled = None if pattern is None else re.compile(pattern)
    except re.error as error:
        raise InputError(f"{argument('pattern')} is not a regular expression: {error}") from None
    return Options(load_reader(reader), run, chars or ALPHABET, compiled)


class Speller:
    """Makes the lines of one picture."""

    def __init__(
        self, source: Source, photo: Photo, turns: int, sureness: float, options: Options
    ) -> None:
        self.photo, self.turns, self.sureness, self.options = photo, turns, sureness, options
        run = options.run
        is_plain = run is not None and run.description.preparation.kind == "plain"
        self.pixels = decode_pixels(source, colour=True) if is_plain else None

    def line(self, reads: Sequence[Read]) -> Line:
        """The stretches of one line or cell, with spaces between them."""
        text, characters = "", []
        for read in reads:
            for spaced, character in self._characters(read):
                if character.label == OTHER and text.endswith(OTHER) and not spaced:
                    characters[-1] = _as_word(characters[-1], character)
                else:
                    text += SPACE * (spaced and bool(text)) + character.label
                    characters.append(character)
        confidence = math.prod(character.confidence for character in characters)
        nothing_missed = math.prod(read.nothing_missed for read in reads)
        upright = 1.0 if self.options.run else self.sureness
        if not self.options.run:  # a run's confidence is its own
            confidence *= upright * nothing_missed
        elif not characters:
            confidence = nothing_missed
        pattern = self.options.pattern
        misfits = bool(text and pattern and not pattern.fullmatch(text))
        doubtful = confidence < DOUBTFUL_BELOW or OTHER in text or misfits
        doubtful |= self.sureness * nothing_missed < DOUBTFUL_BELOW
        corners = [r.corners(np.array([0, 0, r.strip.shape[1], STRIP_HEIGHT])) for r in reads]
        box = self.photo.box(np.concatenate(corners))
        strips = [read.strip for read in reads]
        return Line(text, confidence, doubtful, characters, box, strips, upright=upright)

    def unread(self, band: Band) -> Line:
        """Writing that is not read at all, since it runs across the rest."""
        corners = np.concatenate([band.places + side * band.height / 4 for side in (-1, 1)])
        return Line("", 1 - float(band.weights.max()), True, [], self.photo.box(corners), [])

    def _characters(self, read: Read) -> Iterator[tuple[bool, Character]]:
        run = self.options.run
        for number, (found, edges) in enumerate(zip(read.found, read.boxes, strict=True)):
            box, crop = self.photo.box(read.corners(edges)), _framed(read.strip, edges)
            is_digit = found.label in DIGITS
            character = Character(
                found.label, found.confidence, box, 0, found.probabilities, crop, is_digit
            )
            if run and (is_digit or (found.label == OTHER and not {*run.classes} <= {*DIGITS})):
                character = self._named_by(run, character)
            yield found.spaced or number == 0, character

    def _named_by(self, run: Trained, character: Character) -> Character:
        preparation, crop = run.description.preparation, character.crop
        if self.pixels is not None:
            crop = preparation(np.rot90(_square_around(character.box, self.pixels), self.turns))
        odds = run.classify(preparation.fitted(crop))
        return character._replace(
            label=run.classes[odds.argmax()],
            confidence=float(odds.max()),
            probabilities=dict(zip(run.classes, odds.tolist(), strict=True)),
            crop=as_crop(np.atleast_3d(crop)),
            is_digit=True,
        )


def as_crop(image: np.ndarray) -> np.ndarray:
    """A prepared image as an answer holds it: without an axis for the channels if it is grey."""
    return image[..., 0] if image.shape[2] == 1 else image


def _as_word(word: Character, letter: Character) -> Character:
    left, top, _, _ = map(min, word.box, letter.box, strict=True)
    _, _, right, bottom = map(max, word.box, letter.box, strict=True)
    return max(word, letter, key=lambda each: each.confidence)._replace(
        box=(left, top, right, bottom)
    )


def _framed(strip: Strip, edges: np.ndarray) -> np.ndarray:
    """The ink within a box, without the faint lines and the scraps of neighbours that reach in."""
    left, top, right, bottom = np.rint(edges + np.array([-1, -2, 1, 2])).clip(0).astype(int)
    ink = strip[top:bottom, left:right].astype(np.float32)
    if not ink.any():
        return frame_digit(np.zeros((1, 1), np.float32))
    ink = (ink / ink.max() - 0.25).clip(0) / 0.75
    marks = cv2.connectedComponents((ink > 0).view(np.uint8))[1].astype(np.intp)
    masses = np.bincount(marks.ravel(), ink.ravel())
    is_scrap = np.isin(np.arange(len(masses)), marks[:, [0, -1]]) & (masses < 0.3 * masses.max())
    return frame_digit(ink * ~is_scrap[marks])


def _square_around(box: Box, pixels: np.ndarray) -> np.ndarray:
    """The box's pixels amid paper, with the margin that pictures of one character usually have."""
    left, top = min(box[0], pixels.shape[1] - 1), min(box[1], len(pixels) - 1)
    right, bottom = max(box[2], left + 1), max(box[3], top + 1)
    inside = pixels[top:bottom, left:right]
    around = pixels[max(top - 3, 0) : bottom + 3, max(left - 3, 0) : right + 3]
    height, width, channels = inside.shape
    down, across = ((int(1.4 * max(height, width)) - side) // 2 for side in (height, width))
    square = np.empty((height + 2 * down, width + 2 * across, channels), np.uint8)
    square[:] = np.median(border_of(around), 0)
    square[down : down + height, across : across + width] = inside
    return square
