"""Reading stretches of writing with the line network, many at a time."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from lenet_jax.evaluation import Classifier
from lenet_jax.pictures.photo import Photo
from lenet_jax.pictures.strips import STRIP_HEIGHT, Strip, strip_to_picture, strip_width
from lenet_jax.reading.decoding import Found, decode_frames
from lenet_jax.reading.finding import Stretch
from lenet_jax.reading.sweeping import Tiling, sweep
from lenet_jax.synthesis.alphabet import BLANK
from lenet_jax.synthesis.lines import BOX_UNIT, FRAME

_TILING = Tiling((STRIP_HEIGHT, 352), (0, 48), (STRIP_HEIGHT, FRAME), 0)
_GAP = 32
_WIDEST = 12_000
_ZOOMS, _SHIFTS = (1.08, 0.95, 1.22), (0, 0.06, -0.06)
"""Each stretch is cut as if its writing were so tall, and so much lower. Where the cuts disagree,
there is doubt."""
_PRIOR = np.where(np.arange(BLANK + 1) < 10, 1.5, 1)
"""Real pictures have more digits, for each sign, letter and stray mark, than synthetic ones."""
_SHARPNESS = 1.3
"""Calibration. Real writing is easier than the synthetic kind, so the network is too modest."""


class Read(NamedTuple):
    """What the line network made of a stretch."""

    stretch: Stretch
    strip: Strip
    contrast: float
    found: list[Found]
    boxes: np.ndarray
    """Each character's edges on the strip."""
    nothing_missed: float
    """How likely it is that the stretch holds no character but these."""
    votes: float
    """Positive if it looks upside down."""

    @property
    def clarity(self) -> float:
        """The mean confidence of its characters, if there is a digit among them, or else 0."""
        has_digit = any(found.label.isdigit() for found in self.found)
        return float(np.mean([found.confidence for found in self.found])) if has_digit else 0.0

    def corners(self, box: np.ndarray) -> np.ndarray:
        """A box on the strip, as four places on the photo."""
        across, down = box[[0, 2, 2, 0]] / self.strip.shape[1], box[[1, 1, 3, 3]]
        return strip_to_picture(self.stretch.spine, self.stretch.height * _ZOOMS[0], across, down)


def _cut(photo: Photo, stretch: Stretch, zoom: float, shift: float) -> tuple[Strip, float]:
    """The stretch as the network takes it. Its width does not depend on `zoom`."""
    spine, height, light_ink, _ = stretch
    width = min(-(-strip_width(spine, height * _ZOOMS[0]) // 4) * 4, _WIDEST)
    return photo.strip(np.add(spine, (0, shift * height)), height * zoom, width, light_ink)


def warm_up(network: Classifier) -> None:
    """Compile the line network, as another thread can while the page network is compiled."""
    sweep(network, _TILING, np.zeros((STRIP_HEIGHT, 1), np.uint8), 0)


def read_stretches(
    network: Classifier, photo: Photo, stretches: Sequence[Stretch], chars: str
) -> Iterator[Read]:
    """Each of `stretches`, read as a text of `chars`."""
    ways = list(zip(_ZOOMS, _SHIFTS, strict=True))
    cuts = [_cut(photo, stretch, *way) for stretch in stretches for way in ways]
    if not (strips := [strip for strip, _ in cuts]):
        return
    end_to_end = np.hstack([np.pad(strip, ((0, 0), (0, _GAP))) for strip in strips])
    outputs = sweep(network, _TILING, end_to_end, np.nan)[0]
    outputs[np.isnan(outputs[:, 0])] = 30 * np.eye(outputs.shape[1])[BLANK]
    ends = np.cumsum([(strip.shape[1] + _GAP) // FRAME for strip in strips])
    each = [own[: -_GAP // FRAME] for own in np.split(outputs, ends[:-1])]
    for number, stretch in enumerate(stretches):
        first = number * len(_ZOOMS)
        views = np.stack(each[first : first + len(_ZOOMS)])
        logits, edges, votes = np.split(views, (BLANK + 1, BLANK + 5), -1)
        odds = _PRIOR * np.exp(logits - logits.max(2, keepdims=True), dtype=float)
        found, nothing_missed = decode_frames(odds / odds.sum(2, keepdims=True), chars, _SHARPNESS)
        frames = np.array([character.frame for character in found], int)
        middles = np.column_stack([(frames + 0.5) * FRAME, 0 * frames + STRIP_HEIGHT / 2] * 2)
        boxes = middles + BOX_UNIT * edges[0, frames]
        yield Read(stretch, *cuts[first], found, boxes, nothing_missed, votes.sum() / len(views))
