"""What reading gives: characters, lines and whole readings, each with one confidence."""

import math
from typing import NamedTuple

import numpy as np

from lenet_jax.pictures.photo import Box
from lenet_jax.pictures.strips import Strip
from lenet_jax.synthesis.alphabet import OTHER

DOUBTFUL_BELOW = 0.8
NO_DIGIT = "no digit found"


class Character(NamedTuple):
    """One character of a reading. A whole word is one `?`."""

    label: str
    confidence: float
    box: Box
    """Left, top, right and bottom, in the upright original's pixels."""
    line: int
    """Its index in `Reading.lines`."""
    probabilities: dict[str, float]
    crop: np.ndarray
    """Its ink, framed as MNIST's digits are, or as the run that named it had it prepared."""
    is_digit: bool

    @property
    def doubtful(self) -> bool:
        """Whether it deserves a second look."""
        return self.confidence < DOUBTFUL_BELOW or self.label == OTHER


class Line(NamedTuple):
    """A line of a page, or a cell of a table."""

    text: str
    confidence: float
    """How likely it is that all of it is right."""
    doubtful: bool
    characters: list[Character]
    box: Box
    strips: list[Strip]
    """What the line network saw."""
    page: int = 1
    upright: float = 1.0
    """The factor in `confidence` that it shares with its page: that this is the right way up."""


class Reading(NamedTuple):
    """A picture's lines from top to bottom."""

    found: list[Line]
    unread: list[Line]
    """Writing that was found, but in which no character could be made out."""
    turned: int = 0
    """The degrees anticlockwise by which the picture was turned to be read."""

    @property
    def lines(self) -> list[str]:
        """The text of each line."""
        return [line.text for line in self.found]

    @property
    def characters(self) -> list[Character]:
        """In reading order, without the spaces."""
        return [character for line in self.found for character in line.characters]

    @property
    def digits(self) -> list[Character]:
        """The digits alone."""
        return [character for character in self.characters if character.is_digit]

    @property
    def note(self) -> str:
        """What the lines do not say."""
        if self.unread:
            return f"writing was found but not read, in {len(self.unread)} place(s)"
        return "" if self.found else NO_DIGIT

    @property
    def confidence(self) -> float:
        """How likely it is that every line is right."""
        lines = self.found + self.unread
        pages = {line.page: line.upright for line in lines if line.upright < 1}
        return math.prod([*pages.values(), *(line.confidence / line.upright for line in lines)])

    @property
    def doubtful(self) -> bool:
        """Whether anything in the picture deserves a second look."""
        is_marked = any(line.doubtful for line in self.found + self.unread)
        return is_marked or self.confidence < DOUBTFUL_BELOW
