"""The line network's examples: strips cut from sheets, a few to each window, and their labels."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from lenet_jax.pictures.strips import DIGIT_HEIGHT, STRIP_HEIGHT, Strip, cut_strip
from lenet_jax.synthesis.alphabet import ALPHABET, BLANK, OTHER, SPACE
from lenet_jax.synthesis.hands import Hands
from lenet_jax.synthesis.layout import lay_out
from lenet_jax.synthesis.sheets import Sheet, draw_sheet

WINDOW = 256
FRAME = 2
"""The network answers once for so many columns."""
BOX_UNIT = 8
"""Pixels in a unit of a box's edges."""

# A label has these numbers for each frame.
TEXT = 0
"""Not the frame's own: the window's classes in order, and then `BLANK`s."""
AWAY = 1
"""1 where no character is centred."""
BOX = slice(2, 6)
"""The edges of the character that is centred here, from the frame's middle; or NaN."""
UPSIDE_DOWN = 6

UPSIDE_DOWN_SHARE = 0.06


class Example(NamedTuple):
    """One strip, its text, and the box of each character but the spaces, if those are known."""

    strip: Strip
    text: str
    boxes: np.ndarray | None = None


def line_examples(hands: Hands, count: int, seed: Iterable[int]) -> tuple[np.ndarray, np.ndarray]:
    """`count` windows and their labels."""
    rng = np.random.default_rng([*seed])
    return windows_of(synthetic_strips(hands, rng), count, WINDOW, rng)


def synthetic_strips(hands: Hands, rng: np.random.Generator) -> Iterator[Example]:
    """Strips without end, each of them at most a window wide."""
    while True:
        height = rng.choice([10, 13, 16, 20, 24, 24, 28, 28, 32, 36, 40]) * rng.uniform(0.9, 1.1)
        sheet = draw_sheet(lay_out(hands, rng, 7), height, 0.9, rng.normal(0, 0.02), rng)
        yield from _strips_of(sheet, rng)


def windows_of(
    examples: Iterator[Example], count: int, width: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Examples laid side by side in `count` windows, with paper between them."""
    images = np.zeros((count, STRIP_HEIGHT, width, 1), np.uint8)
    labels = np.zeros((count, width // FRAME, UPSIDE_DOWN + 1), np.float16)
    labels[..., TEXT], labels[..., AWAY], labels[..., BOX] = BLANK, 1, np.nan
    waiting: list[Example] = []
    for image, label in zip(images, labels, strict=True):
        waiting += [next(examples) for _ in range(48 - len(waiting))]
        left, texts = 0, []
        while fitting := [i for i, e in enumerate(waiting) if left + e.strip.shape[1] <= width]:
            strip, text, boxes = waiting.pop(fitting[0])
            spare = width - left - strip.shape[1]
            left += int(rng.integers(spare + 1)) if spare < 40 else 0
            image[:, left : left + strip.shape[1], 0] = strip
            _mark(label, left, strip.shape[1], boxes)
            left, texts = left + strip.shape[1] + int(rng.integers(16, 32)), [*texts, text]
        classes = [ALPHABET.index(character) for character in SPACE.join(filter(None, texts))]
        label[: len(classes), TEXT] = classes[: len(label)]
        if rng.random() < UPSIDE_DOWN_SHARE:
            image[:], label[:, UPSIDE_DOWN] = image[::-1, ::-1].copy(), 1
    return images, labels


def _mark(label: np.ndarray, left: int, width: int, boxes: np.ndarray | None) -> None:
    if boxes is None:
        label[left // FRAME : (left + width) // FRAME + 1, AWAY] = 0
    elif len(boxes):
        middles = (np.arange(len(label)) + 0.5) * FRAME - left
        distances = np.abs(middles[:, None] - (boxes[:, 0] + boxes[:, 2]) / 2)
        near = distances.min(1) <= 2 * FRAME
        origins = np.column_stack([middles, np.full(len(label), STRIP_HEIGHT / 2)] * 2)
        label[near, AWAY] = 0
        label[near, BOX] = (boxes[distances.argmin(1)] - origins)[near] / BOX_UNIT


def _strips_of(sheet: Sheet, rng: np.random.Generator) -> Iterator[Example]:
    """Each row in pieces, cut as carelessly as the page network might have them cut."""
    found = sheet.layout.characters
    lefts, rights = found.boxes[:, 0], found.boxes[:, 2]
    first, widths = 0, rights - lefts
    while first < len(lefts):
        size = found.heights[first] * np.exp(rng.normal(0.03, 0.13)).clip(0.78, 1.5)
        per_unit = DIGIT_HEIGHT / size * np.exp(rng.normal(0, 0.08))
        before, after = rng.uniform(0.1, 0.9, 2)
        (row,) = np.nonzero(found.rows == found.rows[first])
        fitting = rights[first : row[-1] + 1] - lefts[first] < WINDOW / per_unit - before - after
        last = first + max(int(np.argmin(np.append(fitting, False))), 1) - 1
        (spaces,) = np.nonzero(found.spaced[first + 1 : last + 1])
        if len(spaces) and (rng.random() < 0.6 or not np.append(found.spaced, True)[last + 1]):
            last = first + int(rng.choice(spaces))
        # A cut falls in a gap, or takes no more than a sliver of the next character.
        start, end, sliver = lefts[first] - before, rights[last] + after, rng.uniform(0, 0.25)
        if first > row[0]:
            start = max(start, min(rights[first - 1] - sliver * widths[first - 1], lefts[first]))
        if last < row[-1]:
            end = min(end, max(lefts[last + 1] + sliver * widths[last + 1], rights[last]))
        chosen, first = slice(first, last + 1), last + 1
        ys = (
            found.middles[chosen].mean()
            + rng.normal(0, 0.07)
            + rng.normal(0, 0.05, 2) * min((end - start) / 3, 1.5)
        )
        corners = sheet.view(np.array([[start, ys[0]], [end, ys[1]], [start, ys[0] + size]]))
        if end - start < 0.2 or (corners[:2] > sheet.pixels.shape[::-1]).any():
            continue
        is_whole = np.append(found.spaced, True)[[chosen.start, chosen.stop]].all()
        is_odd = found.labels[chosen.start] in "/):x?" or found.labels[last] == OTHER
        if not is_whole and (is_odd or rng.random() < 0.6):
            continue  # most real strips hold whole numbers, and a word's lone O would be a 0
        width = int(np.clip((end - start) * per_unit, 4, WINDOW))
        spine, height = corners[:2], float(np.linalg.norm(corners[2] - corners[0]))
        shares = (found.boxes[chosen][:, ::2] - start) / (end - start)
        levels = ys[0] + (ys[1] - ys[0]) * shares.mean(1, keepdims=True)
        downs = (found.boxes[chosen][:, 1::2] - levels) * DIGIT_HEIGHT / size + STRIP_HEIGHT / 2
        strip, _ = cut_strip(sheet.pixels, spine, height, width)
        # The picture may end close to the writing. A rule would then be just like a 1.
        if rng.random() < 0.25 and not len(sheet.layout.rules) + len(sheet.ruling):
            top, bottom = np.quantile(downs, [0.1, 0.9]) + rng.uniform(-1, 4, 2) * (-1, 1)
            strip[: int(np.clip(top, 0, 8))], strip[int(max(bottom + 1, 24)) :] = 0, 0
        marks = zip(found.spaced[chosen].tolist(), found.labels[chosen].tolist(), strict=True)
        text = "".join(SPACE * spaced + label for spaced, label in marks).strip()
        yield Example(strip, text, np.stack([shares * width, downs], 2).reshape(-1, 4))
    yield from _empty_cell(sheet, rng)


def _empty_cell(sheet: Sheet, rng: np.random.Generator) -> Iterator[Example]:
    """A strip with nothing to read in it, if one of a few tries finds such a place."""
    boxes = sheet.layout.characters.boxes
    for x, y, reach in rng.uniform((0, 0, 0.6), (*sheet.layout.size, 1.5), (3, 3)):
        is_clear = (boxes[:, :2] > (x + reach, y + 0.55)) | (boxes[:, 2:] < (x - reach, y - 0.55))
        if is_clear.any(1).all():
            corners = sheet.view(np.array([[x - reach, y], [x + reach, y], [x - reach, y + 1]]))
            height, width = np.linalg.norm(corners[2] - corners[0]), int(2 * reach * DIGIT_HEIGHT)
            strip, _ = cut_strip(sheet.pixels, corners[:2], float(height), width)
            yield Example(strip, "", boxes[:0])
            return
