"""A picture as the page network takes it: each pixel against its surroundings."""

import cv2
import numpy as np

NEUTRAL, SPREAD = 128, 24
"""Even paper gets the first value, and the usual deviation from it is the second."""
_QUIETEST = 2.0
"""In grey levels. Where the picture varies less than this, it is not enhanced any further."""


def local_contrast(grey: np.ndarray) -> np.ndarray:
    """`uint8` pixels in which faint and strong writing look alike, and even paper is `NEUTRAL`."""
    grey = grey.astype(np.float32)
    detail = grey - cv2.blur(cv2.blur(grey, (15, 15)), (15, 15))
    variance = cv2.blur(cv2.blur(detail * detail, (21, 21)), (21, 21))
    scaled = detail / np.sqrt(np.maximum(variance, 0) + np.float32(_QUIETEST**2))
    return cv2.convertScaleAbs(np.maximum(SPREAD * scaled + NEUTRAL, 0))
