"""Reading the tables in a picture."""

import itertools
from typing import NamedTuple

import numpy as np

from lenet_jax.errors import InputError
from lenet_jax.pictures.decode import Source
from lenet_jax.pictures.documents import page_number, pages_of
from lenet_jax.pictures.strips import STRIP_HEIGHT
from lenet_jax.reading.believing import believed
from lenet_jax.reading.finding import spine_of, tilt_of
from lenet_jax.reading.networks import Reader
from lenet_jax.reading.orienting import Upright
from lenet_jax.reading.results import Line
from lenet_jax.reading.spelling import Options, Speller, options_of
from lenet_jax.reading.stretches import Read, read_stretches
from lenet_jax.reading.text import opened, read_rows
from lenet_jax.runs.trained import Trained
from lenet_jax.synthesis.alphabet import OTHER
from lenet_jax.tables.cells import stretches_in, without_rules
from lenet_jax.tables.grids import Grid, Words, around, divided_by_writing
from lenet_jax.tables.rules import ruled_grids

MAX_CELLS = 10_000
NO_TABLE = "no table found"
_EMPTY = Line("", 1.0, False, [], (0, 0, 0, 0), [])


class Table(NamedTuple):
    """A table's cells, row by row."""

    cells: list[list[Line]]
    corners: np.ndarray
    """For each cell, four (x, y) in the original's pixels, clockwise from its top left."""
    turned: int
    """The degrees anticlockwise by which the picture was turned to be read."""
    page: int = 1

    @property
    def rows(self) -> list[list[str]]:
        """Each cell's text: empty if the cell is, and `?` for words or ticks."""
        return [[cell.text for cell in row] for row in self.cells]

    @property
    def doubtful(self) -> list[list[bool]]:
        """Which cells deserve a second look."""
        return [[cell.doubtful for cell in row] for row in self.cells]

    @property
    def confidence(self) -> list[list[float]]:
        """How likely it is that each cell is right."""
        return [[cell.confidence for cell in row] for row in self.cells]


def read_table(
    picture: Source,
    run: Trained | None = None,
    *,
    reader: Reader = None,
    chars: str | None = None,
    pattern: str | None = None,
) -> list[Table]:
    """The tables in a picture, or on each page of a file. The arguments are those of `read`."""
    options = options_of(run, reader, chars, pattern)
    return [table for page in pages_of(picture) for table in tables_on(page, options)]


def tables_on(page: Source, options: Options) -> list[Table]:
    """The tables on one page."""
    upright, speller = opened(page, options)
    bands, number = upright.bands, page_number(page)
    heights = [band.height for band in bands] or [max(upright.photo.levels[0].shape) / 30]
    height = float(np.median(heights))
    pieces = Words(np.array([spine_of(b, 0, 0)[[0, -1]] for b in bands]).reshape(-1, 2, 2), height)
    grids = [divided_by_writing(grid, pieces, 1.2) for grid in ruled_grids(upright.scales, height)]
    # Writing that no rules enclose may still stand in columns.
    is_loose = np.ones(len(bands), bool)
    for grid in grids:
        is_loose &= ~grid.holds(grid.places(pieces.ends.mean(1)))
    loose = upright._replace(bands=[*itertools.compress(bands, is_loose)])
    found = [(grid, bands) for grid in grids]
    found += [(grid, loose.bands) for grid in _unruled(loose, options, height, grids)]
    found.sort(key=lambda each: each[0].corners[0, 0, 1])
    tables = [_table(grid, upright._replace(bands=own), height, speller) for grid, own in found]
    # Frames around headings and pictures make grids too.
    written = [
        t for t in tables if any(c.is_digit for r in t.cells for x in r for c in x.characters)
    ]
    return [table._replace(page=number) for table in written or tables]


def _unruled(loose: Upright, options: Options, height: float, ruled: list[Grid]) -> list[Grid]:
    ends, numbers = [], 0
    for read in itertools.chain(*read_rows(loose, options) if len(loose.bands) > 1 else ()):
        starts = [i for i, found in enumerate(read.found) if found.spaced or not i]
        for first, after in itertools.pairwise([*starts, len(read.found)]):
            box = np.array([read.boxes[first, 0], 0, read.boxes[after - 1, 2], STRIP_HEIGHT])
            ends.append(read.corners(box)[[0, 1, 3, 2]].reshape(2, 2, 2).mean(0))
            numbers += any(found.label.isdigit() for found in read.found[first:after])
    if numbers < max(2, len(ends) / (2 if ruled else 3)):
        return []
    words = Words(np.array(ends), height)
    grid = divided_by_writing(around(words, tilt_of(loose.bands)), words, 0.4)
    rows, columns = grid.shape
    overlaps = any(grid.holds(grid.places(other.corners.reshape(-1, 2))).any() for other in ruled)
    return [grid] * (rows > 1 + bool(ruled) and columns > bool(ruled) and not overlaps)


def _table(grid: Grid, upright: Upright, height: float, speller: Speller) -> Table:
    if np.prod(grid.shape) > MAX_CELLS:
        raise InputError(f"a table may have at most {MAX_CELLS:,} cells")
    stretches, options = stretches_in(grid, upright.bands, height), speller.options
    each = [stretch for _, own in stretches.values() for stretch in own]
    reads = read_stretches(options.network, upright.photo, each, options.chars)
    inside = [[without_rules(next(reads), sides) for _ in own] for sides, own in stretches.values()]
    lines = {n: _cell(own, speller) for n, own in zip(stretches, believed(inside), strict=True)}
    around_each = [
        grid.corners[:-1, :-1],
        grid.corners[:-1, 1:],
        grid.corners[1:, 1:],
        grid.corners[1:, :-1],
    ]
    corners = np.stack(around_each, 2)
    cells = [
        lines.get(number, _EMPTY)._replace(box=upright.photo.box(own))
        for number, own in enumerate(corners.reshape(-1, 4, 2))
    ]
    columns = grid.shape[1]
    rows = [cells[first : first + columns] for first in range(0, len(cells), columns)]
    return Table(rows, upright.photo.original(corners), 90 * upright.turns)


def _cell(reads: list[Read], speller: Speller) -> Line:
    if not reads:
        return _EMPTY
    line = speller.line(reads)
    if OTHER in line.text and not any(character.is_digit for character in line.characters):
        return line._replace(text=OTHER)
    return line if line.text.strip(". ") or line.doubtful else _EMPTY  # a lone dot is a speck
