"""A whole synthetic sheet as a camera sees it, with the truth about what is on it."""

import itertools
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Float, UInt8

from lenet_jax.synthesis import paper
from lenet_jax.synthesis.layout import Layer, Layout

type Points = Float[np.ndarray, "*points 2"]

_LONGEST = 1000
"""A sheet is cut off at so many pixels."""


class View(NamedTuple):
    """Where each place of a layout lands in the picture: tilted, in perspective and bent."""

    matrix: Float[np.ndarray, "3 3"]
    bend: float
    phase: float

    def __call__(self, points: Points) -> Points:
        x, y = points[..., 0], points[..., 1]
        y = y + self.bend * np.sin(0.2 * x + self.phase)
        across, down, depth = (a * x + b * y + c for a, b, c in self.matrix.tolist())
        return np.stack([across / depth, down / depth], -1)


class Sheet(NamedTuple):
    """Dark writing on light paper."""

    pixels: UInt8[np.ndarray, "height width"]
    layout: Layout
    view: View
    ruling: Float[np.ndarray, "lines 2 2"]
    """The ends of the paper's own lines, which belong to no table."""


def draw_sheet(
    layout: Layout, height: float, margin: float, tilt: float, rng: np.random.Generator
) -> Sheet:
    """The layout with digits `height` pixels high, amid a `margin` of so many digits' heights."""
    view, shape = _view(layout, height, margin, tilt, rng)
    is_drawing = rng.random() < 0.1  # made on a screen, and so spotless
    strength = 1.0 if is_drawing else float(rng.choice([0.15, 0.3, 0.5, 0.7, 0.85, 0.95]))
    clear, ruling = np.ones(shape, np.float32), np.zeros((0, 2, 2))
    pen = layout.layers[0].pen or 0.07
    for number, layer in enumerate(layout.layers):
        ink = _inked(layer, view, shape, height, is_drawing, rng)
        own = np.clip(strength * rng.uniform(0.3, 1.5), 0.12, 1) if number else strength
        clear *= 1 - np.float32(own) * ink
    if not is_drawing and rng.random() < 0.13:  # the back of the sheet shows through
        ghost = cv2.GaussianBlur(1 - clear[:, ::-1], (0, 0), rng.uniform(0.03, 0.09) * height)
        clear *= 1 - np.float32(rng.uniform(0.05, 0.22)) * np.roll(
            ghost, int(height * rng.uniform(0.5, 3)), 0
        )
    lines = np.zeros(shape, np.uint8)
    if not is_drawing and rng.random() < (0.12 if len(layout.rules) else 0.4):
        ruling = _ruling(layout, margin, rng)
        shade = strength * rng.choice([0.1, 0.2, 0.3, 0.45, 0.7, 1.0]) * rng.uniform(0.8, 1.2)
        _trace(lines, view(along(ruling)), height * rng.uniform(0.02, 0.07), shade)
    _draw_rules(lines, layout, view, height, strength, rng)
    if not is_drawing:
        _draw_strays(lines, layout, view, height, pen, strength, rng)
    clear *= 1 - lines * np.float32(1 / 255)
    if is_drawing:
        return Sheet(cv2.convertScaleAbs(clear, alpha=255), layout, view, ruling)
    if rng.random() < 0.2:
        clear *= 1 - np.float32(strength * rng.uniform(0.08, 0.5)) * paper.pattern(
            shape, height, rng
        )
    if rng.random() < 0.2:
        clear *= 1 - np.float32(strength * rng.uniform(0.05, 0.3)) * paper.blotches(
            shape, height, rng
        )
    if len(layout.rules) and rng.random() < 0.2:  # a shaded heading, or shaded rows
        shaded, rows = np.zeros(shape, np.uint8), np.unique(layout.rules[..., 1])
        for top, bottom in list(itertools.pairwise(rows))[: rng.choice([1, 99]) : 2]:
            quad = np.array(
                [[0, top], [layout.size[0], top], [layout.size[0], bottom], [0, bottom]]
            )
            cv2.fillPoly(shaded, [view(quad).astype(np.int32)], (1,))
        clear *= 1 - np.float32(rng.uniform(0.1, 0.4)) * shaded
    clear *= np.float32(rng.uniform(0.45, 1.05))
    if rng.random() < (0.5 if margin > 2 else 0.1):
        outline = _corners(layout, 0) + _OUTWARDS * rng.uniform(0.6, 1.2 * margin + 0.6, (4, 2))
        clear = paper.on_desk(clear, view(outline), height, rng)
    scene = clear * paper.light(shape, height, rng)
    contrast = strength * float(scene[::4, ::4].mean()) * min(pen * height, 1.0)
    # Print stays legible when it is further out of focus than handwriting could be.
    blurs = (0.0, 0.0, 0.015, 0.03, 0.05) if layout.layers[0].pen else (0.0, 0.03, 0.06, 0.09, 0.12)
    blur = rng.choice(blurs) * rng.uniform(0.8, 1.2)
    return Sheet(paper.photographed(scene, height, blur, contrast, rng), layout, view, ruling)


def along(ends: Float[np.ndarray, "lines 2 2"]) -> Float[np.ndarray, "lines points 2"]:
    """Enough points on each line for it to follow the paper's bends."""
    return ends[:, :1] + np.linspace(0, 1, 12)[:, None] * (ends[:, 1:] - ends[:, :1])


_OUTWARDS = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])


def _corners(layout: Layout, margin: float) -> Points:
    return (_OUTWARDS + 1) / 2 * layout.size + margin * _OUTWARDS


def _view(
    layout: Layout, height: float, margin: float, tilt: float, rng: np.random.Generator
) -> tuple[View, paper.Shape]:
    cos, sin = height * np.cos(tilt), height * np.sin(tilt)
    depth = rng.normal(0, 0.06, 2).clip(-0.15, 0.15) / (max(layout.size) + 2 * margin)
    matrix = np.array([[cos, -sin, 0], [sin, cos, 0], [*depth, 1]])
    view = View(matrix, rng.uniform(0, 0.3) * (rng.random() < 0.3), rng.uniform(0, 6.3))
    corners = view(_corners(layout, margin))
    matrix[:2] -= corners.min(0)[:, None] * matrix[2]
    width, tall = np.ptp(corners, axis=0).clip(8, _LONGEST).astype(int).tolist()
    return view, (tall, width)


def _inked(
    layer: Layer,
    view: View,
    shape: paper.Shape,
    height: float,
    is_drawing: bool,
    rng: np.random.Generator,
) -> np.ndarray:
    """How much of each pixel the layer's ink covers."""
    density = _scattered(view(layer.points[:, :2]), layer.points[:, 2] * height, shape)
    if not layer.pen:
        bleeding = rng.choice([0, 0, rng.random()])  # as on newsprint
        ink = cv2.GaussianBlur(density, (0, 0), rng.uniform(0.3, 0.6) + 0.03 * height * bleeding)
        return np.minimum(ink * np.float32(height * (rng.uniform(0.9, 1.6) + 2 * bleeding)), 1)
    width = layer.pen * height
    spread = max(0.38 * width, 0.3)
    # A blurred line is bell-shaped, 1 at its middle. A harder pen cuts off the bell's skirts.
    hardness = min(max(width - 1.2, 0), 1) * (1 if is_drawing else rng.uniform(0.1, 1))
    nib = np.exp(rng.normal(0, 0.3)) if rng.random() < 0.2 else 1  # a flat one, or a round one
    ink = cv2.GaussianBlur(density, (0, 0), spread * nib, sigmaY=spread / nib)
    ink *= np.float32(2.5 * np.hypot(spread, 0.4) * (1 + 2 * hardness) * np.clip(width, 0.35, 1))
    ink = np.clip(ink - np.float32(0.8 * hardness), 0, 1)
    if is_drawing and width > 1 and rng.random() < 0.4:
        return (ink > 0.45).astype(np.float32)
    if not is_drawing and rng.random() < 0.35:  # a pencil or a dry pen skips
        skips = paper.mottled(shape, max(height * rng.choice([0.04, 0.1, 0.3]), 1), rng)
        ink *= np.clip(0.85 + np.float32(rng.uniform(0.1, 0.35)) * skips, 0.1, 1)
    return ink


def _scattered(points: Points, amounts: np.ndarray, shape: paper.Shape) -> np.ndarray:
    """Each point's amount, shared among the four pixels around it."""
    rows, cols = shape[0] + 3, shape[1] + 3
    x, y = (points[:, 0] + 1).clip(0, cols - 2), (points[:, 1] + 1).clip(0, rows - 2)
    left, top = x.astype(np.int32), y.astype(np.int32)
    right, lower = amounts * (x - left), y - top
    shares = [side * level for level in (1 - lower, lower) for side in (amounts - right, right)]
    places = (top * cols + left) + np.array([[0], [1], [cols], [cols + 1]])
    sums = np.bincount(places.ravel(), np.concatenate(shares), rows * cols)
    return sums.reshape(rows, cols)[1:-2, 1:-2].astype(np.float32)


def _trace(canvas: np.ndarray, curves: Points, width: float, shade: float) -> None:
    # OpenCV's thinnest smooth line is well over a pixel wide, so thinner ones are made fainter.
    shade = 255 * min(shade, 1) * np.clip(width / 1.3, 0.3, 1)
    fixed = list(np.rint(curves * 8).astype(np.int32))
    cv2.polylines(canvas, fixed, False, (shade,), max(int(width - 0.5), 1), cv2.LINE_AA, 3)


def _ruling(layout: Layout, margin: float, rng: np.random.Generator) -> np.ndarray:
    """The lines of ruled or of squared paper."""
    low, high = -margin - 12, np.add(layout.size, margin + 12)
    is_squared = rng.random() < 0.5
    step = layout.pitch / rng.choice([1, 2, 2, 3] if is_squared else [1, 1, 1, 2])
    step, base = (
        step * rng.choice([1, 1, rng.uniform(0.8, 1.3)]),
        layout.characters.middles[0] + 0.5,
    )
    ys = np.arange(base + rng.normal(0.05, 0.15) - step * ((base - low) // step), high[1], step)
    xs = np.arange(low + rng.uniform(0, step), high[0], step)
    xs = xs if is_squared else rng.uniform(-1, layout.size[0], rng.choice([0, 0, 1, 2]))
    return np.array([[(low, y), (high[0], y)] for y in ys] + [[(x, low), (x, high[1])] for x in xs])


def _draw_rules(
    canvas: np.ndarray,
    layout: Layout,
    view: View,
    height: float,
    strength: float,
    rng: np.random.Generator,
) -> None:
    """A table's rules, printed or drawn freehand, and some bolder than the rest."""
    curves = along(layout.rules)
    curves = view(curves + rng.normal(0, rng.choice([0, 0, 0.015, 0.035]), curves.shape))
    width, shade = height * np.exp(rng.uniform(-3.7, -2.2)), strength * rng.uniform(0.35, 1.5)
    _trace(canvas, curves, width, shade)
    if rng.random() < 0.35:
        _trace(canvas, curves[::3], min(width * rng.uniform(1.5, 3.5), 0.25 * height), 1.3 * shade)


def _draw_strays(
    canvas: np.ndarray,
    layout: Layout,
    view: View,
    height: float,
    pen: float,
    strength: float,
    rng: np.random.Generator,
) -> None:
    """Underlines, dotted lines, long curves and specks: marks that are not to be read."""
    characters, area = layout.characters, layout.size[0] * layout.size[1]
    for cell in np.unique(characters.cells) if rng.random() < 0.2 else ():
        own = characters.boxes[characters.cells == cell]
        if len(own) > 1 and rng.random() < 0.5:
            xs = own[0, 0] - rng.uniform(0, 0.8), own[-1, 2] + rng.uniform(0, 0.8)
            ys = np.median(own[:, 3]) + rng.uniform(-0.05, 0.3) + rng.normal(0, 0.05, 2)
            curves = along(np.column_stack([xs, ys])[None])
            if rng.random() < 0.25:
                dots = np.linspace(curves[0, 0], curves[0, -1], int(np.ptp(xs) * rng.uniform(3, 5)))
                curves = np.stack([dots, dots + np.array([rng.uniform(0.02, 0.12), 0])], 1)
            _trace(canvas, view(curves), min(pen, 0.08) * height, strength * rng.uniform(0.5, 1))
    for _ in range(rng.poisson(area / 100) if rng.random() < 0.2 else 0):
        angles = rng.uniform(0, 6.3) + np.linspace(0, rng.uniform(0.8, 2), 16)
        arc = rng.uniform(3, 10) * np.column_stack([np.cos(angles), np.sin(angles)])
        curve = rng.uniform(0, layout.size) + arc - arc[8]
        _trace(
            canvas, view(curve[None]), min(pen, 0.06) * height, strength * rng.uniform(0.15, 0.6)
        )
    if rng.random() < 0.35:
        count = rng.poisson(area * rng.uniform(0.02, 0.3)) + 1
        specks = rng.uniform(-1, np.add(layout.size, 1), (count, 1, 2))
        specks = specks + rng.normal(0, 0.012, (count, 2, 2))
        _trace(canvas, view(specks), min(0.4 * pen * height, 2), strength * rng.uniform(0.15, 0.55))
