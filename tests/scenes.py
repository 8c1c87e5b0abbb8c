"""Synthetic pictures of handwriting under the conditions that people photograph it in."""

import functools
from pathlib import Path

import cv2
import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from lenet_jax.data.sources import load_splits
from lenet_jax.recipes import Recipe
from lenet_jax.synthesis.digits.writing import write_row


@functools.cache
def unseen_digits():
    test = load_splits(Recipe()).test
    return [test.images[test.labels == digit, ..., 0] for digit in range(10)]


def ink_of(text, rng, size=(480, 640), height=90, gap=0.25, tilt=0.0):
    """Lines of digits, separated by "|", in the middle of a canvas."""
    rows = [
        write_row(list(map(int, line)), unseen_digits(), rng, gap)[0]
        for line in text.split("|")
        if line
    ]
    if not rows:
        return np.zeros(size, np.float32)
    width = max(row.shape[1] for row in rows)
    block = np.vstack([np.pad(row, ((0, 0), (0, width - row.shape[1]))) for row in rows])
    scale = min(height / 48, 0.95 * size[1] / width)
    block = cv2.resize(
        block,
        None,
        fx=scale,
        fy=scale,
        interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR,
    )
    centre = np.array(block.shape[::-1]) / 2
    move = cv2.getRotationMatrix2D(centre.tolist(), tilt, 1)
    move[:, 2] += np.array(size[::-1]) / 2 - centre
    return cv2.warpAffine(block, move, size[::-1])


def photo(ink, rng, paper=(235, 232, 222), pen=(30, 40, 110), light=1.0, noise=3.0):
    colours = np.float32(paper) + ink[..., None] * (np.float32(pen) - np.float32(paper))
    grain = rng.standard_normal((*ink.shape, 1), np.float32) * noise
    return Image.fromarray((colours * np.atleast_3d(light) + grain).clip(0, 255).astype(np.uint8))


def _lines(shape, rng, upright=False, spacing=60, pen=2):
    canvas = np.zeros(shape[::-1] if upright else shape, np.uint8)
    slope = rng.uniform(-0.04, 0.04) * canvas.shape[1]
    for y in range(int(rng.integers(spacing)), len(canvas), spacing):
        cv2.line(canvas, (0, y), (canvas.shape[1], int(y + slope)), 255, pen, cv2.LINE_AA)
    return (canvas.T if upright else canvas) / np.float32(255)


def _shadow(shape, rng, softness):
    ys, xs = np.indices(shape, np.float32)
    angle = rng.uniform(0, 2 * np.pi)
    across = (xs - shape[1] * rng.uniform(0.3, 0.7)) * np.cos(angle) + (ys - shape[0] / 2) * np.sin(
        angle
    )
    return 0.72 + 0.28 * np.tanh(across / softness)


def _ruled(text, rng, strength=0.45, squared=False, margin=False, **style):
    ink = ink_of(text, rng)
    rules = _lines(ink.shape, rng, spacing=40 if squared else 75)
    if squared:
        rules = np.maximum(rules, _lines(ink.shape, rng, upright=True, spacing=40))
    if margin:
        rules[:, 30:33] = 1
    return photo(np.maximum(ink, strength * rules), rng, **style)


def _creased(text, rng):
    ink = ink_of(text, rng)
    fold = np.zeros(ink.shape, np.uint8)
    cv2.line(fold, (int(rng.integers(640)), 0), (int(rng.integers(640)), 480), 255, 2, cv2.LINE_AA)
    return photo(
        ink,
        rng,
        light=(1 - cv2.GaussianBlur(fold, (0, 0), 1.5) / 700) * _shadow(ink.shape, rng, 200),
    )


def _on_desk(text, rng):
    sheet = np.zeros((480, 640), np.uint8)
    corners = np.array([[60, 50], [580, 50], [580, 430], [60, 430]]) + rng.integers(-30, 30, (4, 2))
    cv2.fillPoly(sheet, [corners.astype(np.int32)], 255, cv2.LINE_AA)
    return photo(ink_of(text, rng, height=65), rng, light=0.25 + sheet / 340)


def _transparent(text, rng, shade):
    alpha = (ink_of(text, rng) * 255).astype(np.uint8)
    return Image.fromarray(np.dstack([np.where(alpha, shade, 0).astype(np.uint8)] * 3 + [alpha]))


def _cropped(text, rng, longest=None):
    ink = ink_of(text, rng)
    x, y, width, height = cv2.boundingRect((ink > 0.3).view(np.uint8))
    spare = max(height // 2 - width, 0) // 2
    picture = photo(ink[y : y + height, x - spare : x + width + spare] if width else ink, rng)
    if longest:
        picture.thumbnail((longest * max(len(text), 1), longest))
    return picture


def _restroked(text, rng, width):
    ink = ink_of(text, rng, height=200, gap=0.45) > 0.5
    depth = cv2.distanceTransform(ink.view(np.uint8), cv2.DIST_L2, 5)
    ridge = (depth > 0.4 * cv2.dilate(depth, np.ones((9, 9)))) & ink
    pen = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (max(width // max(len(text), 1), 1),) * 2)
    return photo(cv2.dilate(ridge.astype(np.float32), pen), rng, (255,) * 3, (0,) * 3, noise=0)


SCENES = {
    "pen": lambda t, r: photo(ink_of(t, r), r),
    "red pen": lambda t, r: photo(ink_of(t, r), r, (250, 240, 150), (220, 40, 40)),
    "pencil": lambda t, r: photo(ink_of(t, r) * r.uniform(0.5, 1, (480, 640)), r, pen=(160,) * 3),
    "chalk": lambda t, r: photo(
        ink_of(t, r) * r.uniform(0.4, 1, (480, 640)), r, (35, 65, 50), (240,) * 3, noise=6
    ),
    "black on clear": lambda t, r: _transparent(t, r, 0),
    "white on clear": lambda t, r: _transparent(t, r, 255),
    "soft shadow": lambda t, r: photo(ink_of(t, r), r, light=_shadow((480, 640), r, 60)),
    "hard shadow": lambda t, r: photo(ink_of(t, r), r, light=_shadow((480, 640), r, 2)),
    "crease": _creased,
    "desk": _on_desk,
    "ruled": lambda t, r: _ruled(t, r, margin=True),
    "dark rules": lambda t, r: _ruled(t, r, 0.9),
    "squared": lambda t, r: _ruled(t, r, squared=True),
    "pencil on squared": lambda t, r: _ruled(t, r, 0.7, squared=True, pen=(130,) * 3),
    "bold": lambda t, r: _restroked(t, r, 26),
    "tiny in a large frame": lambda t, r: photo(ink_of(t, r, (1500, 2000), 32), r),
    "touching the edge": _cropped,
    "16 pixels": lambda t, r: _cropped(t, r, 16),
    "tilted": lambda t, r: photo(ink_of(t, r, height=60, tilt=r.choice([-14, 14])), r),
    "touching": lambda t, r: photo(ink_of(t, r, gap=-0.02), r),
}


# Signs as strokes, in a box whose height is a digit's. The synthesiser shares nothing with these.
SIGNS = {
    ".": [[(0.1, 0.93), (0.13, 0.96)]],
    ",": [[(0.16, 0.88), (0.13, 1.05), (0.03, 1.22)]],
    "-": [[(0.05, 0.53), (0.55, 0.5)]],
    "+": [[(0.05, 0.52), (0.65, 0.5)], [(0.36, 0.2), (0.34, 0.82)]],
    "/": [[(0.6, -0.12), (0.03, 1.15)]],
    ":": [[(0.13, 0.3), (0.15, 0.33)], [(0.1, 0.78), (0.12, 0.81)]],
    "x": [[(0.05, 0.3), (0.52, 0.8)], [(0.52, 0.28), (0.04, 0.82)]],
    "=": [[(0.05, 0.4), (0.6, 0.38)], [(0.05, 0.66), (0.62, 0.65)]],
    "(": [[(0.33, -0.12), (0.12, 0.2), (0.06, 0.5), (0.12, 0.85), (0.32, 1.12)]],
    ")": [[(0.05, -0.12), (0.26, 0.2), (0.32, 0.5), (0.26, 0.85), (0.05, 1.12)]],
}
FONT = Path(matplotlib.get_data_path()) / "fonts/ttf/DejaVuSans.ttf"
"""Not one that the networks were trained on."""


def written(text, rng, height=48):
    """Ink with a margin: digits from MNIST's test set, and signs drawn between them."""
    pieces = []
    for character in text:
        piece = np.zeros((96, 64), np.uint8)
        if character.isdigit():
            digits = unseen_digits()[int(character)]
            piece[16:80] = cv2.resize(digits[rng.integers(len(digits))], (64, 64))
        for stroke in SIGNS.get(character, []):
            cv2.polylines(piece, [np.int32(np.add(stroke, (0.2, 0.55)) * 46)], False, 255, 5, 16)
        inked = piece.max(0) > 60
        pieces.append(np.pad(piece[:, inked] if inked.any() else piece[:, :44], ((0, 0), (5, 5))))
    ink = np.pad(np.hstack(pieces), ((10, 10), (40, 40))) / np.float32(255)
    return cv2.resize(ink, None, fx=height / 46, fy=height / 46, interpolation=cv2.INTER_AREA)


def printed(text, height=40, margin=30):
    """The same in print."""
    font = ImageFont.truetype(FONT, 1.37 * height)
    pen = ImageDraw.Draw(Image.new("L", (1, 1)))
    _, _, width, tall = pen.textbbox((margin, margin), text, font, spacing=0.6 * height)
    canvas = Image.new("L", (int(width) + margin, int(tall) + margin))
    ImageDraw.Draw(canvas).text((margin, margin), text, 255, font, spacing=0.6 * height)
    return np.asarray(canvas) / np.float32(255)


def table_of(rows, cell=(70, 190), ruled=True, write=None, missing=()):
    """Ink of a table amid a margin of 60 pixels. The walls left of the `missing` cells lack."""
    tall, wide = cell
    ink = np.zeros((len(rows) * tall + 120, len(rows[0]) * wide + 120), np.float32)
    for (row, column), text in np.ndenumerate(np.array(rows)):
        top, left = 60 + row * tall, 60 + column * wide
        if ruled:
            ink[[top, top + 1, top + tall, top + tall + 1], left : left + wide + 2] = 1
            walls = [0] * ((row, column) not in missing) + [wide] * (column == len(rows[0]) - 1)
            for x in walls:
                ink[top : top + tall, left + x : left + x + 2] = 1
        if text:
            own = write(text) if write else printed(text, 28, 2)
            x, y, width, height = cv2.boundingRect((own > 0.2).view(np.uint8))
            place = ink[top + (tall - height) // 2 :, left + max((wide - width) // 2, 8) :]
            np.maximum(
                place[:height, :width],
                own[y : y + height, x : x + width],
                out=place[:height, :width],
            )
    return ink
