"""Where things stand on a sheet: lines of writing, or a table and its rules. A digit is 1 high."""

import random
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from lenet_jax.synthesis.hands import Hands
from lenet_jax.synthesis.penning import set_texts
from lenet_jax.synthesis.texts import some_kind, some_text


class Layer(NamedTuple):
    """What one pen wrote, or one font printed."""

    points: Float[np.ndarray, "points 3"]
    pen: float


class Characters(NamedTuple):
    """A sheet's characters, in reading order."""

    labels: np.ndarray
    boxes: Float[np.ndarray, "characters 4"]
    spaced: Bool[np.ndarray, " characters"]
    rows: Int[np.ndarray, " characters"]
    cells: Int[np.ndarray, " characters"]
    middles: Float[np.ndarray, " characters"]
    """The y of the middle of each one's line."""
    heights: Float[np.ndarray, " characters"]
    """That of a digit in each one's line."""


class Layout(NamedTuple):
    """A sheet's contents, which reach from (0, 0) to `size`."""

    layers: list[Layer]
    characters: Characters
    rules: Float[np.ndarray, "rules 2 2"]
    """The ends of each of a table's rules."""
    size: tuple[float, float]
    pitch: float
    """From one row to the next."""


def lay_out(hands: Hands, rng: np.random.Generator, most_rows: int) -> Layout:
    """A table, or lines, which are a table of one column and no rules."""
    pick = random.Random(int(rng.integers(2**32)))
    is_table, rows = pick.random() < 0.3, pick.randint(1 + most_rows // 2, most_rows)
    grid = _table_texts(pick, rows) if is_table else _line_texts(pick, rows)
    columns, texts = len(grid[0]), [text for row in grid for text in row]
    texts[0] = texts[0] or some_text("digit", pick)
    filled = np.flatnonzero([*map(len, texts)])
    # A second pen or a font writes some of the cells, or takes over partway along a line.
    pens = (rng.random(len(filled)) < pick.choice([0, 0, 0.3, 0.5])).astype(int)
    printed = [pick.random() < share for share in (0.35 if is_table else 0.11, 0.3)]
    parts = [
        (cells, set_texts([texts[c] for c in cells], hands, printed[pen], rng))
        for pen in (0, 1)
        if len(cells := filled[pens == pen])
    ]
    scales = np.exp(rng.normal(0, pick.choice([0.02, 0.06, 0.12]), len(texts))).clip(0.75, 1.3)
    widths = np.zeros(len(texts))
    for cells, writing in parts:
        np.maximum.at(widths, cells[writing.texts], writing.boxes[:, 2])
    widths = (widths * scales).reshape(rows, columns)

    is_ruled = pick.random() < (0.85 if is_table else 0.08)
    pitch = pick.choice([1.3, 1.5, 1.7, 2.0, 2.4, 3.0]) * pick.uniform(0.95, 1.1)
    padding = pick.choice([0.1, 0.4, 0.8, 1.5, 2.5]) if is_ruled else pick.uniform(1.5, 4)
    rooms = np.maximum(widths.max(0) + padding, pitch * pick.uniform(0.7, 1.1))
    if rooms.max() < 2 * pitch:
        rooms[:] = rooms.max()
    edges = np.append(0, rooms.cumsum())
    shares = rng.normal(pick.choice([0.15, 0.5, 0.5, 0.85]), pick.uniform(0, 0.2), widths.shape)
    lefts = (edges[:-1] + (rooms - widths) * shares.clip(0, 1)).ravel()
    sinking = pick.uniform(-0.2, 1) * (pitch - 1) / 2 * (pick.random() < 0.6)
    middles = (np.arange(len(texts)) // columns + 0.5) * pitch + sinking
    middles += rng.normal(0, pick.uniform(0, 0.09) * min(pitch - 1, 1), len(texts))

    layers, found = [], []
    for cells, writing in parts:
        own = cells[writing.texts]
        scale, corner = scales[own, None], np.column_stack([lefts[own], middles[own]])
        points = writing.points * scale.astype(np.float32)[writing.owners]
        points[:, :2] += corner.astype(np.float32)[writing.owners]
        is_later = points[:, 0] > (pick.uniform(0, edges[-1]) if pick.random() < 0.1 else np.inf)
        layers += [Layer(p, writing.pen) for p in (points[~is_later], points[is_later]) if len(p)]
        boxes = writing.boxes * scale + np.tile(corner, 2)
        places = own // columns, own, middles[own], scales[own]
        found.append(Characters(writing.characters, boxes, writing.spaced, *places))
    characters = Characters(*map(np.concatenate, zip(*found, strict=True)))
    order = np.argsort(characters.cells, kind="stable")
    characters = Characters(*(field[order] for field in characters))
    rules = _rules(edges, np.arange(rows + 1) * pitch, pick) if is_ruled else np.zeros((0, 2, 2))
    return Layout(layers, characters, rules, (edges[-1], rows * pitch), pitch)


def _line_texts(pick: random.Random, rows: int) -> list[list[str]]:
    if rows > 2 and pick.random() < 0.25:  # a column, which is much like a line that runs downwards
        return [[some_text("digit", pick)] for _ in range(rows)]
    length = pick.choice([0, 6, 12, 16]) if rows < 3 else pick.choice([6, 12, 16])
    lines = []
    for _ in range(rows):
        line = some_text(some_kind(pick), pick)
        while len(line) < length:
            line += " " + some_text(some_kind(pick), pick)
        lines.append([line])
    return lines


def _table_texts(pick: random.Random, rows: int) -> list[list[str]]:
    if pick.random() < 0.35:  # a puzzle, or the boxes of a form
        kinds = ["digit"] * pick.randint(3, 10)
    else:
        usual = ["digit", "integer", "decimal", "decimal", "time", "mark", some_kind(pick)]
        kinds = pick.choices(usual, k=pick.randint(2, 4))
    empty = pick.choice([0, 0.1, 0.3, 0.6])
    grid = [[some_text(k, pick) * (pick.random() > empty) for k in kinds] for _ in range(rows)]
    if rows > 2 and len(kinds) < 5 and pick.random() < 0.4:
        grid[0] = [some_text("word", pick) for _ in kinds]
    return grid


def _rules(xs: np.ndarray, ys: np.ndarray, pick: random.Random) -> np.ndarray:
    over = pick.choice([0, 0, 0.3])
    across = [[(xs[0] - over, y), (xs[-1] + over, y)] for y in ys]
    down = [[(x, ys[0] - over), (x, ys[-1] + over)] for x in xs]
    return np.array(pick.choice([across + down] * 8 + [across, across[:2] + down]))
