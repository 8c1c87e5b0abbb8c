"""Which writing belongs to which of a grid's cells."""

import collections

import numpy as np

from lenet_jax.reading.finding import (
    Band,
    Stretch,
    joined,
    rows_of,
    spine_of,
    split_by,
    stretch_of,
    turning,
)
from lenet_jax.reading.stretches import Read
from lenet_jax.tables.grids import Grid

# These are in digits' heights.
_SPILL = 0.45
_OVER_THE_RULE = 0.1

_NOT_HIDDEN = 0.75
"""How likely it is that a rule which the line network took for a 1 hides none."""


def stretches_in(
    grid: Grid, bands: list[Band], height: float
) -> dict[int, tuple[np.ndarray, list[Stretch]]]:
    """For each cell's number, the middles of its two sides, and its lines.

    Where none was found, the cell's middle stands in, so that the line network has a look too.
    Cells that are merged count as the first of them.
    """
    firsts, owned = grid.firsts(), collections.defaultdict(list)
    for band in bands:
        for number, part in _shared_out(band, grid, firsts).items():
            owned[number].append(part)
    is_light = bool(np.mean([band.light_ink.mean() for band in bands] or [0]) > 0.5)
    stretches = {}
    for number in np.unique(firsts).tolist():
        rows, columns = np.nonzero(firsts == number)
        corners = grid.corners[
            np.ix_([rows.min(), rows.max() + 1], [columns.min(), columns.max() + 1])
        ]
        sides = corners.mean(0)
        tilt = float(np.arctan2(*(sides[1] - sides[0])[::-1]))
        lines = [joined(row) for row in rows_of(owned[number], tilt)]
        tall = min(height, 0.7 * float(np.linalg.norm(np.diff(corners, axis=0), axis=2).mean()))
        stand_in = Stretch(sides + np.outer([0.06, -0.06], sides[1] - sides[0]), tall, is_light, 0)
        stretches[number] = sides, [_kept_within(sides, line, tilt) for line in lines] or [stand_in]
    return stretches


def without_rules(read: Read, sides: np.ndarray) -> Read:
    """A stroke that lies right on one of a cell's `sides` is its rule, and no 1."""
    direction = (sides[1] - sides[0]) / np.linalg.norm(sides[1] - sides[0])
    middles = np.array([read.corners(box).mean(0) for box in read.boxes]).reshape(-1, 1, 2)
    is_on_side = (np.abs((middles - sides) @ direction) < _OVER_THE_RULE * read.stretch.height).any(
        1
    )
    kept = [
        i for i, found in enumerate(read.found) if not (is_on_side[i] and found.label in "1/()")
    ]
    if len(kept) == len(read.found):
        return read
    return read._replace(
        found=[read.found[i] for i in kept],
        boxes=read.boxes[kept],
        nothing_missed=_NOT_HIDDEN * read.nothing_missed,
    )


def _shared_out(band: Band, grid: Grid, firsts: np.ndarray) -> dict[int, Band]:
    """A band may run through several cells. A digit that crosses a rule stays with its number."""
    xs = band.places[:, 0]
    places = grid.places(np.column_stack([xs, np.interp(xs, *spine_of(band, 0, 0).T)]))
    inside = grid.holds(places)
    columns, rows = (places * inside[:, None]).astype(int).T
    rows[:] = np.median(rows[inside]) if np.ptp(xs) < 4 * band.height and inside.any() else rows
    numbers = np.where(inside, firsts[rows, columns], -1)
    parts = split_by(band, numbers)
    longest = max(parts, key=lambda number: parts[number].weights.sum())
    is_spill = [n for n, part in parts.items() if np.ptp(part.places[:, 0]) < _SPILL * band.height]
    is_own = ~np.isin(numbers, is_spill) | (numbers == longest)
    order = np.argsort(xs[is_own])
    nearest = np.rint(np.interp(xs, xs[is_own][order], np.arange(len(order)))).astype(int)
    numbers = np.where(is_own, numbers, numbers[is_own][order][nearest])
    return {number: part for number, part in split_by(band, numbers).items() if number >= 0}


def _kept_within(sides: np.ndarray, line: Band, tilt: float) -> Stretch:
    """The line's stretch, with margins that do not reach the writing of the next cells."""
    stretch, direction = stretch_of(line, tilt), turning(tilt)[:, 0]
    own, along = line.places @ direction, stretch.spine @ direction
    start, end = sides @ direction
    spare = _OVER_THE_RULE * line.height
    start, end = min(start, own.min() - spare) - spare, max(end, own.max() + spare) + spare
    wanted = np.linspace(max(start, along[0]), min(end, along[-1]), len(along))
    return stretch._replace(
        spine=np.column_stack([np.interp(wanted, along, a) for a in stretch.spine.T])
    )
