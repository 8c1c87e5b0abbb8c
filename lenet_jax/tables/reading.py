"""Reading the tables in a picture."""

import itertools
from typing import NamedTuple

import numpy as np

from lenet_jax.errors import InputError
from lenet_jax.pictures.decode import Source
from lenet_jax.pictures.documents import page_number, pages_of
from lenet_jax.pictures.strips import STRIP_HEIGHT
from lenet_jax.reading.believing import believed
from lenet_jax.reading.finding import Band, sideways_bands, spine_of, tilt_of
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
from lenet_jax.tables.mending import with_borders, without_strokes
from lenet_jax.tables.rules import ruled_grids

MAX_CELLS = 10_000
_SURE = 0.9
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
    bands, longest = upright.bands, max(upright.photo.levels[0].shape)
    sure = [band.height for band in bands if band.weights.max() > _SURE]
    height = float(np.median(sure or [longest / 30]))
    ends = np.array([spine_of(band, 0, 0)[[0, -1]] for band in bands]).reshape(-1, 2, 2)
    ruled = ruled_grids(upright.scales, height)
    ruled = [g for g in ruled if g.shape != (1, 1) or not any(map(g.surrounds, ruled))]  # a frame
    pieces, middles = Words(ends, height, np.ones(len(bands), bool)), ends.mean(1)
    is_enclosed = np.any([grid.covers(middles) for grid in ruled], 0)

    def are_loose_numbers(chosen: np.ndarray) -> bool:
        own = upright._replace(bands=[*itertools.compress(bands, chosen & ~is_enclosed)])
        return len(own.bands) == chosen.sum() < 2 * _words(own, options, height).is_number.sum()

    ruled = [with_borders(without_strokes(g, pieces), pieces, are_loose_numbers) for g in ruled]
    found = [(divided_by_writing(grid, pieces, 1.2), bands) for grid in ruled]
    # Writing that no rules enclose may still stand in columns, above or below each ruled table.
    blocks = np.searchsorted(sorted(grid.corners[..., 1].mean() for grid in ruled), middles[:, 1])
    for grid in ruled:
        blocks[grid.covers(middles)] = -1
    for block in range(len(ruled) + 1):
        loose = upright._replace(bands=[*itertools.compress(bands, blocks == block)])
        found += [(grid, loose.bands) for grid in _unruled(loose, options, height, ruled)]
    found.sort(key=lambda each: each[0].corners[0, 0, 1])
    sideways = sideways_bands(upright.scales, bands)
    tables = [_table(g, upright._replace(bands=own), sideways, height, speller) for g, own in found]
    # Frames around headings and pictures make grids too.
    grids = [table for table in tables if np.size(table.rows) > 1]
    written = [*filter(_has_digits, grids)] or [*filter(_has_digits, tables)] or grids
    return [table._replace(page=page_number(page)) for table in written]


def _has_digits(table: Table) -> bool:
    return any(each.is_digit for row in table.cells for cell in row for each in cell.characters)


def _words(loose: Upright, options: Options, height: float) -> Words:
    ends, is_number = [], []
    for read in itertools.chain(*read_rows(loose, options) if len(loose.bands) > 1 else ()):
        starts = [i for i, found in enumerate(read.found) if found.spaced or not i]
        for first, after in itertools.pairwise([*starts, len(read.found)]):
            box = np.array([read.boxes[first, 0], 0, read.boxes[after - 1, 2], STRIP_HEIGHT])
            ends.append(read.corners(box)[[0, 1, 3, 2]].reshape(2, 2, 2).mean(0))
            labels = [found.label for found in read.found[first:after]]
            is_number.append(sum(map(str.isdigit, labels)) > labels.count(OTHER))
    return Words(np.array(ends), height, np.array(is_number))


def _unruled(loose: Upright, options: Options, height: float, ruled: list[Grid]) -> list[Grid]:
    words = _words(loose, options, height)
    if words.is_number.sum() < max(2, len(words.ends) / (2 if ruled else 3)):
        return []
    grid = divided_by_writing(around(words, tilt_of(loose.bands)), words, 0.4)
    is_table = min(grid.shape) > 1 if ruled else grid.shape != (1, 1)
    return [grid] * (is_table and not any(map(grid.surrounds, ruled)))


def _table(
    grid: Grid, upright: Upright, sideways: list[Band], height: float, speller: Speller
) -> Table:
    if np.prod(grid.shape) > MAX_CELLS:
        raise InputError(f"a table may have at most {MAX_CELLS:,} cells")
    stretches, options = stretches_in(grid, upright.bands, height), speller.options
    each = [stretch for _, own in stretches.values() for stretch in own]
    reads = read_stretches(options.network, upright.photo, each, options.chars)
    inside = [[without_rules(next(reads), sides) for _ in own] for sides, own in stretches.values()]
    lines = {n: _cell(own, speller) for n, own in zip(stretches, believed(inside), strict=True)}
    places = grid.places(np.array([band.centre for band in sideways]).reshape(-1, 2))
    for band, place in zip(sideways, places, strict=True):
        if grid.holds(place):
            number = int(grid.firsts()[int(place[1]), int(place[0])])
            lines[number] = speller.unread(band)._replace(text=lines[number].text or OTHER)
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
    is_unread = OTHER in line.text or (not line.text and line.confidence < 0.5)
    if is_unread and not any(character.is_digit for character in line.characters):
        return line._replace(text=OTHER)
    return line if line.text.strip(". ") or line.doubtful else _EMPTY  # a lone dot is a speck
