"""The shapes that synthetic writing is made of, from handwriting, fonts and drawn strokes.

A glyph is a cloud of points. Handwriting is thinned to its skeleton, so that any pen can ink it.
"""

import string
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Float, Int
from PIL import Image, ImageDraw, ImageFont

from lenet_jax.synthesis import forms
from lenet_jax.synthesis.alphabet import DIVIDED, RAISED_POINT, STAR, TIMES
from lenet_jax.synthesis.strokes import in_haste, strokes

type Glyph = Float[np.ndarray, "points 3"]
"""x, y and the amount of ink at each point. A digit is 1 high, and centred on (0, 0)."""
type Hand = dict[str, range]
"""For each character that one writer or font has, its glyphs' numbers."""

_TALL = 44
"""A digit's height in pixels while it is turned into points."""
_LETTERS = string.ascii_letters + "%$&#@£€éü"
_PRINTED = _LETTERS + string.digits + ".,-+/:=()?<>" + TIMES + STAR + DIVIDED + RAISED_POINT
_SYMBOLS = {"plus": "+", "x": TIMES, "w": "w", "y": "y"}
_STEP_LENGTHS = np.array([[0.71, 0.5, 0.71], [0.5, 0, 0.5], [0.71, 0.5, 0.71]], np.float32)


class Hands(NamedTuple):
    """All the glyphs, end to end in one array, and who wrote which."""

    points: Float[np.ndarray, "points 3"]
    starts: Int[np.ndarray, " glyphs_and_one"]
    digits: list[list[Hand]]
    """For each source, its writers."""
    shares: list[float]
    """How much each source is used."""
    signs: Hand
    letters: list[Hand]
    printed: list[Hand]


def gather_hands(
    digits: Iterable[Mapping[str, Iterable[np.ndarray]]] = (), folder: Path | None = None
) -> Hands:
    """Drawn strokes and Pillow's own font, with any collections of light `digits` on black, and
    with what there is in `folder` of the sources that docs/reading.md lists."""
    rng, glyphs = np.random.default_rng(0), []

    def add(shapes: Mapping[str, Iterable[Glyph | None]]) -> Hand:
        hand = {}
        for character, found in shapes.items():
            first = len(glyphs)
            glyphs.extend(glyph for glyph in found if glyph is not None)
            hand |= {character: range(first, len(glyphs))} if len(glyphs) > first else {}
        return hand

    def written(inks: Mapping[str, Iterable[np.ndarray]]) -> Hand:
        return add({name: _leaning_alike([*map(_traced, each)]) for name, each in inks.items()})

    def files(pattern: str) -> list[Path]:
        return sorted(folder.glob(pattern)) if folder else []

    def inks(pattern: str) -> list[np.ndarray]:
        return [255 - np.asarray(Image.open(path).convert("L")) for path in files(pattern)]

    every_form = zip(forms.DIGIT_FORMS, forms.RARER_DIGIT_FORMS, strict=True)
    drawn = zip(string.digits, map(",".join, every_form), strict=True)
    count = 5000 if folder else 100
    by_rule = add(
        {d: [_drawn(in_haste(own, rng), rng, 0.62) for _ in range(count)] for d, own in drawn}
    )
    given = [written(collection) for collection in digits]
    swiss = [
        written({d: inks(f"numbers/{writer.name}/{d}/*.png") for d in string.digits})
        for writer in files("numbers/*/")
    ]
    bhmsds = [
        written({d: inks(f"symbols/{d}-*") for d in string.digits}) for _ in files("symbols/")
    ]
    signs: dict[str, list[Glyph | None]] = {
        s: [_drawn(f, rng, 1) for _ in range(count // 7)] for s, f in forms.SIGN_FORMS.items()
    }
    for name, sign in _SYMBOLS.items():
        signs.setdefault(sign, []).extend(map(_traced, inks(f"symbols/{name}-*")[:500]))
    fonts = [*files("fonts/print/*"), None]
    printed = [add(_font_glyphs(font, _PRINTED, False)) for font in fonts]
    fonts = files("fonts/hand/*")
    letters = [add(_font_glyphs(font, _LETTERS + string.digits, True)) for font in fonts]
    # Sources with more writers, or more forms, are used more.
    shares = [([by_rule], 33), (given, 30), (swiss, 20), (bhmsds, 7), (letters, 10)]
    sources, shares = zip(*(pair for pair in shares if pair[0]), strict=True)
    hands = list(sources), list(shares), add(signs), letters, printed
    return Hands(np.concatenate(glyphs), np.cumsum([0, *map(len, glyphs)]), *hands)


def _drawn(choices: str, rng: np.random.Generator, width: float) -> Glyph:
    pieces = []
    for curve in strokes(choices, rng, 1.0 if width < 1 else 0.7):
        curve = curve * (width * np.exp(rng.normal(0, 0.02)) / 9, 1 / 9)
        along = np.append(0, np.linalg.norm(np.diff(curve, axis=0), axis=1).cumsum())
        places = np.linspace(0, along[-1], int(along[-1] * _TALL) + 2)
        pieces.append(np.column_stack([np.interp(places, along, axis) for axis in curve.T]))
    points = np.concatenate(pieces)
    points -= (points.min(0) + points.max(0)) / 2
    points /= np.ptp(points[:, 1]) if width < 1 else np.ptp(points, axis=0).max()
    return np.column_stack([points, np.full(len(points), 1 / _TALL)]).astype(np.float32)


def _traced(ink: np.ndarray) -> Glyph | None:
    """The skeleton of one character, unless its loops have filled up with ink."""
    ink = cv2.GaussianBlur(ink, (0, 0), 1.0) if len(ink) > _TALL else ink
    left, top, width, height = cv2.boundingRect((ink > 0.35 * ink.max()).view(np.uint8))
    if height < 0.25 * len(ink) or width > 1.7 * height:
        return None
    own = np.pad(ink, 2)[top : top + height + 4, left : left + width + 4]
    own = cv2.resize(own, None, fx=_TALL / height, fy=_TALL / height, interpolation=cv2.INTER_CUBIC)
    inked = own > (0.35 if len(ink) > _TALL else 0.5) * own.max()
    glyph = _skeleton(inked)
    depth = cv2.distanceTransform(inked.view(np.uint8), cv2.DIST_L2, 3)
    depths = depth[glyph[:, 1].astype(int), glyph[:, 0].astype(int)]
    tall = np.ptp(glyph[:, 1]) if len(glyph) else 0
    if tall < _TALL / 2 or depths.max() > max(1.9 * np.median(depths), 4):
        return None
    glyph[:, :2] -= (glyph[:, :2].min(0) + glyph[:, :2].max(0)) / 2
    return glyph / tall


def _skeleton(inked: np.ndarray) -> Glyph:
    from skimage.morphology import skeletonize  # only `train-reader` needs it

    thin = skeletonize(inked).astype(np.float32)
    ys, xs = np.nonzero(thin)
    lengths = cv2.filter2D(thin, -1, _STEP_LENGTHS)[ys, xs].clip(1, 1.5)
    return np.column_stack([xs, ys, lengths]).astype(np.float32)


def _leaning_alike(glyphs: list[Glyph | None]) -> list[Glyph]:
    """One character's glyphs with less difference in slant, since a line shares one."""
    found = [glyph for glyph in glyphs if glyph is not None]
    slants = np.array([np.cov(g[:, :2].T)[0, 1] / g[:, 1].var() for g in found] or [0])
    for glyph, slant in zip(found, slants, strict=False):
        glyph[:, 0] -= (0.6 * slant - 0.3 * np.median(slants)) * glyph[:, 1]
    return found


def _font_glyphs(path: Path | None, characters: str, thinned: bool) -> dict[str, list[Glyph]]:
    """A font's glyphs at their own sizes and heights, relative to its digits."""

    def sized(size: float) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
        return ImageFont.truetype(path, size) if path else ImageFont.load_default(size)

    def rendered(character: str) -> np.ndarray:
        canvas = Image.new("L", (4 * _TALL, 4 * _TALL))
        ImageDraw.Draw(canvas).text((_TALL, 2.5 * _TALL), character, 255, font, "ls")
        return np.asarray(canvas)

    _, top, _, bottom = sized(100).getbbox("8", anchor="ls")
    font = sized(100 * _TALL / (bottom - top))
    middle = _TALL * (2.5 + (top + bottom) / 2 / (bottom - top))
    missing, glyphs = rendered("\uffff"), {}
    for character in characters:
        ink = rendered(character)
        ys, xs = np.nonzero(ink > 20)
        filled = np.column_stack([xs, ys, ink[ys, xs] / 255 / _TALL]).astype(np.float32)
        glyph = _skeleton(ink > 90) if thinned else filled
        if len(glyph) and not np.array_equal(ink, missing):
            glyph[:, :2] -= np.array([(glyph[:, 0].min() + glyph[:, 0].max()) / 2, middle])
            glyphs[character] = [glyph / _TALL]
    return glyphs
