"""Mending a ruled grid where its writing shows a rule too many, or a border too few."""

from collections.abc import Callable

import numpy as np

from lenet_jax.tables.grids import Grid, Words

_STRUCK = 0.25
"""In digits' heights. A line this near the middle of writing runs through it."""
_CENTRED = 0.25
"""In cells."""


def without_strokes(grid: Grid, words: Words) -> Grid:
    """Without the lines that run through most of the writing near them, as a crease or a
    crossing-out does."""
    places, struck = grid.places(words.ends.mean(1)), []
    downs = places[grid.holds(places), 1]
    for rule in range(1, grid.shape[0]):
        offsets = np.abs(downs - rule)
        tall = np.linalg.norm(grid.corners[rule + 1] - grid.corners[rule - 1], axis=1).mean() / 2
        through = np.count_nonzero(offsets * tall < _STRUCK * words.height)
        if through > max(1, 0.7 * np.count_nonzero(offsets < 1)):
            struck.append(rule)
    return Grid(*(np.delete(part, struck, 0) for part in grid))


def with_borders(grid: Grid, words: Words, are_numbers: Callable[[np.ndarray], bool]) -> Grid:
    """With further rows and columns wherever numbers stand outside, in line with the cells.

    `are_numbers` says whether the words that it is given a mask of are numbers.
    """
    middles = words.ends.mean(1)
    for axis, end in np.ndindex(2, 2):
        while True:
            wider = _extended(grid, axis, end)
            is_new = wider.covers(middles) & ~grid.covers(middles)
            if not (_are_in_cells(wider, words.ends[is_new]) and are_numbers(is_new)):
                break
            grid = wider
    return grid


def _are_in_cells(grid: Grid, ends: np.ndarray) -> bool:
    """Whether words fill several cells, each level with its own and within its sides."""
    places = grid.places(ends.reshape(-1, 2)).reshape(-1, 2, 2)
    cells, within = np.divmod(places.mean(1), 1)
    is_inside = (np.floor(places) == cells[:, None]).all()
    is_level = (np.abs(within[:, 1] - 0.5) < _CENTRED).all()
    return bool(is_inside and is_level and len(np.unique(cells, axis=0)) > 1)


def _extended(grid: Grid, axis: int, end: int) -> Grid:
    """With a first or a last row (or column) like its neighbour."""
    widths = [(0, 0)] * 3
    widths[axis] = 1 - end, end
    corners = np.pad(grid.corners, widths, "reflect", reflect_type="odd")
    sides = [grid.floors.copy(), grid.walls.copy()]
    sides[axis].swapaxes(0, axis)[-end] = 1  # the old border divides, however faint
    return Grid(corners, *(np.pad(own, widths[:2], constant_values=1) for own in sides))
