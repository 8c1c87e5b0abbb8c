"""Telling ink from paper, whatever their shades and the light."""

import cv2
import numpy as np

from lenet_jax.pictures.rules import erase_rules

_FAINTEST = 0.055
"""Marks that differ from their paper by less than this share of its brightness are not writing."""


def find_ink(grey: np.ndarray) -> np.ndarray:
    """How much each pixel is ink, from 0 to 1, with shadows and ruled lines taken out."""
    if min(grey.shape) < 3:
        return np.zeros(grey.shape, np.float32)
    if min(grey.shape) > 200:
        grey = cv2.GaussianBlur(grey, (3, 3), 0)
    dark = ink_is_dark(grey)
    contrast = _contrast(grey if dark else 255 - grey, shaded=dark)
    # Paper is measured by its brightest grains, so most of it seems faintly inked.
    sample = contrast[:: 1 + len(grey) // 100, :: 1 + grey.shape[1] // 100]
    low, usual = _quantiles(sample, 0.1, 0.4)
    grain = usual - low
    contrast -= usual
    floor = max(min(6 * grain, 0.3), _FAINTEST)
    contrast = erase_rules(contrast, max(0.2 * _level(contrast, floor), floor / 2))
    level = _level(contrast, floor)
    if not level:
        return np.zeros_like(contrast)
    cut = min(max(3 * grain, 0.04 * level), 0.4 * level)
    return ((contrast - cut) * (1 / (level - cut))).clip(0, 1)


def ink_is_dark(grey: np.ndarray) -> bool:
    """Near a stroke most pixels are paper, while at a shadow's edge neither shade has a majority.
    So look through ever wider windows until one shade clearly has it."""
    small = shrink(grey, 320)
    votes = 0.0
    for window in sorted({max(max(small.shape) // share, 5) for share in (32, 12, 5, 2)}):
        box = np.ones((window | 1,) * 2, np.uint8)
        high, low = (cv2.morphologyEx(small, op, box) for op in (cv2.MORPH_DILATE, cv2.MORPH_ERODE))
        span = (high - low).astype(np.float32)
        lean = 2 * (small - low).astype(np.float32) - span
        weight = span * span
        votes += float((weight * lean).sum() / ((weight * span).sum() + 1))
        if abs(votes) > 0.25:
            break
    border = np.concatenate([small[0], small[-1], small[:, 0], small[:, -1]])
    # When strokes are so bold that the vote is close, the border's shade decides.
    lightness = (float(border.mean()) - small.min()) / max(float(np.ptp(small)), 1)
    return votes + 0.2 * (lightness - 0.4) >= 0


def shrink(image: np.ndarray, longest: int) -> np.ndarray:
    """`image` reduced by the smallest whole factor that makes it fit in `longest` pixels."""
    factor = -(-max(image.shape) // longest)
    if factor == 1:
        return image
    height, width = (max(side // factor, 1) for side in image.shape)
    whole = image[: height * factor, : width * factor]
    return cv2.resize(whole, (width, height), interpolation=cv2.INTER_AREA)


def _contrast(grey: np.ndarray, shaded: bool) -> np.ndarray:
    """How much darker than its paper each pixel is. Closing a picture removes dark things
    narrower than the window and keeps the edges of wider ones, such as shadows and desks."""
    side = max(min(grey.shape), max(grey.shape) // 4)
    narrow, wide = _closed(grey, max(side // 12, 5)), _closed(grey, max(int(side * 0.6), 9))
    paper = wide if _has_bold_strokes(grey, narrow, wide) else narrow
    difference = (paper - grey).astype(np.float32)
    # A shadow dims ink and paper alike, so their ratio holds; near black, noise would take over.
    return difference / np.maximum(paper, max(grey.max() // 3, 48)) if shaded else difference / 255


def _closed(grey: np.ndarray, window: int) -> np.ndarray:
    return cv2.morphologyEx(grey, cv2.MORPH_CLOSE, np.ones((window | 1,) * 2, np.uint8))


def _has_bold_strokes(grey: np.ndarray, narrow: np.ndarray, wide: np.ndarray) -> bool:
    """Whether the darkest things are too wide for the narrow window, and not the surroundings."""
    if min(grey.shape) <= 100:
        return True
    darkest, thin = int((wide - grey).max()), int((narrow - grey).max())
    bold = ((wide - narrow) > 0.6 * darkest).view(np.uint8)
    if not bold.any():
        return False
    outline = cv2.countNonZero(bold - cv2.erode(bold, np.ones((3, 3), np.uint8)))
    on_border = sum(int(edge.sum()) for edge in (bold[0], bold[-1], bold[:, 0], bold[:, -1]))
    # Ink has a sharp outline, which a shadow lacks.
    steepest = cv2.morphologyEx(narrow, cv2.MORPH_GRADIENT, np.ones((5, 5), np.uint8)).max()
    return (
        on_border < (0.12 if thin > 0.2 * darkest else 0.5) * outline and steepest > 0.4 * darkest
    )


def _level(contrast: np.ndarray, floor: float) -> float:
    """The contrast at the middle of a typical stroke, or 0 if nothing stands out from `floor`."""
    marks = contrast[contrast > floor]
    if len(marks) < 4:
        return 0.0
    (top,) = _quantiles(marks, 0.98)
    return _quantiles(marks[marks >= 0.4 * top], 0.8)[0]


def _quantiles(values: np.ndarray, *shares: float) -> list[float]:
    ordered = np.sort(values, axis=None)
    return [float(ordered[int(share * len(ordered))]) for share in shares]
