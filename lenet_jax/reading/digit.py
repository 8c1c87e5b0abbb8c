"""Classifying a picture of one digit, or of whatever a run was trained on."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lenet_jax.data.labels import DIGITS
from lenet_jax.pictures.decode import Source
from lenet_jax.pictures.framing import NONE, SEVERAL, frame_digit, lone_digit
from lenet_jax.pictures.page import Page, find_writing
from lenet_jax.reading.cuts import cut_line
from lenet_jax.reading.networks import classify, shipped
from lenet_jax.runs.trained import Trained

DOUBTFUL_BELOW = 0.8
NO_DIGIT = "no digit found"
SEVERAL_DIGITS = "several digits: use `lenet-jax read`"

_SUSPECT, _SURELY = 0.5, 0.8
"""How likely "not one digit" must be before it is checked, and before an answer is withheld."""


class Prediction(NamedTuple):
    """The answer for one picture. Without a `label`, `note` says why."""

    label: str | None
    confidence: float
    probabilities: dict[str, float]
    note: str = ""
    crop: np.ndarray | None = None
    """What the network saw."""
    page: Page | None = None
    """The writing that was found, if the picture was searched for any."""

    @property
    def doubtful(self) -> bool:
        """Whether there is an answer that deserves a second look."""
        return self.label is not None and self.confidence < DOUBTFUL_BELOW


def predict(picture: Source, run: Trained | None = None) -> Prediction:
    """Classify a path, a Pillow image or an array, with the shipped network or with a `run`."""
    picture = run.description.preparation.scaled(picture) if run else picture
    if run and run.description.preparation.kind == "plain":
        crop = as_crop(run.description.preparation(picture))
        return answer(classify(run, crop), run.classes)._replace(crop=crop)
    page = find_writing(picture)
    crop = frame_digit(lone_digit(page))
    likelihoods = classify(shipped("digit"), crop) if page.lines else np.eye(12)[NONE]
    if likelihoods[NONE] + likelihoods[SEVERAL] > _SUSPECT:
        # Framed as one digit, a long row is only a dash; the line network can count.
        count = sum(cut.presence > _SURELY for line in page.lines[:3] for cut in cut_line(line))
        if count > 1 or likelihoods[NONE] + likelihoods[SEVERAL] * (count == 0) > _SURELY:
            return Prediction(None, 0.0, {}, SEVERAL_DIGITS if count > 1 else NO_DIGIT, crop, page)
    if run:
        return answer(classify(run, crop), run.classes)._replace(crop=crop, page=page)
    return _likeliest_digit(likelihoods)._replace(crop=crop, page=page)


def predict_each(data: str, run: Trained | None = None) -> Iterator[tuple[str | None, Prediction]]:
    """For each image of a table, an array or an archive: its path if it has one, and the answer."""
    network = run or shipped("digit")
    dataset = network.unlabelled(data)
    paths = [None] * len(dataset) if dataset.paths is None else dataset.paths
    each = network.classify_all(dataset)
    answers = (answer(row, run.classes) if run else _likeliest_digit(row) for row in each)
    return zip(paths, answers, strict=True)


def as_crop(image: np.ndarray) -> np.ndarray:
    """A prepared image as an answer holds it: without an axis for the channels if it is grey."""
    return image[..., 0] if image.shape[2] == 1 else image


def _likeliest_digit(likelihoods: np.ndarray) -> Prediction:
    digits = likelihoods[:NONE]
    return answer(digits / digits.sum(), DIGITS)._replace(confidence=float(digits.max()))


def answer(probabilities: np.ndarray, classes: tuple[str, ...]) -> Prediction:
    """The likeliest class."""
    named = dict(zip(classes, probabilities.tolist(), strict=True))
    return Prediction(classes[probabilities.argmax()], float(probabilities.max()), named)
