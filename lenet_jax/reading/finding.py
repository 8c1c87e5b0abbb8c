"""From the page network's bands to stretches of writing, and from those to lines."""

import itertools
from collections.abc import Iterable
from typing import NamedTuple

import cv2
import numpy as np

from lenet_jax.errors import InputError
from lenet_jax.pictures.photo import Photo
from lenet_jax.pictures.strips import Spine
from lenet_jax.reading.maps import Maps
from lenet_jax.synthesis.pages import BAND, HEIGHT, LIGHT_INK, SIDEWAYS

MAX_BANDS = 5000

_BAND_FROM, _PEAK_FROM = 0.3, 0.45
_MISSED_FROM = 0.7
# These are in digits' heights.
_MARGIN = 0.6
_CLAIMED = 0.75
_READ_TOGETHER = 3.0
_STEP_ALLOWED = 0.55
_MISSED_DIGIT = 0.6


class Band(NamedTuple):
    """The places that the page network marked as one piece of writing."""

    places: np.ndarray
    weights: np.ndarray
    heights: np.ndarray
    light_ink: np.ndarray

    @property
    def height(self) -> float:
        """Of its digits."""
        return float(self.weights @ self.heights / self.weights.sum())

    @property
    def centre(self) -> np.ndarray:
        """Its (x, y)."""
        return self.weights @ self.places / self.weights.sum()

    def part(self, chosen: np.ndarray) -> "Band":
        """Some of its places."""
        return Band(*(field[chosen] for field in self))


class Stretch(NamedTuple):
    """Writing that is read in one go."""

    spine: Spine
    height: float
    light_ink: bool
    presence: float
    """How sure the page network is that there is any."""

    def flipped(self) -> "Stretch":
        """The same, read from its other end."""
        return self._replace(spine=self.spine[::-1])


def find_bands(scales: list[Maps]) -> list[Band]:
    """The bands of all scales, with each piece of writing once.

    Writing shows at one scale or at two, and a loop or a comma may pass for smaller writing. So
    the bands with most evidence claim the room around them, and the others keep what is left.
    """
    candidates = [band for maps in scales for band in bands_in(maps, BAND)]
    finest, kept = scales[0], []
    claimed = np.zeros(finest.values.shape[:2], np.float32)  # by writing of this height
    for band in sorted(candidates, key=evidence, reverse=True):
        others = claimed[tuple(finest.cells(band.places).T[::-1])] / band.height
        is_free = others == 0
        if np.mean(~is_free & ((others < 2 / 3) | (others > 3 / 2))) > 0.15 or not is_free.any():
            continue
        for rest in [band] if is_free.all() else _pieces_of(band.part(is_free), 0, 0.4, _PEAK_FROM):
            kept.append(rest)
            _claim(claimed, finest, rest)
    return kept


def sideways_bands(scales: list[Maps], level: list[Band]) -> list[Band]:
    """Writing that seems to run up or down the page, and is no part of the `level` writing.

    A column of lone digits can seem so too. Then those of them that were missed are left over.
    """
    finest, kept = scales[0], []
    claimed = np.zeros(finest.values.shape[:2], np.float32)
    for band in level:
        _claim(claimed, finest, band)
    candidates = [band for maps in scales for band in bands_in(maps, SIDEWAYS)]
    for band in sorted(candidates, key=evidence, reverse=True):
        is_free = claimed[tuple(finest.cells(band.places).T[::-1])] == 0
        is_sure = band.weights.max() > 0.9 and evidence(band) > 4
        if not is_free.any() or (is_free.all() and not is_sure):
            continue
        for rest in _pieces_of(band.part(is_free), 1, _MISSED_DIGIT, _MISSED_FROM):
            kept.append(rest)
            _claim(claimed, finest, rest, np.pi / 2)
    return kept


def _claim(claimed: np.ndarray, finest: Maps, band: Band, tilt: float = 0) -> None:
    spine, reach = spine_of(band, tilt, 0.1), _CLAIMED * band.height * turning(tilt)[:, 1]
    outline = finest.cells(np.concatenate([spine - reach, spine[::-1] + reach]))
    cv2.fillPoly(claimed, [outline], (band.height,))


def bands_in(maps: Maps, which: int) -> list[Band]:
    """The connected parts of one scale's map of level writing, or of sideways writing."""
    is_band = maps.values[..., which] > _BAND_FROM
    count, parts = cv2.connectedComponents(is_band.view(np.uint8), connectivity=4)
    if count > MAX_BANDS:
        raise InputError(f"the picture has over {MAX_BANDS:,} separate pieces of writing")
    weights, octaves, light_ink = maps.values[is_band].T[[which, HEIGHT, LIGHT_INK]]
    places = maps.places(np.argwhere(is_band)[:, ::-1])
    whole = Band(places, weights, maps.ideal_height * np.exp2(octaves.clip(-2, 2)), light_ink)
    return [b for b in split_by(whole, parts[is_band]).values() if b.weights.max() > _PEAK_FROM]


def evidence(band: Band) -> float:
    """The odds of its being writing, on a logarithmic scale, for each character that it holds."""
    sureness = min(float(np.quantile(band.weights, 0.75, method="higher")), 0.995)
    length = np.ptp(band.places, axis=0).max() / band.height
    return float(-np.log(1 - sureness) * max(length, 0.6))


def split_by(band: Band, keys: np.ndarray) -> dict[int, Band]:
    """A band for the places of each key."""
    order = np.argsort(keys, kind="stable")
    found, firsts = np.unique(keys[order], return_index=True)
    return dict(zip(found.tolist(), map(band.part, np.split(order, firsts[1:])), strict=False))


def joined(bands: Iterable[Band]) -> Band:
    """Several as one."""
    return Band(*map(np.concatenate, zip(*bands, strict=True)))


def turning(angle: float) -> np.ndarray:
    """`places @ turning(angle)` are measured along and across a line at that angle."""
    return np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])


def tilt_of(bands: list[Band]) -> float:
    """The angle at which the writing runs: along its longer bands, or else from one to the next."""
    votes = [(_angle(band), length) for band in bands if (length := _length(band)) > 2]
    centres = np.array([band.centre for band in bands])
    for centre in centres[:200]:
        across, down = (centres - centre).T
        distances = np.where(np.abs(down) < 0.5 * across, np.hypot(across, 2 * down), np.inf)
        if np.isfinite(distances[nearest := distances.argmin()]):
            votes.append((np.arctan2(down[nearest], across[nearest]), 0.5))
    angles, weights = np.array([(0, 0.6), *votes]).T
    return float(np.quantile(angles, 0.5, weights=weights, method="inverted_cdf"))


def rows_of(bands: list[Band], tilt: float) -> list[list[Band]]:
    """Lines from top to bottom. Each band is linked to the nearest that is level with its end."""
    if not bands:
        return []
    ends = np.array([spine_of(band, tilt, 0)[[0, -1]] @ turning(tilt) for band in bands])
    heights = np.array([band.height for band in bands])
    links = []
    for i, (x, y) in enumerate(ends[:, 1]):
        size = np.maximum(heights, heights[i])
        gaps, steps = (ends[:, 0, 0] - x) / size, np.abs(ends[:, 0, 1] - y) / size
        fits = (
            (gaps > -0.3) & (ends[:, 1, 0] > x) & (steps < _STEP_ALLOWED + 0.08 * gaps.clip(0, 4))
        )
        costs = np.where(fits, gaps + steps, np.inf)
        links += [(costs[j], i, j) for j in np.argsort(costs)[:3].tolist() if fits[j]]
    following, preceded = {}, set()
    for _, i, j in sorted(links):
        if i not in following and j not in preceded:
            following[i] = j
            preceded.add(j)
    rows = [[first] for first in range(len(bands)) if first not in preceded]
    for row in rows:
        while row[-1] in following:
            row.append(following[row[-1]])
    return [[bands[i] for i in row] for row in sorted(rows, key=lambda r: ends[r, :, 1].mean())]


def stretches_by_row(bands: list[Band]) -> list[list[Stretch]]:
    """What there is to read in each line."""
    tilt = tilt_of(bands)
    return [_stretches_of(row, tilt) for row in rows_of(bands, tilt)]


def _stretches_of(row: list[Band], tilt: float) -> list[Stretch]:
    """A line's bands, with neighbours of a like size taken together."""
    groups = [[row[0]]]
    for before, band in itertools.pairwise(row):
        low, high = sorted([before.height, band.height])
        gap = (band.places @ turning(tilt))[:, 0].min() - (before.places @ turning(tilt))[
            :, 0
        ].max()
        if gap > _READ_TOGETHER * high or (high > 1.7 * low and gap > high):
            groups.append([])
        groups[-1].append(band)
    return [stretch_of(joined(group), tilt) for group in groups]


def stretch_of(band: Band, tilt: float) -> Stretch:
    """The band's writing, with a margin at either end."""
    is_light = bool(np.average(band.light_ink, weights=band.weights) > 0.5)
    return Stretch(spine_of(band, tilt, _MARGIN), band.height, is_light, float(band.weights.max()))


def filling(photo: Photo) -> Stretch:
    """A stand-in for writing that was not found: one line that fills the picture."""
    grey = photo.levels[0]
    (rows, cols), is_light = grey.shape, bool(np.median(grey) < grey.mean())
    spine = np.array([[-0.2 * rows, rows / 2], [cols + 0.2 * rows, rows / 2]])
    return Stretch(spine, 0.7 * rows, is_light, 0)


def _pieces_of(rest: Band, axis: int, shortest: float, peak_from: float) -> list[Band]:
    """The pieces of a band that reach well beyond what has been found of its writing already."""
    along = np.unique(rest.places[:, axis])
    starts = along[1:][np.diff(along) > 0.5 * rest.height]
    pieces = split_by(rest, np.searchsorted(starts, rest.places[:, axis], "right")).values()
    return [p for p in pieces if _length(p, axis) > shortest and p.weights.max() > peak_from]


def _length(band: Band, axis: int = 0) -> float:
    return float(np.ptp(band.places[:, axis])) / band.height


def _angle(band: Band) -> float:
    spread = np.cov(band.places.T, aweights=band.weights)
    return 0.5 * float(np.arctan2(2 * spread[0, 1], spread[0, 0] - spread[1, 1]))


def spine_of(band: Band, tilt: float, margin: float) -> Spine:
    """A curve through the band. The longer that is, the more freely the curve may bend."""
    along, across = (band.places @ turning(tilt)).T
    height, length = band.height, np.ptp(along) / band.height
    xs = np.linspace(along.min() - margin * height, along.max() + margin * height + 1, 16)
    middle, degree = along.mean(), int(np.searchsorted([1.8, 8, 16], length))
    powers = np.vander((along - middle) / height, degree + 1) * band.weights[:, None]
    curve = np.linalg.lstsq(powers, across * band.weights)[0]
    return np.column_stack([xs, np.polyval(curve, (xs - middle) / height)]) @ turning(tilt).T
