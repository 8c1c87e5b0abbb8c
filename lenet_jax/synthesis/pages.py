"""The page network's examples: tiles cut from sheets at every scale, with maps of the truth."""

from collections.abc import Iterable, Iterator

import cv2
import numpy as np

from lenet_jax.pictures.contrast import NEUTRAL, local_contrast
from lenet_jax.synthesis.hands import Hands
from lenet_jax.synthesis.layout import lay_out
from lenet_jax.synthesis.sheets import Sheet, along, draw_sheet

TILE = 128
STRIDE = 4
"""The maps have a value for so many pixels each way."""

MAPS = ("band", "sideways", "across", "down", "ruling", "light ink", "height")
BAND, SIDEWAYS, ACROSS, DOWN, RULING, LIGHT_INK, HEIGHT = range(len(MAPS))
"""The middle half of each line of writing; the same of lines that run up or down; rules across and
down; whether a rule is the paper's own and no table's; whether the ink is lighter than its paper;
and the binary logarithm of the writing's height over `IDEAL_HEIGHT`. NaN means "do not care"."""

IDEAL_HEIGHT = 18
_FOUND, _IGNORED = 0.72, 1.15
"""Writing within the first number of octaves of that height is to be found, and none beyond the
second. So halving a picture again and again shows all of its writing at least once."""
_BRIDGED = 1.3
"""A band runs on over gaps of up to so many digits' heights."""


def page_examples(hands: Hands, count: int, seed: Iterable[int]) -> tuple[np.ndarray, np.ndarray]:
    """`count` tiles and their maps. Small cuts share a tile, as small pictures do in reading."""
    rng = np.random.default_rng([*seed])
    images = np.full((count, TILE, TILE, 1), NEUTRAL, np.uint8)
    labels = np.zeros((count, TILE // STRIDE, TILE // STRIDE, len(MAPS)), np.float16)
    labels[..., RULING:] = np.nan
    cuts = _cuts(hands, rng)
    for image, label in zip(images, labels, strict=True):
        top = 0
        while top < len(label) - 8:
            pixels, maps = next(cuts)
            maps = maps[: len(label) - top]
            rows, cols = maps.shape[:2]
            left = int(rng.integers(len(label) - cols + 1))
            label[top : top + rows, left : left + cols] = maps
            place = image[top * STRIDE :, left * STRIDE :, 0]
            place[: rows * STRIDE, : cols * STRIDE] = pixels[: rows * STRIDE]
            top += rows + 4
    return images, labels


def _cuts(hands: Hands, rng: np.random.Generator) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    while True:
        is_close = rng.random() < 0.55  # a picture of little more than its writing
        layout = lay_out(hands, rng, int(rng.choice([1, 1, 1, 2] if is_close else [1, 3, 6, 9])))
        height = IDEAL_HEIGHT * 2 ** rng.uniform(-0.2, 0.9)
        tilt = np.clip(rng.normal(0, rng.choice([0.02, 0.06, 0.25])), -0.5, 0.5)
        margin = 1.0 if is_close else rng.uniform(1, 6)
        sheet = draw_sheet(layout, height, margin, tilt / (1 + is_close), rng)
        box = _around_writing(sheet, rng) if is_close else (0, 0, *sheet.pixels.shape[::-1])
        is_light, turns = rng.random() < 0.15, rng.choice(4, p=[0.82, 0.06, 0.06, 0.06])
        # Too large and too small, writing must not be found, nor a whole page taken for a digit.
        zooms = np.array([4, 2, 1, 1 / 2, 1 / 4, 1 / 8, 1 / 16, 1 / 32])
        is_used = rng.random(8) < (0.2, 0.3, 1, 1, 0.5, 0.6, 0.8, 0.8)
        for zoom in zooms[is_used & (zooms * min(np.subtract(box[2:], box[:2])) > 7)].tolist():
            yield from _tiles(sheet, box, height, zoom, is_light, turns, rng)


def _around_writing(sheet: Sheet, rng: np.random.Generator) -> tuple[int, int, int, int]:
    """The box of some neighbouring characters of each row, with little or no margin."""
    found = sheet.layout.characters
    first = rng.choice(np.flatnonzero(found.spaced))
    ends = np.flatnonzero(np.append(found.spaced, True))
    boxes = found.boxes[first : ends[ends > first][0] if rng.random() < 0.75 else None]
    margins = rng.uniform(0, rng.choice([0.15, 0.5, 1.2]), (2, 2)) * [[-1], [1]]
    (left, top), (right, bottom) = np.add(margins, [boxes[:, :2].min(0), boxes[:, 2:].max(0)])
    corners = sheet.view(np.array([[left, top], [right, top], [left, bottom], [right, bottom]]))
    size = np.array(sheet.pixels.shape[::-1])
    low = corners.min(0).clip(0, size - 8)
    left, top, right, bottom = np.append(low, corners.max(0).clip(low + 8, size)).astype(int)
    return left, top, right, bottom


def _tiles(
    sheet: Sheet,
    box: tuple[int, ...],
    height: float,
    zoom: float,
    is_light: bool,
    turns: int,
    rng: np.random.Generator,
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """A few cuts of at most a tile from the sheet's `box`, at one scale."""
    corner, size = np.array(box[:2]), np.subtract(box[2:], box[:2])
    if zoom > 1:  # only as much as one tile shows
        part = np.minimum(size, int(1.3 * TILE / zoom))
        corner, size = corner + ((size - part) * rng.beta(3, 3, 2)).astype(int), part
    grey = sheet.pixels[corner[1] :, corner[0] :][: size[1], : size[0]]
    method = cv2.INTER_AREA if zoom < 1 else cv2.INTER_LINEAR
    grey = cv2.resize(grey, None, fx=zoom, fy=zoom, interpolation=method)
    pixels = local_contrast(255 - grey if is_light else grey)
    pixels = np.pad(pixels, [(0, -side % STRIDE) for side in pixels.shape], constant_values=NEUTRAL)
    maps = _maps(sheet, corner, zoom, height * zoom, pixels.shape)
    maps[..., LIGHT_INK] = maps[..., HEIGHT] * 0 + is_light
    pixels, maps = np.rot90(pixels, turns), np.rot90(maps, turns)
    if turns % 2:
        maps = maps[..., [SIDEWAYS, BAND, DOWN, ACROSS, RULING, LIGHT_INK, HEIGHT]]
    side = TILE // STRIDE
    for _ in range(int(np.clip(0.6 * pixels.size / TILE**2, 1, 4))):
        spare = np.maximum(np.subtract(maps.shape[:2], side), 0)
        top, left = np.rint(spare * rng.beta(1.5, 1.5, 2)).astype(int)
        cut = pixels[top * STRIDE :, left * STRIDE :][:TILE, :TILE]
        yield cut, maps[top : top + side, left : left + side]


def _maps(
    sheet: Sheet, corner: np.ndarray, zoom: float, height: float, shape: tuple[int, ...]
) -> np.ndarray:
    def placed(points: np.ndarray) -> list[np.ndarray]:
        pixels = (sheet.view(points) - corner + 0.5) * zoom - 0.5
        return list(np.rint(8 * pixels).astype(np.int32, order="C"))

    def reduced(canvas: np.ndarray) -> np.ndarray:
        return cv2.resize(canvas, size, interpolation=cv2.INTER_AREA) * np.float32(1 / 255)

    def traced(ends: np.ndarray) -> np.ndarray:
        canvas = np.zeros(shape, np.uint8)
        cv2.polylines(canvas, placed(along(ends)), False, (255,), STRIDE, cv2.LINE_8, 3)
        return reduced(canvas)

    found, size = sheet.layout.characters, (shape[1] // STRIDE, shape[0] // STRIDE)
    lefts, rights = found.boxes[:, 0] - 0.05, found.boxes[:, 2] + 0.05
    narrow = np.maximum(0.5 - (rights - lefts), 0) / 2
    lefts, rights = lefts - narrow, rights + narrow
    is_bridged = (lefts[1:] - rights[:-1] < _BRIDGED) & (found.cells[1:] == found.cells[:-1])
    rights[:-1] = np.where(is_bridged, np.maximum(lefts[1:], rights[:-1]), rights[:-1])
    tops, bottoms = found.middles - found.heights / 4, found.middles + found.heights / 4
    quads = np.array([[lefts, tops], [rights, tops], [rights, bottoms], [lefts, bottoms]])
    quads = quads.transpose(2, 0, 1)
    corners = sheet.view(quads)
    talls = 2 * zoom * np.linalg.norm(corners[:, 3] - corners[:, 0], axis=1)
    bands, heights = np.zeros((2, *shape), np.uint8)
    for quad, octaves in zip(placed(quads), np.log2(talls / IDEAL_HEIGHT).tolist(), strict=True):
        cv2.fillConvexPoly(bands, quad, (255,), cv2.LINE_8, 3)
        cv2.fillConvexPoly(heights, quad, (255 * (octaves / 8 + 0.5),), cv2.LINE_8, 3)
    maps = np.zeros((*size[::-1], len(MAPS)), np.float32)
    band = reduced(bands)
    octaves = 8 * (reduced(heights) / np.maximum(band, 1e-6) - 0.5)
    maps[..., BAND] = band * ((_IGNORED - np.abs(octaves)) / (_IGNORED - _FOUND)).clip(0, 1)
    maps[..., HEIGHT] = np.where(maps[..., BAND] > 0.2, octaves, np.nan)
    ruled = []
    for ends in (sheet.layout.rules, sheet.ruling):
        is_across = ends[:, 0, 1] == ends[:, 1, 1]
        ruled.append(np.dstack([traced(ends[is_across]), traced(ends[~is_across])]))
    maps[..., ACROSS : DOWN + 1] = np.maximum(*ruled) if height > 7 else np.nan
    tables, papers = (lines.max(2) > 0.4 for lines in ruled)
    maps[..., RULING] = np.where((tables | papers) & (height > 7), ~tables, np.nan)
    return maps
