"""Setting texts in one imagined hand or in a font, as points that have yet to be inked."""

import random
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from lenet_jax.synthesis.alphabet import DIVIDED, RAISED_POINT, STAR, TIMES, read_as
from lenet_jax.synthesis.hands import Hands

# The least and the most of a sign's width, of its height, and of how far below the middle of the
# line it is centred. A digit is 1 high.
_SIGN_SIZES = {
    ".": (0.01, 0.17, 0.01, 0.17, 0.26, 0.6),
    RAISED_POINT: (0.02, 0.13, 0.02, 0.13, -0.2, 0.28),
    ",": (0.08, 0.4, 0.2, 0.75, 0.4, 0.75),
    ":": (0.25, 0.6, 0.35, 0.75, -0.1, 0.2),
    "-": (0.22, 1.2, 0.3, 0.6, -0.28, 0.3),
    "+": (0.38, 1.0, 0.4, 1.05, -0.12, 0.15),
    "=": (0.28, 1.05, 0.22, 0.7, -0.4, 0.25),
    "/": (0.38, 0.95, 1.05, 2.2, -0.08, 0.2),
    "(": (0.3, 0.65, 1.05, 1.6, -0.08, 0.1),
    ")": (0.3, 0.65, 1.05, 1.6, -0.08, 0.1),
    TIMES: (0.35, 0.9, 0.35, 1.0, -0.1, 0.25),
    STAR: (0.33, 0.75, 0.33, 0.8, -0.2, 0.15),
    DIVIDED: (0.5, 0.9, 0.55, 0.95, -0.1, 0.1),
}
_MARK_SIZE = (0.7, 1.2, 0.7, 1.15, -0.1, 0.1)
_STAND_INS = {TIMES: "x", DIVIDED: "/", RAISED_POINT: "."}
"""For a font that lacks a sign, another that reads the same."""
_SMALL = ".,:" + RAISED_POINT
_OPERATORS = "+-=" + TIMES + STAR + DIVIDED
_LEAVES = {"0": -0.8, "1": 1.0, "2": 0.8, "5": -1.0, "6": 0.3, "8": -1.0}
"""How far below its right side the pen leaves a digit; above it, if negative."""
_APART = 1.15
"""Characters further apart than this have a space between them, whatever the writer's habit."""
_GAP_ODDS = (0.08, 0.1, 0.15, 0.2, 0.18, 0.12, 0.08, 0.05, 0.04)


class Writing(NamedTuple):
    """Texts that each start at x = 0 and are centred on y = 0, with digits about 1 high."""

    points: Float[np.ndarray, "points 3"]
    owners: Int[np.ndarray, " points"]
    """Each point's character."""
    characters: np.ndarray
    """As they are to be read, without the spaces."""
    texts: Int[np.ndarray, " characters"]
    boxes: Float[np.ndarray, "characters 4"]
    spaced: Bool[np.ndarray, " characters"]
    """Whether a space comes before each."""
    pen: float
    """The width of a stroke; 0 in print."""


def set_texts(
    texts: Sequence[str], hands: Hands, printed: bool, rng: np.random.Generator
) -> Writing:
    """The texts as one writer would write them, or as one font would print them."""
    whole = " ".join(texts)
    written = np.array(list(whole))
    kept = written != " "
    spaced, written = np.append(True, ~kept[:-1])[kept], written[kept]
    of_text = np.repeat(np.arange(len(texts)), [len(text) + 1 for text in texts])[:-1][kept]
    glyphs, sizes = _chosen(written.tolist(), hands, printed, rng)

    counts = hands.starts[glyphs + 1] - hands.starts[glyphs]
    firsts, owners = np.cumsum(counts) - counts, np.repeat(np.arange(len(glyphs)), counts)
    x, y, ink = hands.points[(hands.starts[glyphs] - firsts)[owners] + np.arange(len(owners))].T
    if not printed:
        x, y, ink = _unsteady(x, y, ink, written, spaced, owners, sizes, rng)
    pen = 0 if printed else float(np.clip(np.exp(rng.normal(-2.7, 0.5)), 0.02, 0.2))
    x = x * np.float32(max(np.exp(rng.normal(-0.02, 0.1 if printed else 0.22)), 0.45 + 4 * pen))
    if not printed:  # a dot must hold enough ink to show
        ink *= np.maximum(rng.uniform(0.1, 0.4, len(glyphs)) / np.add.reduceat(ink, firsts), 1)[
            owners
        ]

    lefts, rights = np.minimum.reduceat(x, firsts), np.maximum.reduceat(x, firsts)
    gaps, spaced = _gaps(written, spaced, printed, rng)
    ends = np.cumsum(gaps + pen + rights - lefts)
    starts = ends - (rights - lefts)
    starts -= starts[np.searchsorted(of_text, of_text)]
    x = x + (starts - lefts).astype(np.float32)[owners]
    slant = 0.2 * (rng.random() < 0.1) if printed else np.clip(rng.normal(0.1, 0.23), -0.35, 0.75)
    x -= np.float32(slant) * y
    if not printed:  # the line wanders
        y = y + np.float32(rng.uniform(0, 0.12)) * np.sin(
            x * np.float32(rng.uniform(0.3, 1.2)) + of_text[owners]
        )
    edges = [edge.reduceat(axis, firsts) for edge in (np.minimum, np.maximum) for axis in (x, y)]
    boxes, points = np.column_stack(edges), np.column_stack([x, y, ink]).astype(np.float32)
    if not printed and rng.random() < 0.25:
        points, owners = _with_joins(points, owners, written, spaced, boxes, rng)
    elif not printed and rng.random() < 0.2:
        points, owners = _with_trails(points, owners, written, spaced, rng)
    characters = np.array(list(read_as(whole)))[kept]
    return Writing(
        points, owners, characters, of_text, boxes + pen / 2 * np.array([-1, -1, 1, 1]), spaced, pen
    )


def _chosen(
    written: list[str], hands: Hands, printed: bool, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Each character's glyph, and the limits of its size."""
    pick = random.Random(int(rng.integers(2**32)))
    font, own_size = pick.choice(hands.printed), (1, 1, 1, 1, 0, 0)
    writer, other = map(pick.choice, pick.choices(hands.digits, hands.shares, k=2))
    letters = writer if "a" in writer else pick.choice(hands.letters or hands.printed)
    glyphs, sizes = [], []
    for character in written:
        shape = "." if character == RAISED_POINT else character
        if printed:
            hand, shape = font, character if character in font else _STAND_INS.get(character, "#")
        elif character.isdigit():
            hand = writer if character in writer and pick.random() < 0.85 else other
            hand = hand if character in hand else hands.digits[0][0]
        else:
            is_sign = shape in hands.signs and (shape not in letters or pick.random() < 0.5)
            hand = hands.signs if is_sign else letters
            shape = shape if shape in hand else "#" if "#" in hand else "e"
        glyphs.append(pick.choice(hand[shape]))
        sizes.append(_SIGN_SIZES.get(character, _MARK_SIZE) if hand is hands.signs else own_size)
    return np.array(glyphs), np.array(sizes)


def _unsteady(
    x: np.ndarray,
    y: np.ndarray,
    ink: np.ndarray,
    written: np.ndarray,
    spaced: np.ndarray,
    owners: np.ndarray,
    sizes: np.ndarray,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The points, with each character bent, sized and placed a little differently."""
    count, unevenness = len(written), rng.uniform(0.03, 0.15)
    shares = 0.5 * rng.random(3) + 0.5 * rng.random((count, 3))  # half habit and half chance
    shares = np.clip(0.5 + 1.4 * (shares - 0.5), 0, 1)
    wide, tall, down = (sizes[:, ::2] + shares * (sizes[:, 1::2] - sizes[:, ::2])).T
    size = np.exp(rng.normal(0, unevenness, count)).clip(0.65, 1.4)
    down = down + rng.normal(0, 0.5 * unevenness, count)
    if rng.random() < 0.4:  # small, round zeros, on the line or above it
        small = np.where(written == "0", rng.uniform(0.5, 0.9), 1)
        wide, tall = wide * small ** rng.uniform(-0.2, 0.9), tall * small
        down = down + (1 - small) * rng.uniform(-0.4, 0.5)
    tails, necks = (0.2, "9997745", 0.6, 1), (0.1, "66158", 0.5, -1)
    for odds, digits, most, downwards in (tails, necks):
        if rng.random() < odds:  # some of those digits reach further
            chosen = np.isin(written, list(digits[: rng.integers(1, len(digits) + 1)]))
            longer = chosen * rng.uniform(0, most, count)
            tall, down = tall * (1 + longer), down + downwards * longer / 2
    is_digit = np.char.isdigit(written)
    if rng.random() < 0.15:  # a number begins large
        size *= 1 + (spaced & is_digit) * rng.uniform(0.1, 0.45, count)
    wide = wide * size * np.exp(rng.normal(0, 0.12, count))
    turn, lean = rng.normal(0, rng.uniform(0.04, 0.1), (2, count))
    if rng.random() < 0.15:  # a bare stroke leans further than a round shape
        lean -= (written == "1") * rng.uniform(0.05, 0.3)
    turn -= np.isin(written, list("-=")) * rng.uniform(0, 0.3) * (rng.random() < 0.3)  # uphill
    bend = rng.normal(0, rng.uniform(0.01, 0.07), (2, count)) * (sizes[:, 0] == 1)
    taper, waist = rng.normal(0, [[0.25], [0.2]], (2, count)).clip(-0.6, 0.6) * is_digit
    each = [wide, tall * size, down, turn, lean, taper, waist, *bend]
    each = np.array([*each, *rng.uniform(0, 6.3, (3, count))], np.float32)[:, owners]
    wide, tall, down, turn, lean, taper, waist, across, up, *phases = each
    x, y = x * (1 + taper * y), y + waist * np.maximum(0.25 - y * y, 0)
    x, y = x + across * np.sin(5 * y + phases[0]), y + up * np.sin(4 * (x + y) + phases[1])
    pressure = 1 + np.float32(rng.uniform(0, 0.45)) * np.sin(4 * y + 3 * x + phases[2])
    x, y = x * wide, y * tall
    return x + (lean - turn) * y, y + turn * x + down, ink * pressure * np.maximum(wide, tall)


def _gaps(
    written: np.ndarray, spaced: np.ndarray, printed: bool, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The room before each character, and whether it counts as a space."""
    count = len(written)
    usual = rng.choice([-0.1, -0.05, 0.02, 0.08, 0.15, 0.25, 0.4, 0.6, 1.5], p=_GAP_ODDS)
    gaps = usual + rng.normal(0, 0.04 + 0.2 * abs(usual), count)
    around_small, around_operators = rng.choice([-0.04, 0.05, 0.05]), rng.uniform(0, 0.4)
    for kinds, least, extra in ((_SMALL, around_small, 0.12), (_OPERATORS, -0.1, around_operators)):
        near = np.isin(written, list(kinds))
        near |= np.roll(near, 1)
        gaps = np.where(near, np.maximum(gaps, least) + rng.uniform(0, extra, count), gaps)
    if rng.random() < 0.25:  # a pause after a point or a comma
        gaps += np.roll(np.isin(written, list(".,")), 1) * rng.uniform(0.1, 0.9, count)
    gaps[np.char.isalpha(written) & np.roll(np.char.isalpha(written), 1)] = min(usual, 0.2) - 0.02
    if printed:
        usual = rng.uniform(0.06, 0.25)
        gaps = usual + 0.12 * ((written == "1") | np.roll(written == "1", 1)) * rng.random()
    space = max(1.6 * usual, usual, 0.1) + 0.45 + rng.exponential(0.45, count)
    gaps = np.where(spaced, space, gaps)
    return gaps, spaced | (gaps > _APART) | (usual > _APART)


def _with_joins(
    points: np.ndarray,
    owners: np.ndarray,
    written: np.ndarray,
    spaced: np.ndarray,
    boxes: np.ndarray,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """With the strokes that a quick pen leaves from the top of a 0, a 5 or an 8 to the next 0."""
    follows = np.isin(np.roll(written, 1), list("0058")) & (written == "0") & ~spaced
    (joined,) = np.nonzero(follows & (rng.random(len(written)) < 0.8))
    tops = np.column_stack([boxes[:, [0, 2]] @ (0.4, 0.6), boxes[:, 1] + 0.03])
    return _linked(points, owners, joined, tops[joined - 1], tops[joined], rng)


def _with_trails(
    points: np.ndarray,
    owners: np.ndarray,
    written: np.ndarray,
    spaced: np.ndarray,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """With the strokes of a pen that is not lifted between one digit and the next."""
    is_digit = np.char.isdigit(written)
    (joined,) = np.nonzero(
        is_digit & np.roll(is_digit, 1) & ~spaced & (rng.random(len(spaced)) < 0.4)
    )
    starts, ends = np.zeros((2, len(joined), 2))
    for start, end, owner in zip(starts, ends, joined, strict=True):
        before, after = points[owners == owner - 1, :2], points[owners == owner, :2]
        start[:] = before[np.argmax(before @ (1, _LEAVES.get(written[owner - 1], 0)))]
        end[:] = after[np.argmin(np.linalg.norm(after - start - (0, rng.uniform(-0.6, 0)), axis=1))]
    return _linked(points, owners, joined, starts, ends, rng)


def _linked(
    points: np.ndarray,
    owners: np.ndarray,
    joined: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """With a sagging stroke from each start to its end, as part of the `joined` character."""
    start, end = starts[:, None], ends[:, None]
    along = np.linspace(0, 1, 40)[:, None]
    lengths = np.linalg.norm(end - start, axis=2, keepdims=True)
    sag = along * (1 - along) * lengths.clip(0, 1) * (0, rng.uniform(-0.1, 0.7))
    line = start + along * (end - start) + sag
    ink = np.broadcast_to(lengths / rng.uniform(40, 80), (*line.shape[:2], 1))
    joins = np.concatenate([line, ink], 2).reshape(-1, 3).astype(np.float32)
    return np.concatenate([points, joins]), np.concatenate([owners, np.repeat(joined, 40)])
