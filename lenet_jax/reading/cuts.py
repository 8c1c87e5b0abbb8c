"""Where a line's digits are: sweep the line network along it, then share the ink out among them."""

import itertools
from typing import NamedTuple

import numpy as np

from lenet_jax.pictures.framing import NONE, STRIDE, WINDOW, frame_line
from lenet_jax.pictures.lines import Line
from lenet_jax.reading.networks import shipped

_HALO = 28
"""Half of what the network sees at once. Answers this near a window's edge are not used."""
_REACH = 16
"""How far, in the framed line's pixels, a loose stroke may lie from its digit's centre."""


class Cut(NamedTuple):
    """One digit of a line."""

    ink: np.ndarray
    """Its own ink, cropped."""
    origin: tuple[int, int]
    """Where that crop lies on the page."""
    presence: float
    """How likely it is that there is a digit here at all."""
    probabilities: np.ndarray
    touching: bool


def cut_line(line: Line) -> list[Cut]:
    """The line's digits from left to right."""
    framed, (per_x, per_y, offset) = frame_line(line.ink, line.tilt)
    peaks = find_peaks(sweep(framed))
    if not peaks:
        return []
    ys, xs = np.nonzero(line.marks)
    columns = per_x * xs + per_y * ys + offset
    centres = np.array([centre for centre, _ in peaks])
    owners, touching = _owners(line.marks[ys, xs], columns, line.ink[ys, xs], centres)
    cuts = []
    for digit, pixels in _members(owners):
        if digit >= 0:
            y, x = ys[pixels], xs[pixels]
            ink = np.zeros((np.ptp(y) + 1, np.ptp(x) + 1), np.float32)
            ink[y - y.min(), x - x.min()] = line.ink[y, x]
            origin = line.origin[0] + int(x.min()), line.origin[1] + int(y.min())
            votes = peaks[digit][1]
            presence = min(float(votes.sum()), 1.0)
            cuts.append(Cut(ink, origin, presence, votes / votes.sum(), digit in touching))
    return cuts


def sweep(framed: np.ndarray) -> np.ndarray:
    """For every `STRIDE` columns, how likely each digit is to be centred there.

    The line goes through in overlapping windows of one size, so any length shares one compilation.
    """
    network, width = shipped("line"), framed.shape[1]
    step = WINDOW[1] - 2 * _HALO
    padded = np.pad(framed, ((0, 0), (_HALO, _HALO + -width % step)))[..., None]
    answers = [network.probabilities(padded[:, x : x + WINDOW[1]]) for x in range(0, width, step)]
    inner = slice(_HALO // STRIDE, -_HALO // STRIDE)
    return np.concatenate([np.asarray(answer)[inner, :NONE] for answer in answers])


def find_peaks(votes: np.ndarray) -> list[tuple[float, np.ndarray]]:
    """Each digit's centre in pixels and its votes, from left to right.

    A digit is centred in exactly one place, so its votes add up to one over the few neighbouring
    places that share them. Take the strongest such groups until none reaches half.
    """
    left = np.pad(votes, ((1, 1), (0, 0)))
    peaks = []
    for place in np.argsort(-left.sum(1)).tolist():
        if left[place].sum() < 0.15:
            continue
        group = left[place - 1 : place + 2]
        masses = group.sum(1)
        if masses.sum() < 0.45:
            continue
        # The neighbours give only what is missing from one; the rest may be the next digit's.
        share = min((1 - masses[1]) / (masses[0] + masses[2] + 1e-6), 1)
        taken = group * np.array([share, 1, share])[:, None]
        centre = np.average(np.arange(place - 2, place + 1), weights=taken.sum(1))
        peaks.append(((float(centre) + 0.5) * STRIDE, taken.sum(0)))
        group -= taken
    return sorted(peaks, key=lambda peak: peak[0])


def _owners(
    marks: np.ndarray, columns: np.ndarray, ink: np.ndarray, centres: np.ndarray
) -> tuple[np.ndarray, set[int]]:
    """The digit that each pixel belongs to (or -1), and the digits that share a mark."""
    groups = [pixels for _, pixels in _members(marks)]
    lefts, rights = np.array([(columns[p].min(), columns[p].max()) for p in groups]).T
    middles, masses = (lefts + rights) / 2, np.array([ink[p].sum() for p in groups])
    claims = []
    for centre in centres:
        outside = np.maximum(lefts - centre, centre - rights).clip(0)
        slight = masses < 0.2 * masses.sum() / len(centres)
        claims.append(np.argmin(10 * outside + np.abs(middles - centre).clip(max=12) + 20 * slight))
    owners, touching = np.full(len(marks), -1), set()
    for mark, pixels in enumerate(groups):
        digits = np.flatnonzero(np.equal(claims, mark))
        if len(digits):
            seams = [
                _seam(columns[pixels], ink[pixels], *pair)
                for pair in itertools.pairwise(centres[digits])
            ]
            owners[pixels] = digits[np.searchsorted(seams, columns[pixels])]
            touching |= set(digits.tolist()) if seams else set()
        elif np.abs(centres - middles[mark]).min() < _REACH:
            # A loose stroke, such as a 5's bar, starts over its own digit and runs to the right.
            owners[pixels] = np.abs(centres - (lefts[mark] + middles[mark]) / 2).argmin()
    return owners, touching


def _seam(columns: np.ndarray, ink: np.ndarray, left: float, right: float) -> float:
    """The column with least ink around the middle between two centres."""
    margin = (right - left) / 4
    amounts, edges = np.histogram(columns, 7, (left + margin, right - margin), weights=ink)
    best = np.argmin(amounts * (1 + 0.1 * np.abs(np.arange(7) - 3)))
    return float(edges[best : best + 2].mean())


def _members(groups: np.ndarray) -> list[tuple[int, np.ndarray]]:
    """Each value in `groups`, rising, with the indices at which it stands."""
    order = np.argsort(groups, kind="stable")
    starts = np.flatnonzero(np.diff(groups[order])) + 1
    return [(int(groups[pixels[0]]), pixels) for pixels in np.split(order, starts)]
