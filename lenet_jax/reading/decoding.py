"""From the line network's answer for each frame to characters, and how likely each of them is."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from lenet_jax.synthesis.alphabet import ALPHABET, BLANK, SPACE

type Frames = Float[np.ndarray, "views frames classes"]
"""Probabilities from slightly different cuts of one stretch."""

_SPACE, _POINT, _COMMA = map(ALPHABET.index, (SPACE, ".", ","))
_SPACE_FROM = 0.35
"""Below a half, since joining two numbers is worse than parting one."""
_EXCLUDED_WEIGHT = 0.1
"""How much the network's belief in a character still counts once the user has ruled it out."""


class Found(NamedTuple):
    """One character of a stretch."""

    label: str
    confidence: float
    probabilities: dict[str, float]
    frame: int
    spaced: bool
    """Whether a space comes before it."""

    @property
    def being_digit(self) -> float:
        """How likely it is to be one, whichever that is."""
        return sum(p for label, p in self.probabilities.items() if label.isdigit())


def decode_frames(frames: Frames, chars: str, sharpness: float = 1.0) -> tuple[list[Found], float]:
    """The likeliest text that consists of `chars`, and how likely it is that no more is there.

    Doubt about a space, or between a point and a comma, is not counted. Probabilities are raised
    to the power `sharpness` and normalised again.
    """
    merged = frames.copy()
    for source, target in ((_SPACE, BLANK), (_COMMA, _POINT)):
        merged[..., target] += merged[..., source]
        merged[..., source] = 0
    allowed = np.array([*(character in chars for character in ALPHABET), True])
    allowed[_POINT] |= allowed[_COMMA]
    proposals = {tuple(view[peaks]): peaks for view in merged.argmax(2) for peaks in [_peaks(view)]}
    scored = [(peaks, _around_each(merged, peaks)) for peaks in proposals.values()]
    peaks, odds = max(scored, key=lambda each: np.log(each[1].max(1) + 1e-30).sum())
    # What is missing from 1 is the chance of several characters where one was read.
    odds = _sharpened(odds, sharpness)
    ruled_out = odds[:, ~allowed].sum(1, keepdims=True) * (1 - _EXCLUDED_WEIGHT)
    odds = odds * allowed / (1 - ruled_out)

    found, nothing_missed = [], 1.0
    for frame, own in zip(peaks.tolist() or [0], odds, strict=True):
        best = int(own.argmax())
        if best == BLANK:
            nothing_missed *= float(own[BLANK])
            continue
        since = frames[:, found[-1].frame : frame, _SPACE] if found else np.zeros((1, 1))
        spaced = bool(1 - (1 - since).prod(1).mean() > _SPACE_FROM)
        point, comma = frames[:, max(frame - 2, 0) : frame + 3, [_POINT, _COMMA]].sum((0, 1))
        dot = "," if "." not in chars or ("," in chars and comma > point) else "."
        if best == _POINT and not {*".,"} <= {*chars}:  # the user has ruled the other one out
            kept, other = (comma, point) if dot == "," else (point, comma)
            own[best] *= kept / (kept + _EXCLUDED_WEIGHT * other)
        names = ALPHABET.replace(",", SPACE).replace(".", dot)
        probabilities = {n: p for n, p in zip(names, own.tolist(), strict=False) if n != SPACE}
        found.append(Found(names[best], float(own[best]), probabilities, frame, spaced))
    return found, nothing_missed


def _sharpened(odds: np.ndarray, power: float) -> np.ndarray:
    rest = (1 - odds.sum(1, keepdims=True)).clip(0)
    return odds**power / ((odds**power).sum(1, keepdims=True) + rest**power)


def _peaks(classes: np.ndarray) -> np.ndarray:
    """The middle of each run of frames that have the same likeliest class, other than the blank."""
    starts = np.flatnonzero(np.diff(classes, prepend=-1, append=-1))
    return ((starts[:-1] + starts[1:] - 1) // 2)[classes[starts[:-1]] != BLANK]


def _around_each(frames: Frames, peaks: np.ndarray) -> Float[np.ndarray, "peaks classes"]:
    """For the frames nearest each peak, how likely it is that they spell each single character,
    or nothing. This is CTC's forward pass: blanks, then the character, then blanks again."""
    cuts = np.concatenate([[0], (peaks[:-1] + peaks[1:]) // 2 + 1, [frames.shape[1]]])
    places = cuts[:-1, None] + np.arange(np.diff(cuts).max())
    certain_blank = np.broadcast_to(np.eye(BLANK + 1)[BLANK], frames[:, :1].shape)
    pieces = np.concatenate([frames, certain_blank], 1)[
        :, np.where(places < cuts[1:, None], places, -1)
    ]
    before, during, after = 1.0, 0.0, 0.0
    for frame in np.moveaxis(pieces, 2, 0):
        blank, characters = frame[..., BLANK:], frame[..., :BLANK]
        before, during, after = (
            before * blank,
            (before + during) * characters,
            (during + after) * blank,
        )
    return np.concatenate([during + after, before], -1).mean(0)
