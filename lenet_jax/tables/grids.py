"""A table's rows and columns on a photo, and the further ones that only its writing shows."""

import itertools
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from lenet_jax.reading.finding import turning

_WALL_FROM = 0.12


class Grid(NamedTuple):
    """A place in a grid is (column, row), where the first cell reaches from (0, 0) to (1, 1)."""

    corners: Float[np.ndarray, "rows+1 columns+1 2"]
    floors: Float[np.ndarray, "rows+1 columns"]
    walls: Float[np.ndarray, "rows columns+1"]
    """From 0 to 1, how clearly each side of a cell is ruled: those across, and those down."""

    @property
    def shape(self) -> tuple[int, int]:
        """Rows and columns."""
        return self.walls.shape[0], self.floors.shape[1]

    def places(self, points: Float[np.ndarray, "points 2"]) -> Float[np.ndarray, "points 2"]:
        """Where points of the photo lie in the grid."""
        across, down = self.corners, self.corners.swapaxes(0, 1)[..., ::-1]
        return np.column_stack([_between(down, points[:, ::-1]), _between(across, points)])

    def holds(self, places: np.ndarray) -> np.ndarray:
        """Which of `places` are in a cell."""
        return np.asarray(((places >= 0) & (places < self.shape[::-1])).all(-1))

    def covers(self, points: Float[np.ndarray, "points 2"]) -> np.ndarray:
        """Which points of the photo are in a cell."""
        return self.holds(self.places(points))

    def surrounds(self, other: "Grid") -> bool:
        """Whether the middle of another grid lies in this one."""
        middle = other.corners.mean((0, 1))[None]
        return other is not self and bool(self.covers(middle)[0])

    def firsts(self) -> np.ndarray:
        """For each cell, the number of the first of those that it is merged with."""
        numbers = np.arange(np.prod(self.shape)).reshape(self.shape)
        for row, column in np.ndindex(self.shape):
            if column and self.walls[row, column] < _WALL_FROM:
                numbers[row, column] = numbers[row, column - 1]
            elif row and self.floors[row, column] < _WALL_FROM:
                numbers[row, column] = numbers[row - 1, column]
        return numbers

    def divided(self, columns: list[float], rows: list[float]) -> "Grid":
        """With further sides at these places."""
        grid = self
        for places in (rows, columns):
            old = np.arange(len(grid.corners))
            new = np.union1d(old, places)
            corners = np.apply_along_axis(lambda own: np.interp(new, old, own), 0, grid.corners)  # noqa: B023
            floors = np.where(new[:, None] % 1, 1, grid.floors[new.astype(int)])
            grid = Grid(corners.swapaxes(0, 1), grid.walls[new[:-1].astype(int)].T, floors.T)
        return grid


class Words(NamedTuple):
    """Pieces of writing."""

    ends: Float[np.ndarray, "words 2 2"]
    """Of each one's middle line."""
    height: float
    is_number: np.ndarray


def around(words: Words, tilt: float) -> Grid:
    """One cell that holds all the words, and leans as their columns do."""
    along, across = np.moveaxis(words.ends @ turning(tilt), 2, 0)
    leans = sorted(np.linspace(-0.3, 0.3, 31), key=abs)
    covered = [sum(b - a for a, b in _runs(along - lean * across, 0)) for lean in leans]
    lean = leans[int(np.argmax(np.less(covered, min(covered) + 0.5 * words.height)))]
    margins = 0.8 * words.height * np.array([-1, 1])
    xs, ys = np.meshgrid(*(margins + [a.min(), a.max()] for a in (along - lean * across, across)))  # noqa: RUF005
    return Grid(np.dstack([xs + lean * ys, ys]) @ turning(tilt).T, np.ones((2, 1)), np.ones((1, 2)))


def divided_by_writing(grid: Grid, words: Words, narrowest: float) -> Grid:
    """Cut the rows that hold several lines, and then the columns that hold several columns with
    at least `narrowest` digits' heights between them."""
    rows, columns = [], []
    places = grid.places(words.ends.reshape(-1, 2)).reshape(-1, 2, 2)
    is_held = grid.holds(places.mean(1))
    places, is_number = places[is_held], words.is_number[is_held]
    (across, down), (left, right) = places.mean(1).T, places[..., 0].T
    talls, wides = (
        np.linalg.norm(np.diff(grid.corners, axis=a), axis=2).mean(1 - a) for a in (0, 1)
    )
    for row, tall in enumerate(talls):
        own = down.astype(int) == row
        lines = _runs(down[own, None] + np.array([-0.35, 0.35]) * words.height / tall, 0)
        cuts = [(above[1] + below[0]) / 2 for above, below in itertools.pairwise(lines)]
        # A heading on two lines, or a correction above a number, makes no row.
        for cut in cuts:
            upper, lower = ({*across[own & side].astype(int)} for side in (down < cut, down > cut))
            rows += [cut] * (2 * len(upper & lower) > len({*across.astype(int)}))
    rows = rows or _lost_rules(
        talls, down[:, None] + np.outer(words.height / talls[down.astype(int)], [-0.3, 0.3])
    )
    line_of = np.searchsorted(np.union1d(rows, np.arange(len(talls))), down)
    # A title's words say nothing about the columns below it.
    is_data = (2 * np.bincount(line_of, is_number) >= np.bincount(line_of))[line_of]
    for column, wide in enumerate(wides):
        own = (across.astype(int) == column) & is_data
        lines = len({*line_of[own]})
        # One line may run across the columns.
        runs = _runs(np.column_stack([left, right])[own], int(lines > 3))
        for (_, end), (start, _) in itertools.pairwise(runs):
            both = {*line_of[own & (across < end)]} & {*line_of[own & (across > start)]}
            gap = (start - end) * wide / words.height
            is_usual = gap > narrowest and len(both) > max(1, lines / 3)
            if (
                column < end
                and start < column + 1
                and (is_usual or (gap > 2 * narrowest + 1.5 and both))
            ):
                columns.append((start + end) / 2)
    return grid.divided(columns or _lost_rules(wides, places[..., 0]), rows)


def _lost_rules(sizes: np.ndarray, spans: np.ndarray) -> list[float]:
    """Glare can hide a rule. Among even rows (or columns) it leaves one of twice or three times
    the size, with writing on both sides of where the rule was, and none across."""
    multiples, cuts = sizes / np.quantile(sizes, 0.3), []
    if len(sizes) < 4 or np.mean(np.abs(multiples - 1) < 0.2) < 0.5:
        return []
    for number, multiple in enumerate(multiples):
        own = spans[spans.mean(1).astype(int) == number]
        parts = np.floor((own - number) * round(multiple)).clip(0, round(multiple) - 1)
        is_apart = (parts[:, 0] == parts[:, 1]).all() and len(np.unique(parts)) > 1
        if is_apart and multiple < 3.5 and abs(multiple - round(multiple)) < 0.3:
            cuts += (number + np.arange(1, round(multiple)) / round(multiple)).tolist()
    return cuts


def _runs(spans: np.ndarray, ignored: int) -> list[tuple[float, float]]:
    """The stretches of an axis that more than `ignored` of the `spans` cover, or one alone if no
    other is near."""
    edges = np.sort(spans, axis=1).T.ravel()
    order = np.argsort(edges, kind="stable")
    depths = np.cumsum(np.repeat([1, -1], len(spans))[order])
    runs = []
    for whole in np.split(np.arange(len(order)), np.flatnonzero(depths == 0)[:-1] + 1):
        if len(whole):
            covered = depths[whole] > min(ignored, depths[whole].max() - 1)
            changes = whole[0] + np.flatnonzero(np.diff(covered, prepend=False))
            runs += [tuple(pair) for pair in edges[order[changes]].reshape(-1, 2).tolist()]
    return runs


def _between(lines: np.ndarray, points: np.ndarray) -> np.ndarray:
    """How many of the `lines`, whole and in part, lie between the first of them and each point."""
    levels = np.array([np.interp(points[:, 0], *line.T) for line in lines])
    before = ((levels <= points[:, 1]).sum(0) - 1).clip(0, len(lines) - 2)
    low, high = (levels[before + i, np.arange(len(points))] for i in (0, 1))
    return before + (points[:, 1] - low) / np.maximum(high - low, 1e-6)
