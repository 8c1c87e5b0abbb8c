"""Classifying a picture of one digit, or of whatever a run was trained on."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lenet_jax.data.labels import DIGITS
from lenet_jax.devices.blocks import blocks_of, map_blocks
from lenet_jax.errors import InputError
from lenet_jax.evaluation import Classifier
from lenet_jax.pictures.decode import Source
from lenet_jax.pictures.digit.framing import NONE, SEVERAL
from lenet_jax.pictures.documents import pages_of
from lenet_jax.pictures.photo import open_photo
from lenet_jax.pictures.prepare import Preparation
from lenet_jax.reading.finding import filling
from lenet_jax.reading.networks import Reader, load_reader, shipped
from lenet_jax.reading.orienting import as_given
from lenet_jax.reading.results import DOUBTFUL_BELOW, NO_DIGIT, Character, Reading
from lenet_jax.reading.spelling import Options, Speller, as_crop
from lenet_jax.reading.stretches import read_stretches
from lenet_jax.reading.text import read_rows
from lenet_jax.runs.trained import Trained, unlabelled
from lenet_jax.synthesis.alphabet import ALPHABET

SEVERAL_DIGITS = "several digits: use `lenet-jax read`"
NOT_A_DIGIT = "not a lone digit: use `lenet-jax read`"

_FRAMING = Preparation("digit")


class Prediction(NamedTuple):
    """The answer for one picture. Without a `label`, `note` says why."""

    label: str | None
    confidence: float
    probabilities: dict[str, float]
    note: str = ""
    crop: np.ndarray | None = None
    """What the network saw."""
    reading: Reading | None = None
    """The writing that was found, if the picture was searched for any."""

    @property
    def doubtful(self) -> bool:
        """Whether there is an answer that deserves a second look."""
        return self.label is not None and self.confidence < DOUBTFUL_BELOW


def predict(picture: Source, run: Trained | None = None, *, reader: Reader = None) -> Prediction:
    """Classify a path, a Pillow image or an array, with the shipped networks or with a `run`."""
    picture, *others = pages_of(picture)
    if others:
        raise InputError(f"{others[-1].file} has several pages, and `predict` takes one picture")
    preparation = run.description.preparation if run else _FRAMING
    picture = preparation.scaled(picture) if run else picture
    image = preparation(picture)
    if run and preparation.kind == "plain":
        return answer(run.classify(image), run.classes)._replace(crop=as_crop(image))
    # Two opinions: the digit network's of the framed ink, and the line network's of the raw pixels.
    frame = _FRAMING.fitted(image)
    framed = shipped("digit").classify(frame)
    options = Options(load_reader(reader))
    upright = as_given(open_photo(picture), options.network)
    speller = Speller(picture, upright.photo, 0, 1.0, options)
    rows = [row for row in read_rows(upright, options) if any(read.found for read in row)]
    if not rows:  # the line network may make out a digit that fills the picture
        reads = read_stretches(options.network, upright.photo, [filling(upright.photo)], ALPHABET)
        rows = [[read] for read in reads if read.clarity > 0.5]
    reading = Reading([*map(speller.line, rows)], [])
    characters = reading.characters or _in_frame(frame, options)
    if note := _objection(framed, characters, run is None):
        return Prediction(None, 0.0, {}, note, as_crop(image), reading)
    digits = [character for character in characters if character.is_digit]
    found = answer(run.classify(image), run.classes) if run else _agreed(framed, digits)
    return found._replace(crop=as_crop(image), reading=reading)


def predict_each(
    data: str, run: Trained | None = None, label_column: str = ""
) -> Iterator[tuple[str | None, Prediction]]:
    """For each image of a table, an array or an archive: its path if it has one, and the answer."""
    dataset = unlabelled(
        data, run.description.preparation if run else _FRAMING, label_column=label_column
    )
    classifier = run.classifier if run else shipped("digit")
    blocks = blocks_of([dataset.images], classifier.network.cost)
    each = map_blocks(Classifier.probabilities, classifier, blocks)
    answers = (answer(row, run.classes) if run else _agreed(row, []) for row in each)
    return zip(
        [None] * len(dataset) if dataset.paths is None else dataset.paths, answers, strict=True
    )


def answer(probabilities: np.ndarray, classes: tuple[str, ...]) -> Prediction:
    """The likeliest class."""
    named = dict(zip(classes, probabilities.tolist(), strict=True))
    return Prediction(classes[probabilities.argmax()], float(probabilities.max()), named)


def _in_frame(frame: np.ndarray, options: Options) -> list[Character]:
    """A digit that the line network clearly reads in framed ink, which the page network missed."""
    photo = open_photo(frame)
    (read,) = read_stretches(options.network, photo, [filling(photo)], ALPHABET)
    line = Speller(frame, photo, 0, 1.0, options).line([read])
    return line.characters if read.clarity > DOUBTFUL_BELOW else []


def _objection(framed: np.ndarray, characters: list[Character], must_be_digit: bool) -> str:
    """Why the picture is not of one digit, if it is not."""
    sure = sorted((sum(map(c.probabilities.__getitem__, DIGITS)) for c in characters), reverse=True)
    first, second = [*sure, 0, 0][:2]
    if second > 0.5 and second + framed[SEVERAL] + framed[NONE] > 0.95:
        return SEVERAL_DIGITS
    if first < 0.5 and framed[NONE] + framed[SEVERAL] > 0.8:
        return NOT_A_DIGIT if characters else NO_DIGIT
    if (
        must_be_digit
        and first > 0.5
        and any(not c.is_digit and c.confidence > 0.9 for c in characters)
    ):
        return NOT_A_DIGIT
    if must_be_digit and first < 0.1:
        return NOT_A_DIGIT if characters else NO_DIGIT
    return ""


def _agreed(framed: np.ndarray, digits: list[Character]) -> Prediction:
    odds, being_digit = framed[:NONE], float(framed[:NONE].sum())
    if digits:
        swept = np.array([*map(max(digits, key=lambda d: d.confidence).probabilities.get, DIGITS)])
        # A network that doubts that it sees one digit has less to say about which.
        weight = swept.sum() / (swept.sum() + being_digit)
        odds = (odds / being_digit + 1e-3) ** (1 - weight) * (swept + 1e-3) ** weight
        being_digit = max(being_digit, float(swept.sum()))
    found = answer(odds / odds.sum(), DIGITS)
    return found._replace(confidence=found.confidence * being_digit)
