"""Erasing ruled lines, grids, underlines and creases, and keeping the strokes that cross them."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

_SLENDER = 24
"""A rule is at least this many times longer than it is thick."""


class _Rule(NamedTuple):
    """A slender, nearly straight mark. A steep one is described in the transposed picture."""

    steep: bool
    cols: np.ndarray
    rows: np.ndarray
    thickness: float
    contrast: float
    spans: bool
    """Whether it runs from one edge of the picture to another."""


def erase_rules(contrast: np.ndarray, faint: float) -> np.ndarray:
    """`contrast` without its rules; values below `faint` are paper.

    Digits have straight strokes too, so a line counts only if it is much longer than the writing
    is tall.
    """
    found = list(_straight_marks(contrast, faint))
    level = [rule for rule in found if not rule.steep]
    # A sheet that lies on a desk ends before the picture does, and so do its upright rules.
    sheet = np.ptp([rule.rows.mean() for rule in level]) if len(level) >= 4 else math.inf
    rules = level + [r for r in found if r.steep and (r.spans or len(r.cols) > 0.9 * sheet)]
    if not rules:
        return contrast
    erased = _erased(contrast, rules)
    height = tallest(erased, max(faint, 0.4 * float(erased.max())))
    # Many lines from edge to edge are the paper's, whatever else is on it.
    printed = sum(rule.spans for rule in rules) >= 6
    kept = [
        rule
        for rule in rules
        if (printed and rule.spans) or _is_no_stroke(rule, contrast, erased, height, len(rules))
    ]
    return erased if len(kept) == len(rules) else _erased(contrast, kept)


def _is_no_stroke(
    rule: _Rule, contrast: np.ndarray, erased: np.ndarray, height: int, rules: int
) -> bool:
    length = len(rule.cols)
    if rule.contrast < 0.6 * erased.max() and rule.spans:
        return True
    if not rule.steep or rules > 2:
        return length > (1.2 if rule.spans else 2.5) * height
    if height < 4 * rule.thickness:  # nothing else is written: a rule, or a closely cropped 1
        return length > 2 * _SLENDER * rule.thickness and contrast.shape[1] > 0.6 * length
    # The stem of a closely cropped 4 or 7 spans the picture too, but so does the rest, sideways.
    wide = np.mean(erased.max(0) > rule.contrast / 2) > 0.7 and contrast.shape[1] < 1.2 * length
    return length > 1.25 * height and not wide


def _straight_marks(contrast: np.ndarray, faint: float) -> Iterator[_Rule]:
    mask = (contrast > faint).view(np.uint8)
    factor = -(-max(mask.shape) // 400)
    coarse = cv2.dilate(mask, np.ones((factor, factor), np.uint8))[::factor, ::factor]
    # Only thin marks vote, or every bold stroke would offer lines at every angle.
    thick = np.ones((max(coarse.shape) // _SLENDER + 3,) * 2, np.uint8)
    coarse = cv2.morphologyEx(coarse, cv2.MORPH_TOPHAT, thick)
    lines = cv2.HoughLines(coarse, 1, math.pi / 180, max(int(0.3 * min(coarse.shape)), 16))
    seen, patience = np.zeros(mask.shape, bool), 8
    for distance, angle in [] if lines is None else lines.reshape(-1, 2)[:2000].tolist():
        steep = abs(math.cos(angle)) > abs(math.sin(angle))
        image, taken = (contrast.T, seen.T) if steep else (contrast, seen)
        across, along = (math.cos(angle), math.sin(angle))[:: 1 if steep else -1]
        cols = np.arange(image.shape[1])
        rows = (distance * factor - cols * along) / across
        inside = (rows > -2) & (rows < len(image) + 1)
        cols, rows = cols[inside], rows[inside]
        if len(cols) < _SLENDER or taken[_band(rows, 0, len(image)), cols].mean() > 0.35:
            continue
        if rule := _follow(image, steep, cols, rows, faint):
            taken[_band(rule.rows, int(rule.thickness) + 1, len(image)), rule.cols] = True
            patience += 6
            yield rule
        elif (patience := patience - 1) < 0:
            return


def _follow(
    image: np.ndarray, steep: bool, cols: np.ndarray, rows: np.ndarray, faint: float
) -> _Rule | None:
    """The mark that runs along a rough line, if there is a long, thin and smooth one."""
    band = _band(rows, 2 + len(cols) // 90, len(image))
    inked = image[band, cols] > faint
    present = inked.any(0)
    if present.sum() < 0.5 * image.shape[1] or np.ptp(cols[present]) > 1.25 * present.sum():
        return None
    widths = inked.sum(0)
    alone = present & (widths <= np.median(widths[present]) + 1)
    centres = (band * inked).sum(0)[alone] / widths[alone]
    powers = np.vander(cols / image.shape[1], 3)
    curve = powers @ np.linalg.lstsq(powers[alone], centres)[0]
    close = np.abs(curve[alone] - centres) < 1 + len(cols) / 400
    if close.mean() < 0.7:
        return None
    curve = powers @ np.linalg.lstsq(powers[alone][close], centres[close])[0]
    first, last = np.flatnonzero(present)[[0, -1]]
    spans = last - first > 0.92 * len(cols)
    extent = slice(None) if spans else slice(first, last + 1)
    cols, curve = cols[extent], curve[extent]
    profile = np.median(image[_band(curve, 2 + len(cols) // _SLENDER, len(image)), cols], axis=1)
    peak = float(profile.max())
    thickness = float((profile > peak / 2).sum())
    if peak < faint or thickness * _SLENDER > len(cols):
        return None
    # In a close crop, the feet of two digits line up too, but with a gap between them.
    along = image[_band(curve, 1, len(image)), cols].max(0)
    if len(cols) < 4 * _SLENDER and np.mean(along > peak / 2) < 0.85:
        return None
    return _Rule(steep, cols, curve, thickness, peak, bool(spans))


def _erased(contrast: np.ndarray, rules: list[_Rule]) -> np.ndarray:
    erased, ruled = contrast.copy(), np.zeros(contrast.shape, bool)
    for rule in rules:
        image = erased.T if rule.steep else erased
        band = _band(rule.rows, int(rule.thickness * 0.75) + 2, len(image))
        strip = image[band, rule.cols]
        (ruled.T if rule.steep else ruled)[band, rule.cols] = True
        # A crossing stroke is inked on both sides, if perhaps a little further along.
        sides = cv2.dilate(strip[[0, -1]], np.ones((1, len(band) // 2 | 1), np.uint8))
        crossing = sides.min(0)[None]
        usual = cv2.dilate(np.median(strip, axis=1, keepdims=True), np.ones((3, 1), np.uint8))
        darker = strip > 1.25 * usual + 0.2 * rule.contrast
        kept = np.where(darker, strip, np.minimum(strip, crossing))
        image[band[1:-1], rule.cols] = kept[1:-1]
        if rule.rows.min() < len(band) / 2 or rule.rows.max() > len(image) - 1 - len(band) / 2:
            # At the picture's edge one side is missing, and the rule would vouch for itself.
            image[band, rule.cols] = np.where(darker, strip, 0)
    if rules:
        # What is left wholly on the rules, as where two of them cross, is no writing either.
        inked = erased > 0.25 * min(rule.contrast for rule in rules)
        count, marks = cv2.connectedComponents(inked.view(np.uint8))
        marks = np.asarray(marks, np.int32)
        beyond = np.bincount(marks[inked & ~ruled], minlength=count)
        erased[ruled & (beyond < 2)[marks]] = 0
    return erased


def _band(rows: np.ndarray, reach: int, height: int) -> np.ndarray:
    """Row indices within `reach` of a line, one column of them per point."""
    return (np.rint(rows).astype(int) + np.arange(-reach, reach + 1)[:, None]).clip(0, height - 1)


def tallest(contrast: np.ndarray, threshold: float) -> int:
    """The height of the tallest mark above `threshold`."""
    stats = cv2.connectedComponentsWithStats((contrast > threshold).view(np.uint8))[2]
    return int(stats[1:, cv2.CC_STAT_HEIGHT].max(initial=0))
