"""From a form, as `forms` writes them, to the curves that a hand might draw for it."""

import functools
import re

import cv2
import numpy as np


def strokes(forms: str, rng: np.random.Generator, unsteady: float = 1.0) -> list[np.ndarray]:
    """One of `forms` as a hand might draw it: curves of (x, y) points, about within 0..9."""
    # Every grid point moves a little, and the same way each time it is used, so strokes still meet.
    slips = rng.normal(0, rng.uniform(0.1, 0.45), (10, 10, 2))
    slips += cv2.resize(rng.normal(0, 0.5, (3, 3, 2)), (10, 10))
    grid = np.indices((10, 10)).transpose(1, 2, 0) + unsteady * slips
    grid[..., 1] = 9 * (grid[..., 1].clip(0) / 9) ** np.exp(rng.normal(0, 0.16))
    curves = []
    for stroke in rng.choice(forms.split(",")).split(";"):
        slip, last = rng.normal(0, 0.3, 2), []
        for piece in stroke.split("|"):
            knots = last + [grid[int(x), int(y)] for x, y in re.findall(r"(\d)(\d)", piece)]
            last = knots[-1:]
            if len(knots) == 2:  # no hand draws quite straight
                knots.insert(1, np.mean(knots, 0) + rng.normal(0, 0.2, 2))
            curves.append(_spline(len(knots)) @ np.array(knots) + slip)
    return curves


def in_haste(forms: str, rng: np.random.Generator) -> str:
    """One of `forms`, perhaps with the pen left down between near strokes, or corners rounded."""

    def perhaps_joined(lift: re.Match[str]) -> str:
        x, y, next_x, next_y = map(int, lift.groups())
        is_joined = np.hypot(next_x - x, next_y - y) < 6.5 and rng.random() < 0.25
        return lift[0].replace(";", "|") if is_joined else lift[0]

    form = re.sub(r"(\d)(\d);(\d)(\d)", perhaps_joined, rng.choice(forms.split(",")))
    return re.sub(r"\|", lambda _: " " if rng.random() < 0.2 else "|", form)


@functools.cache
def _spline(knots: int) -> np.ndarray:
    """The matrix that turns knots into points on the Catmull-Rom curve through them."""
    unit = np.eye(knots)
    slopes = np.gradient(unit, axis=0)
    t = np.linspace(0, 1, 5, endpoint=False)[:, None, None]
    rise = t * t * (3 - 2 * t)
    pieces = (1 - rise) * unit[:-1] + rise * unit[1:]
    pieces += t * (1 - t) ** 2 * slopes[:-1] - t * t * (1 - t) * slopes[1:]
    return np.vstack([pieces.swapaxes(0, 1).reshape(-1, knots), unit[-1:]])
