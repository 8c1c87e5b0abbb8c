"""Which way up a picture is: read it as it is, and the other ways if the networks suggest them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lenet_jax.evaluation import Classifier
from lenet_jax.pictures.photo import Photo
from lenet_jax.reading.finding import Band, bands_in, evidence, find_bands, stretches_by_row
from lenet_jax.reading.maps import Maps, maps_of
from lenet_jax.reading.models import upside_down_logit
from lenet_jax.reading.stretches import Read, read_stretches
from lenet_jax.synthesis.alphabet import ALPHABET
from lenet_jax.synthesis.pages import BAND, SIDEWAYS

_REVERSIBLE = set("01689-+/:x=()")
"""Upside down, each of these is still a character."""
_BEYOND_DOUBT = 40
"""The evidence of some ten characters."""
_SAMPLE = 24
"""So many stretches are enough to tell which way up a page is."""


class Upright(NamedTuple):
    """A photo the right way up, with what the page network found in it."""

    photo: Photo
    scales: list[Maps]
    bands: list[Band]
    turns: int
    """Quarter turns anticlockwise from the picture as it was given."""
    sureness: float
    """That it is not upside down."""
    sample: list[Read]
    """Its largest stretches."""


def set_upright(photo: Photo, network: Classifier) -> Upright:
    """Where several ways up make sense, the given one is kept."""
    given = as_given(photo, network)
    level, sideways = (
        sum(evidence(band) for maps in given.scales for band in bands_in(maps, which))
        for which in (BAND, SIDEWAYS)
    )
    best = _right_way_round(given, network)
    if sideways > 0.6 * level:
        turned = _right_way_round(as_given(photo.turned(), network, 1), network)
        if (
            sideways > 3 * level + _BEYOND_DOUBT
            or _legibility(turned) > 1.5 * _legibility(best) + 0.3
        ):
            return turned
    return best


def as_given(photo: Photo, network: Classifier, turns: int = 0) -> Upright:
    """The photo taken to be upright as it is."""
    scales = maps_of(photo)
    bands = find_bands(scales)
    stretches = [each for row in stretches_by_row(bands) for each in row]
    stretches.sort(key=lambda stretch: -np.ptp(stretch.spine[:, 0]) * stretch.height)
    sample = list(read_stretches(network, photo, stretches[:_SAMPLE], ALPHABET))
    return Upright(photo, scales, bands, turns, 1.0, sample)


def _right_way_round(view: Upright, network: Classifier) -> Upright:
    votes = sum(read.votes for read in view.sample)
    if upside_down_logit(votes) < -2:
        return view
    flipped = [read.stretch.flipped() for read in view.sample]
    others = list(read_stretches(network, view.photo, flipped, ALPHABET))
    logit = upside_down_logit((votes - sum(read.votes for read in others)) / 2)
    if view.turns:  # then neither way was given
        logit -= upside_down_logit(0)
    upside_down = 0.5 + 0.5 * float(np.tanh(logit / 2))
    makes_sense = {*_labels(view.sample), *_labels(others)} <= _REVERSIBLE and not view.turns
    if upside_down < 0.5 or makes_sense:
        is_same = [*_labels(view.sample)] == [*_labels(others)] and len(others) < 2
        return view._replace(sureness=1.0 if is_same else 1 - upside_down)
    other = as_given(view.photo.turned().turned(), network, view.turns + 2)
    return other._replace(sureness=upside_down)


def _labels(sample: list[Read]) -> Iterator[str]:
    return (found.label for read in sample for found in read.found)


def _legibility(view: Upright) -> float:
    """About how many digits were read rightly, on the whole page."""
    sure = sum(f.confidence for read in view.sample for f in read.found if f.label.isdigit())
    return sure * np.mean([read.stretch.presence for read in view.sample] or [0]).item()
