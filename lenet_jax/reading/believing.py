"""Which of the stretches that the page network found are really writing."""

import math

import numpy as np

from lenet_jax.reading.stretches import Read

_PROBABLY, _SURELY, _CLEAR = 0.6, 0.8, 0.95
_SHOWING_THROUGH = 0.25
"""The back of a sheet shows through with less than this share of its front's contrast."""
_NO_SCRATCH = 0.75
"""How likely it is that a lone stroke which the page network doubts is a 1."""


def believed(groups: list[list[Read]]) -> list[list[Read]]:
    """Each line or cell without its false stretches. A doubtful one stays, but with no text."""
    reads = [read for group in groups for read in group]
    contrasts = [read.contrast for read in reads if read.stretch.presence > _SURELY]
    least = _SHOWING_THROUGH * float(np.quantile(contrasts or [0], 0.8, method="higher"))
    return [[*filter(None, (_believed(read, least) for read in group))] for group in groups]


def _believed(read: Read, least_contrast: float) -> Read | None:
    presence = read.stretch.presence
    may_be_scratch = presence < _PROBABLY and [found.label for found in read.found] == ["1"]
    if read.clarity > _CLEAR and not may_be_scratch:  # however faint
        return read
    if read.contrast < least_contrast or max(presence, read.clarity) < _PROBABLY:
        return None
    if read.clarity > _CLEAR:
        return read._replace(nothing_missed=_NO_SCRATCH * read.nothing_missed)
    if read.found and (presence > _SURELY or (presence > _PROBABLY and read.clarity > _SURELY)):
        return read
    no_digit = math.prod(1 - found.being_digit for found in read.found) * read.nothing_missed
    empty = no_digit * min(1.25 - presence**2, 1)
    return read._replace(found=[], boxes=read.boxes[:0], nothing_missed=empty)
