"""From the page network's maps to rules, and from rules that cross each other to grids.

Rules across and rules down are treated alike, with x and y swapped for the latter.
"""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.polynomial import Polynomial

from lenet_jax.reading.maps import Maps
from lenet_jax.synthesis.pages import ACROSS, DOWN, RULING
from lenet_jax.tables.grids import Grid

_RULE_FROM = 0.3
_MOST_PIECES = 1500
# These are in digits' heights.
_SHORTEST, _BROKEN_FOR, _OFF_COURSE, _FALLING_SHORT, _NARROWEST = 0.8, 2.5, 0.3, 0.6, 0.55


class Rule(NamedTuple):
    """A line that gives its distance across for any distance along."""

    along: np.ndarray
    across: np.ndarray
    """Together, the places at which it was seen."""
    curve: Polynomial

    def __call__(self, along: np.ndarray | float) -> np.ndarray:
        # Beyond its ends it runs straight on.
        inside = np.clip(along, self.along.min(), self.along.max())
        slope = (self.curve(self.along.max()) - self.curve(self.along.min())) / np.ptp(self.along)
        return self.curve(inside) + slope * (along - inside)


def ruled_grids(scales: list[Maps], height: float) -> list[Grid]:
    """The tables that rules make, for writing of that `height`."""
    maps = _around_height(scales, height)
    seen = [maps.values[..., which] * (maps.values[..., RULING] < 0.7) for which in (ACROSS, DOWN)]
    across, down = (
        _linked(_pieces(values, maps, height), height, _BROKEN_FOR)
        for values in (seen[0], seen[1].T)
    )
    grids = []
    for rows, columns in _crossing_groups(across, down, height):
        rows, columns = _separators(rows, height), _separators(columns, height)
        rows, columns = _closed(rows, columns, height), _closed(columns, rows, height)
        if min(len(rows), len(columns)) > 1:
            corners = _meeting(rows, columns)
            floors, walls = (
                _walls(corners, maps, ACROSS),
                _walls(corners.swapaxes(0, 1), maps, DOWN),
            )
            grids.append(Grid(corners, floors, walls.T))
    return grids


def _around_height(scales: list[Maps], height: float) -> Maps:
    """Two scales as one, rather fine for writing of that height. A faint rule may show in one."""
    finer = max(sum(maps.ideal_height <= 0.7 * height for maps in scales) - 1, 0)
    fine, *coarse = scales[finer : finer + 2]
    values = fine.values.copy()
    for other in coarse:
        wide = cv2.resize(other.values[..., ACROSS : RULING + 1], None, fx=2, fy=2)
        own = values[: len(wide), : wide.shape[1], ACROSS : RULING + 1]
        own[:] = (own + wide[: len(own), : own.shape[1]]) / 2
    return fine._replace(values=values)


def _rule(along: np.ndarray, across: np.ndarray, height: float) -> Rule:
    degree = 1 + int(np.searchsorted([8, 20], np.ptp(along) / height))
    return Rule(along, across, Polynomial.fit(along, across, min(degree, len(set(along)) - 1)))


def _pieces(values: np.ndarray, maps: Maps, height: float) -> list[Rule]:
    """The unbroken stretches of rule in a map whose rules run along its rows."""
    marked = np.ascontiguousarray(values > _RULE_FROM)
    _, parts, stats, _ = cv2.connectedComponentsWithStats(marked.view(np.uint8), connectivity=8)
    pieces = []
    for part in 1 + np.argsort(-stats[1:, cv2.CC_STAT_WIDTH])[:_MOST_PIECES]:
        left, top, wide, tall, _ = stats[part]
        if wide > 2 and wide * maps.step >= _SHORTEST * height:
            box = np.s_[top : top + tall, left : left + wide]
            weights = values[box] * (parts[box] == part)
            middles = top + np.arange(tall) @ weights / weights.sum(0)
            pieces.append(_rule(maps.places(left + np.arange(wide)), maps.places(middles), height))
    return pieces


def _linked(pieces: list[Rule], height: float, longest_gap: float) -> list[Rule]:
    """Each rule, from the longest down, takes in the pieces that lie in its course."""
    pieces, rules = sorted(pieces, key=lambda piece: len(piece.along)), []
    ends = np.array([(piece.along.min(), piece.along.max()) for piece in pieces]).reshape(-1, 2)
    levels = np.array([piece(own) for piece, own in zip(pieces, ends, strict=True)])
    is_free = np.ones(len(pieces), bool)
    for number in reversed(range(len(pieces))):
        rule, taken = pieces[number], number if is_free[number] else None
        rules += [rule] * bool(is_free[number])
        while taken is not None:
            is_free[taken], rules[-1] = False, rule
            gaps = np.maximum(ends[:, 0] - rule.along.max(), rule.along.min() - ends[:, 1]) / height
            misses = np.abs(rule(ends) - levels) / height
            allowed = _OFF_COURSE + 0.03 * gaps.clip(0, 8)
            fits = (misses.min(1) < allowed) & (misses.max(1) < 2.5 * allowed)
            costs = np.where(is_free & fits & (gaps < longest_gap), gaps, np.inf)
            taken = int(costs.argmin()) if np.isfinite(costs.min()) else None
            if taken is not None:
                rule = _rule(*map(np.append, rule[:2], pieces[taken][:2], strict=True), height)
    return rules


def _meeting(rows: list[Rule], columns: list[Rule]) -> np.ndarray:
    """The (x, y) at which each rule across meets each rule down, or would if it were longer."""
    xs = np.tile([column.across.mean() for column in columns], (len(rows), 1))
    ys = xs
    for _ in range(4):
        ys = np.array([row(own) for row, own in zip(rows, xs, strict=True)])
        xs = np.array([column(own) for column, own in zip(columns, ys.T, strict=True)]).T
    return np.stack([xs, ys], -1)


def _crossing_groups(
    across: list[Rule], down: list[Rule], height: float
) -> list[tuple[list[Rule], list[Rule]]]:
    if not (across and down):
        return []

    def reach(rules: list[Rule], places: np.ndarray) -> np.ndarray:
        low, high = np.array([(rule.along.min(), rule.along.max()) for rule in rules]).T[..., None]
        return np.maximum(low - places, places - high) < _FALLING_SHORT * height

    corners = _meeting(across, down)
    cross = reach(across, corners[..., 0]) & reach(down, corners[..., 1].T).T
    groups = []
    while cross.any():
        rows = np.arange(len(across)) == cross.sum(1).argmax()
        while (more := cross[:, cross[rows].any(0)].any(1)).sum() > rows.sum():
            rows = more
        columns = np.flatnonzero(cross[rows].any(0))
        groups.append(([across[i] for i in np.flatnonzero(rows)], [down[i] for i in columns]))
        cross[rows] = False
    return groups


def _separators(rules: list[Rule], height: float) -> list[Rule]:
    """In order, without strokes that were taken for rules, and with a double rule as one."""
    rules = sorted(_linked(rules, height, np.inf), key=lambda rule: -len(rule.along))
    lengths = np.array([len(rule.along) for rule in rules])
    usual = np.quantile(lengths, 0.5, weights=lengths, method="inverted_cdf")
    kept: list[Rule] = []
    # In a table of one row, a tall digit is more than half as long as a rule.
    share = 0.65 if np.ptp(rules[0].along) < 4 * height else 0.3
    for rule in rules[: np.count_nonzero(lengths > share * usual)]:
        # A fold breaks a rule into pieces that lie apart, but meet if they are drawn out.
        apart = [np.abs(other(rule.along) - rule.across) / height for other in kept]
        if all(own.mean() > _NARROWEST and own.min() > _OFF_COURSE for own in apart):
            kept.append(rule)
    middle = np.median([rule.along.mean() for rule in kept])
    return sorted(kept, key=lambda rule: rule(middle))


def _closed(rules: list[Rule], others: list[Rule], height: float) -> list[Rule]:
    """With a border wherever the `others` run on past the outermost rule, as they do when the
    picture's edge cuts a table off, or when a table has no frame."""
    borders: list[list[Rule]] = []
    for outermost, sign in ((rules[0], -1), (rules[-1], 1)):
        tips = np.array([sign * np.max(sign * other.along) for other in others])
        places = np.array([other(tip) for other, tip in zip(others, tips, strict=True)])
        beyond = sign * (tips - outermost(places))
        shift = sign * np.quantile(beyond, 0.75)
        border = _rule(outermost.along, outermost.across + shift, height)
        borders.append([border] * bool(np.median(beyond) > 0.9 * height))
    return [*borders[0], *rules, *borders[1]]


def _walls(corners: np.ndarray, maps: Maps, which: int) -> np.ndarray:
    """For each side between neighbouring corners of a row, how clearly a rule runs along it."""
    shares = np.linspace(0.2, 0.8, 7)[:, None, None, None]
    cells = maps.cells(corners[:, :-1] + shares * np.diff(corners, axis=1))
    return cv2.dilate(maps.values[..., which], np.ones((3, 3)))[cells[..., 1], cells[..., 0]].mean(
        0
    )
