"""The one rule by which an array's values become pixels; docs/data.md states it in full."""

import numpy as np

from lenet_jax.errors import InputError

type Levels = tuple[float, float]
"""The values that stand for black and for white."""

UNIT, BYTE, WORD = (0.0, 1.0), (0.0, 255.0), (0.0, 65535.0)

_OVERSHOOT = 0.25
"""Floats may lie this share of their range outside it, as resampled ones do, and are clipped."""


def levels_to_record(values: np.ndarray) -> Levels | None:
    """The range that a run records for the floats that it trains on, unless that is about 0..1."""
    low, high = _extremes(values)
    if values.dtype.kind != "f" or low == high:
        return None
    if low < -_OVERSHOOT * high:  # no mere overshoot: these are centred
        return low, high
    if _fits(low, high, UNIT) and high - low > 1 / 8:
        return None
    return BYTE if _are_bytes(low, high) else (low, high)


def levels_of(values: np.ndarray, recorded: Levels | None = None) -> Levels:
    """How to read `values` for a run that has `recorded` a range. What fits none is refused."""
    low, high = _extremes(values)
    is_unit = 0 <= low <= high <= 1
    if values.dtype.kind != "f":
        if is_unit and high:
            return UNIT
        # A table holds whole numbers, even if the run was given the same ones as floats.
        if recorded and 2 <= recorded[1] < 128 and _fits(low, high, recorded):
            return recorded
        if low >= 0 and (high <= 255 or 2**15 <= high < 2**16):
            return BYTE if high <= 255 else WORD
        raise InputError(
            f"whole-number pixels must lie in 0..255, but run from {low:g} to {high:g}; "
            "floats may have any range"
        )
    if recorded and _fits(low, high, recorded):
        if not (is_unit and high > low and _could_not_stay_in_unit(values, recorded)):
            return recorded
        if recorded == BYTE:
            return UNIT
    elif not recorded and _fits(low, high, UNIT):
        return UNIT
    elif not recorded and _are_bytes(low, high):
        return BYTE
    black, white = recorded or UNIT
    raise InputError(
        f"pixels that are floats must lie in about {black:g}..{white:g}"
        f"{', as in training,' * bool(recorded) or ','} but run from {low:g} to {high:g}"
    )


def nearest_levels(values: np.ndarray, overshoot: float = _OVERSHOOT) -> Levels:
    """The least of 0..1, 0..255 and 0..65535 that holds the values of a picture file."""
    low, high = _extremes(values)
    for levels in (UNIT, BYTE, WORD):
        if _fits(low, high, levels, overshoot if levels == UNIT else min(overshoot, 0.001)):
            return levels
    raise InputError(f"pixels must lie in [0, 1] or 0..65535, but run from {low:g} to {high:g}")


def to_uint8(values: np.ndarray, levels: Levels) -> np.ndarray:
    """Pixels in 0..255."""
    if values.dtype == np.uint8 and levels == BYTE:
        return values
    (black, white), pixels = levels, np.empty(values.shape, np.uint8)
    for first in range(0, len(values), 4096):  # in pieces, to need no second copy in floats
        piece = (values[first : first + 4096] - np.float32(black)).astype(np.float32, copy=False)
        pixels[first : first + 4096] = np.rint(piece * (255 / (white - black))).clip(0, 255)
    return pixels


def _extremes(values: np.ndarray) -> tuple[float, float]:
    if values.dtype.kind not in "biuf":
        raise InputError(f"pixels must be numbers, not {values.dtype}")
    low, high = (float(values.min()), float(values.max())) if values.size else (0.0, 0.0)
    if not np.isfinite([low, high]).all():
        raise InputError("pixels must lie in a finite range, but some are NaN or infinite")
    return low, high


def _fits(low: float, high: float, levels: Levels, overshoot: float = _OVERSHOOT) -> bool:
    black, white = levels
    return black - overshoot * (white - black) <= low and high <= white + overshoot * (
        white - black
    )


def _are_bytes(low: float, high: float) -> bool:
    return _fits(low, high, BYTE) and high >= 128


def _could_not_stay_in_unit(values: np.ndarray, recorded: Levels) -> bool:
    """Whether values in [0, 1] were more likely scaled so than left in the run's range."""
    black, white = recorded
    many_images = values.ndim > 1 and len(values) >= 16 and values.size >= 16 * 784
    return white >= 8 or (many_images and not _fits(black, white, UNIT))
