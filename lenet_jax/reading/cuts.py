"""Where a line's digits are: sweep the line network along it, then share the ink out among them."""

import itertools
from typing import NamedTuple

import numpy as np

from lenet_jax.pictures.framing import NONE, SEVERAL, STRIDE, WINDOW, frame_digit, frame_line
from lenet_jax.pictures.lines import Line
from lenet_jax.reading.networks import classify, shipped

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


class _Peak(NamedTuple):
    centre: float
    """A column of the framed line."""
    votes: np.ndarray


class _Mark(NamedTuple):
    """One connected piece of a line's ink, pixel by pixel."""

    ys: np.ndarray
    xs: np.ndarray
    ink: np.ndarray
    columns: np.ndarray
    """Where each pixel lies in the framed line."""

    @property
    def middle(self) -> float:
        return (self.columns.min() + self.columns.max()) / 2

    def part(self, chosen: np.ndarray) -> "_Mark":
        return _Mark(*(field[chosen] for field in self))

    def image(self) -> np.ndarray:
        image = np.zeros((np.ptp(self.ys) + 1, np.ptp(self.xs) + 1), np.float32)
        image[self.ys - self.ys.min(), self.xs - self.xs.min()] = self.ink
        return image

    def classified(self) -> np.ndarray:
        """What the digit network makes of this mark alone."""
        return classify(shipped("digit"), frame_digit(self.image()))


def cut_line(line: Line) -> list[Cut]:
    """The line's digits from left to right."""
    framed, (per_x, per_y, offset) = frame_line(line.ink, line.tilt)
    ys, xs = np.nonzero(line.marks)
    whole = _Mark(ys, xs, line.ink[ys, xs], per_x * xs + per_y * ys + offset)
    order = np.argsort(line.marks[ys, xs], kind="stable")
    starts = np.flatnonzero(np.diff(line.marks[ys, xs][order])) + 1
    marks = [whole.part(pixels) for pixels in np.split(order, starts)]
    digits: list[tuple[_Peak, list[_Mark], bool]] = []
    loose = []
    for mark, claimed in zip(marks, _claims(marks, _find_peaks(sweep(framed))), strict=True):
        peaks = _without_doubles(mark, claimed)
        seams = [_seam(mark, a.centre, b.centre) for a, b in itertools.pairwise(peaks)]
        sides = np.searchsorted(seams, mark.columns)
        shares = [(peak, mark.part(sides == i)) for i, peak in enumerate(peaks)]
        digits += [(peak, [share], bool(seams)) for peak, share in shares if len(share.ink)]
        loose += [] if peaks else [mark]
    for mark in loose:
        # A loose stroke, such as a 5's bar, starts over its own digit and runs to the right.
        start = (mark.columns.min() + mark.middle) / 2
        peak, parts, _ = min(digits, key=lambda d: abs(d[0].centre - start), default=(None, [], 0))
        distance = abs(peak.centre - mark.middle) if peak else np.inf
        under = parts and parts[0].columns.min() - 2 < mark.middle < parts[0].columns.max() + 2
        if distance > _REACH / 2 and not under and (missed := _missed_digit(mark, line.height)):
            digits.append((missed, [mark], False))
        elif distance < _REACH:
            parts.append(mark)
    cuts = []
    for (_, votes), parts, touching in sorted(digits, key=lambda digit: digit[0].centre):
        own = _Mark(*map(np.concatenate, zip(*parts, strict=True)))
        origin = line.origin[0] + int(own.xs.min()), line.origin[1] + int(own.ys.min())
        presence = min(float(votes.sum()), 1.0)
        cuts.append(Cut(own.image(), origin, presence, votes / votes.sum(), touching))
    return cuts


def sweep(framed: np.ndarray) -> np.ndarray:
    """For every `STRIDE` columns, how likely each digit is to be centred there.

    The line goes through in overlapping windows of one size, so any length shares one compilation.
    """
    network, width = shipped("line"), framed.shape[1]
    step = WINDOW[1] - 2 * _HALO
    padded = np.pad(framed, ((0, 0), (_HALO, _HALO + -width % step)))[..., None]
    answers = [network.classify(padded[:, x : x + WINDOW[1]]) for x in range(0, width, step)]
    inner = slice(_HALO // STRIDE, -_HALO // STRIDE)
    return np.concatenate([answer[inner, :NONE] for answer in answers])


def _find_peaks(votes: np.ndarray) -> list[_Peak]:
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
        peaks.append(_Peak((float(centre) + 0.5) * STRIDE, taken.sum(0)))
        group -= taken
    return sorted(peaks, key=lambda peak: peak.centre)


def _claims(marks: list[_Mark], peaks: list[_Peak]) -> list[list[_Peak]]:
    """For each mark, the digits whose main stroke it is."""
    lefts, rights = np.array([(mark.columns.min(), mark.columns.max()) for mark in marks]).T
    masses = np.array([mark.ink.sum() for mark in marks])
    slight = masses < 0.2 * masses.sum() / max(len(peaks), 1)
    claims: list[list[_Peak]] = [[] for _ in marks]
    for peak in peaks:
        outside = np.maximum(lefts - peak.centre, peak.centre - rights).clip(0)
        off_centre = np.abs((lefts + rights) / 2 - peak.centre).clip(max=12)
        claims[np.argmin(10 * outside + off_centre + 20 * slight)].append(peak)
    return claims


def _without_doubles(mark: _Mark, peaks: list[_Peak]) -> list[_Peak]:
    """Drop the weaker of two votes for what is one digit, as happens when it is wide."""
    for i, (a, b) in enumerate(itertools.pairwise(peaks)):
        weaker = min(float(a.votes.sum()), float(b.votes.sum()), 0.98)
        alike = a.votes.argmax() == b.votes.argmax() and b.centre - a.centre < 3 * STRIDE
        several = mark.classified()[SEVERAL] if len(peaks) == 2 else 0.1 if alike else 0.5
        if weaker * (several + 0.2) < (1 - weaker) * (1 - several):
            kept = max(a, b, key=lambda peak: peak.votes.sum())
            return _without_doubles(mark, [*peaks[:i], kept, *peaks[i + 2 :]])
    return peaks


def _missed_digit(mark: _Mark, height: float) -> _Peak | None:
    """A full-sized mark that stands apart is a digit, if a doubtful one, when it looks like one."""
    if np.ptp(mark.ys) < 0.6 * height:
        return None
    votes = mark.classified()[:NONE]
    return _Peak(mark.middle, votes / 2) if votes.max() > 0.5 else None


def _seam(mark: _Mark, left: float, right: float) -> float:
    """The column with least ink around the middle between two centres."""
    middle = left + (right - left) / 4, right - (right - left) / 4
    amounts, edges = np.histogram(mark.columns, 7, middle, weights=mark.ink)
    best = np.argmin(amounts * (1 + 0.1 * np.abs(np.arange(7) - 3)))
    return float(edges[best : best + 2].mean())
