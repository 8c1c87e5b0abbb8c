"""Telling ink from paper, whatever their shades and the light."""

import cv2
import numpy as np

from lenet_jax.pictures.digit.rules import erase_rules, tallest

_FAINTEST = 0.055
"""Marks that differ from their paper by less than this share of its brightness are not writing."""
_CLOSE_CROP = 100
"""A picture whose shorter side is no longer has no room for a desk or a shadow's edge."""


def find_ink(grey: np.ndarray) -> np.ndarray:
    """How much each pixel is ink, from 0 to 1, with shadows and ruled lines taken out."""
    if min(grey.shape) < 3:
        return np.zeros(grey.shape, np.float32)
    if min(grey.shape) > 200:
        grey = cv2.GaussianBlur(grey, (3, 3), 0)
    dark = ink_is_dark(grey)
    grey = grey if dark else 255 - grey
    paper = _paper(grey)
    brightness = max(float(paper[::4, ::4].mean()), 48) if dark else 255
    contrast = (paper - grey) * np.float32(1 / brightness)
    # Paper is measured by its brightest grains, so most of it seems faintly inked.
    low, usual = _quantiles(
        contrast[:: 1 + len(grey) // 100, :: 1 + grey.shape[1] // 100], 0.1, 0.4
    )
    contrast -= usual
    grain = usual - low
    floor = max(min(6 * grain, 0.3), _FAINTEST)
    _clear_shadow_tips(contrast, floor / 2, grey, paper)
    # A shadow dims ink and paper alike, and so their difference; making up for it raises the grain.
    gain = np.float32(brightness) / np.maximum(paper, np.float32(brightness / 2)) if dark else 1
    contrast *= gain
    contrast = erase_rules(contrast, max(0.16 * _level(contrast, floor), floor / 2))
    if tallest(contrast / gain, floor) < 3:
        return np.zeros_like(contrast)
    level = _level(contrast, floor)
    contrast -= np.clip(3 * grain * gain, 0.04 * level, 0.4 * level)
    return (contrast * (1 / (_level(contrast, 0.5 * floor) or level))).clip(0, 1)


def ink_is_dark(grey: np.ndarray) -> bool:
    """Near a stroke most pixels are paper, while at a shadow's edge neither shade has a majority.
    So look through ever wider windows until one shade clearly has it."""
    small = shrink(grey, 320)
    if (evident := _evidently_dark(small)) is not None:
        return evident
    # The middle counts for more, since the edge of the sheet may run around it.
    middle = np.outer(*(np.hanning(side).astype(np.float32) for side in small.shape)) ** 2
    votes = 0.0
    for window in sorted({max(max(small.shape) // share, 5) for share in (32, 12, 5, 2)}):
        box = np.ones((window | 1,) * 2, np.uint8)
        high, low = (cv2.morphologyEx(small, op, box) for op in (cv2.MORPH_DILATE, cv2.MORPH_ERODE))
        span = (high - low).astype(np.float32)
        lean = 2 * (small - low).astype(np.float32) - span
        weight = span * span * (1 if max(small.shape) < 200 else middle + 0.01)
        votes += float((weight * lean).sum() / ((weight * span).sum() + 1))
        if abs(votes) > 0.25:
            break
    # When strokes are so bold that the vote is close, the corners decide: they are seldom ink.
    corners = float(small[[0, 0, -1, -1], [0, -1, 0, -1]].mean())
    lightness = (corners - float(small.min())) / max(float(np.ptp(small)), 1)
    return votes + 0.7 * (lightness - 0.3) * (max(small.shape) < 200 or abs(votes) < 0.25) >= 0


def _evidently_dark(grey: np.ndarray) -> bool | None:
    """One even shade all around and over most of the picture is the paper, however bold the ink,
    unless what it surrounds is itself a sheet."""
    border = border_of(grey)
    shade, darkest, lightest = float(border.mean()), int(grey.min()), int(grey.max())
    tolerance = (lightest - darkest) / 8
    if np.ptp(border) > tolerance:
        return None
    others = (np.abs(grey - np.float32(shade)) > 2 * tolerance).view(np.uint8)
    area = cv2.countNonZero(others)
    if not area or area > 0.3 * grey.size:
        return None
    sides = cv2.minAreaRect(cv2.findNonZero(others))[1]
    is_sheet = area > 0.85 * sides[0] * sides[1] and min(sides) > max(sides) / 3 > 12
    return None if is_sheet else shade > (darkest + lightest) / 2


def shrink(image: np.ndarray, longest: int) -> np.ndarray:
    """`image` reduced by the smallest whole factor that makes it fit in `longest` pixels."""
    factor = -(-max(image.shape) // longest)
    if factor == 1:
        return image
    height, width = (max(side // factor, 1) for side in image.shape[:2])
    whole = image[: height * factor, : width * factor]
    return cv2.resize(whole, (width, height), interpolation=cv2.INTER_AREA)


def _paper(grey: np.ndarray) -> np.ndarray:
    """The picture without its dark strokes. Closing removes what is narrower than the window and
    keeps the edges of what is wider, such as shadows and desks."""
    side = max(min(grey.shape), max(grey.shape) // 4)
    narrow, wide = _closed(grey, max(side // 12, 5)), _closed(grey, max(int(side * 0.6), 9))
    return wide if _has_bold_strokes(grey, narrow, wide) else narrow


def _clear_shadow_tips(
    contrast: np.ndarray, faint: float, grey: np.ndarray, paper: np.ndarray
) -> None:
    """Where a shadow or a desk runs out of the picture it tapers, and its tip looks like a stroke.
    Unlike a stroke, the tip is no darker than the paper that it adjoins."""
    if min(grey.shape) <= _CLOSE_CROP:
        return
    beside = cv2.erode(paper, np.ones((11, 11), np.uint8))
    joints = (contrast > 2 * faint) & (cv2.subtract(beside, grey) < (paper - grey) // 8)
    if not joints.any():
        return
    marks = cv2.connectedComponents((contrast > faint).view(np.uint8))[1]
    numbers, sizes = np.unique(marks[joints], return_counts=True)
    for mark in numbers[np.argsort(-sizes)[:16]]:
        pixels = marks == mark
        shade = np.median(beside[pixels & joints])
        depth = paper[pixels].max() - shade
        widespread = np.mean(paper < shade + depth / 4) > 0.05
        if widespread and np.mean(grey[pixels] < shade - depth / 3) < 0.02:
            contrast[cv2.dilate(pixels.view(np.uint8), np.ones((3, 3), np.uint8)) > 0] = 0


def border_of(image: np.ndarray) -> np.ndarray:
    """The pixels along an image's four sides."""
    return np.concatenate([image[0], image[-1], image[:, 0], image[:, -1]])


def _closed(grey: np.ndarray, window: int) -> np.ndarray:
    return cv2.morphologyEx(grey, cv2.MORPH_CLOSE, np.ones((window | 1,) * 2, np.uint8))


def _has_bold_strokes(grey: np.ndarray, narrow: np.ndarray, wide: np.ndarray) -> bool:
    """Whether the darkest things are too wide for the narrow window, and not the surroundings."""
    if min(grey.shape) <= _CLOSE_CROP:
        return True
    darkest, thin = int((wide - grey).max()), int((narrow - grey).max())
    bold = ((wide - narrow) > 0.6 * darkest).view(np.uint8)
    if not bold.any():
        return False
    outline = cv2.countNonZero(bold - cv2.erode(bold, np.ones((3, 3), np.uint8)))
    on_border = int(border_of(bold).sum())
    # Ink has a sharp outline, which a shadow lacks.
    steepest = int(cv2.morphologyEx(narrow, cv2.MORPH_GRADIENT, np.ones((5, 5), np.uint8)).max())
    return (
        on_border < (0.12 if thin > 0.2 * darkest else 0.5) * outline and steepest > 0.4 * darkest
    )


def _level(contrast: np.ndarray, floor: float) -> float:
    """The contrast at the middle of a typical stroke, or 0 if nothing stands out from `floor`."""
    marks = contrast[contrast > floor]
    if not len(marks):
        return 0.0
    (top,) = _quantiles(marks, 0.98)
    return _quantiles(marks[marks >= 0.4 * top], 0.8)[0]


def _quantiles(values: np.ndarray, *shares: float) -> list[float]:
    ordered = np.sort(values, axis=None)
    return [float(ordered[int(share * len(ordered))]) for share in shares]
