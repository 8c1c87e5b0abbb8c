"""Grouping ink into marks, and marks into lines of writing."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from lenet_jax.errors import InputError

MAX_MARKS = 20_000

_EDGE, _CORE = 0.22, 0.5
"""A mark is connected ink above the first strength that somewhere passes the second."""
_FAINTER = 2.2


class Line(NamedTuple):
    """One line of writing, cut out of the picture's ink."""

    ink: np.ndarray
    marks: np.ndarray
    """For each pixel of `ink`, the number of its mark, or 0."""
    origin: tuple[int, int]
    """The (x, y) of its top left corner."""
    tilt: float
    """In radians, positive when it runs downhill."""
    height: float
    """Of a typical digit."""


def find_lines(ink: np.ndarray) -> list[Line]:
    """The lines of writing from top to bottom, without specks and stray marks."""
    lines = _strong_lines(ink)
    if not any(map(_is_row, lines)):
        return lines
    # A row in pencil or a finer pen is too faint beside the others, so look between them again.
    rest = (ink * _FAINTER).clip(0, 1)
    for line in lines:
        rest[line.origin[1] : line.origin[1] + len(line.ink)] = 0
    usual = np.median([line.height for line in lines])
    lines += [f for f in _strong_lines(rest) if _is_row(f) and 0.6 < f.height / usual < 1.6]
    slope = math.tan(np.median([line.tilt for line in lines]))
    middles = [np.add(line.origin, np.divide(line.ink.shape[::-1], 2)) for line in lines]
    return [lines[i] for i in np.argsort([y - slope * x for x, y in middles])]


def _is_row(line: Line) -> bool:
    return line.marks.max() > 1 and line.ink.shape[1] > line.height


def _strong_lines(ink: np.ndarray) -> list[Line]:
    if ink.max() <= _CORE:
        return []
    count, marks, stats, _ = cv2.connectedComponentsWithStats((ink > _EDGE).view(np.uint8))
    marks = np.asarray(marks, np.int32)
    cores = np.bincount(marks[ink > _CORE], minlength=count)
    numbers = np.flatnonzero(cores[1:]) + 1
    if len(numbers) > MAX_MARKS:
        raise InputError(f"the picture has more than {MAX_MARKS:,} separate marks")
    boxes, cores = stats[numbers, :4].astype(float), cores[numbers]
    left, top, width, height = boxes.T
    outer = (left == 0) | (top == 0) | (left + width == ink.shape[1]) | (top + height == len(ink))
    rim_y, rim_x = (1 + side // 20 for side in ink.shape)
    inside = np.s_[rim_y:-rim_y, rim_x:-rim_x]
    on_rim = (
        np.bincount(marks[inside][ink[inside] > _CORE], minlength=count)[numbers] < 0.15 * cores
    )
    # What the frame cuts off is more often the paper's edge or a neighbour than the subject.
    weights = cores * np.minimum(height / width * 3, 1) * np.where(outer, 0.35, 1)
    weights[on_rim] *= 1e-3
    usual = _weighted_quantile(height, weights, 0.6)
    foreign = outer & (height > 2.5 * usual) | (width > 6 * height) & (width > 2 * usual)
    if on_rim.all():  # small writing in a corner, or only the edge of the paper
        foreign |= outer & (np.maximum(width, height) > 2.5 * np.minimum(width, height))
    else:
        foreign |= on_rim & (height > 1.35 * usual) | on_rim & outer & (height < 0.55 * usual)
    heavy = cores > 0.06 * _weighted_quantile(cores, weights, 0.3)
    tall = ~foreign & heavy & (height > 0.4 * usual)
    if not tall.any():
        return []
    centres = boxes[:, :2] + boxes[:, 2:] / 2
    tilt = _page_tilt(centres[tall], usual)
    levels = centres[:, 1] - math.tan(tilt) * centres[:, 0]
    rows = [np.flatnonzero(tall)[row] for row in _rows(levels[tall], height[tall])]
    spare = np.flatnonzero(~tall & ~foreign & (np.maximum(width, height) > 0.1 * usual))
    nearest, gaps = _nearest(boxes[spare], boxes[tall])
    # A bar may stand well clear of its 5, but a crumb must almost touch.
    close = gaps < np.minimum(np.maximum(width, height)[spare], 0.4 * usual)
    spare, owners = spare[close], np.flatnonzero(tall)[nearest[close]]
    lines = []
    for row in rows:
        members = np.concatenate([row, spare[np.isin(owners, row)]])
        own_tilt = _line_tilt(centres[row], usual, tilt)
        typical = float(np.median(height[row]))
        lines.append(_cut_out(ink, marks, numbers[members], boxes[members], own_tilt, typical))
    return lines


def _weighted_quantile(values: np.ndarray, weights: np.ndarray, share: float) -> float:
    order = np.argsort(values)
    totals = np.cumsum(weights[order])
    return float(values[order[np.searchsorted(totals, share * totals[-1])]])


def _page_tilt(centres: np.ndarray, usual: float) -> float:
    """The angle at which marks line up best, preferring level."""
    centres = centres[:: 1 + len(centres) // 100]
    across, down = (centres[:, None] - centres[None]).reshape(-1, 2).T / usual
    across, down = across[across > 0.4], down[across > 0.4]
    angles = np.radians(np.arange(-30, 31, 1.5))
    misfit = down[None] - np.tan(angles)[:, None] * across[None]
    support = (np.exp(-((misfit / 0.4) ** 2)) / np.sqrt(1 + across)).sum(1)
    return float(angles[np.argmax((support + 0.02) * np.cos(angles) ** 2)])


def _rows(levels: np.ndarray, heights: np.ndarray) -> list[list[int]]:
    """Group marks that share much of their height, letting the tallest found the rows."""
    rows: list[list[int]] = []
    spans = np.empty((len(levels), 2))
    for mark in np.argsort(-heights).tolist():
        top, bottom = levels[mark] + heights[mark] * np.array([-0.5, 0.5])
        known = spans[: len(rows)]
        shared = np.minimum(known[:, 1], bottom) - np.maximum(known[:, 0], top)
        if rows and shared.max() > 0.25 * heights[mark]:
            rows[shared.argmax()].append(mark)
        else:
            spans[len(rows)] = top, bottom
            rows.append([mark])
    return sorted(rows, key=lambda row: levels[row].mean())


def _line_tilt(centres: np.ndarray, usual: float, page: float) -> float:
    """A line's own slope. A short one says little about it, and is taken as nearly level."""
    across, down = (centres - centres.mean(0)).T / usual
    prior = page if len(centres) > 2 else 0.0
    return math.atan((across @ down + 0.5 * math.tan(prior)) / (across @ across + 0.5))


def _nearest(boxes: np.ndarray, others: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each (x, y, width, height), the closest of `others` and the gap to it."""
    nearest, gaps = np.zeros(len(boxes), int), np.zeros(len(boxes))
    for i, box in enumerate(boxes):
        apart = np.maximum(
            others[:, :2] - box[:2] - box[2:], box[:2] - others[:, :2] - others[:, 2:]
        )
        distances = np.hypot(*apart.clip(0).T)
        nearest[i], gaps[i] = distances.argmin(), distances.min()
    return nearest, gaps


def _cut_out(
    ink: np.ndarray, marks: np.ndarray, numbers: np.ndarray, boxes: np.ndarray, *shape: float
) -> Line:
    left, top = (boxes[:, :2].min(0) - 1).clip(0).astype(int).tolist()
    right, bottom = ((boxes[:, :2] + boxes[:, 2:]).max(0) + 1).astype(int).tolist()
    marks = marks[top:bottom, left:right]
    renumber = np.zeros(marks.max() + 1, np.uint16)
    renumber[numbers] = np.arange(1, len(numbers) + 1)
    own = renumber[marks]
    # Reach one pixel further, for the soft edge of each stroke.
    own = np.where(own, own, cv2.dilate(own, np.ones((3, 3), np.uint8)))
    return Line(ink[top:bottom, left:right] * (own > 0), own, (left, top), *shape)
