"""Knowing an image by its pixels, whatever its name, place or order."""

import hashlib
from typing import NamedTuple

import numpy as np
from jaxtyping import UInt8, UInt64

type Fingerprints = UInt64[np.ndarray, " count"]

NONE: Fingerprints = np.empty(0, np.uint64)


class Seen(NamedTuple):
    """The examples that a run has met, as sorted fingerprints."""

    training: Fingerprints = NONE
    """Those that it trained on, and those that the runs which it started from did."""
    validation: Fingerprints = NONE
    inherited: Fingerprints = NONE
    """The latter alone, by which a resumed run makes the same split again."""
    unused: Fingerprints = NONE
    """Those that `train_examples` left out. They are no part of the run's own test set either."""


def fingerprints_of(images: UInt8[np.ndarray, "count *shape"]) -> Fingerprints:
    """64 bits for each image. Runs store these, so the function must never change.

    It is a multilinear hash (Carter and Wegman, 1979): the sum of the image's 32-bit words, each
    times a fixed random number. That is several times quicker than a digest for each image.
    """
    rows = images.reshape(len(images), -1)
    words = -(-rows.shape[1] // 4)
    factors = np.frombuffer(hashlib.shake_128(b"lenet-jax").digest(8 * words + 8), "<u8")
    sums, step = np.empty(len(rows), np.uint64), 1 + (1 << 16) // words
    for first in range(0, len(rows), step):
        piece = rows[first : first + step]
        padded = np.zeros((len(piece), 4 * words), np.uint8)
        padded[:, : rows.shape[1]] = piece
        sums[first : first + step] = np.einsum("nw,w->n", padded.view("<u4"), factors[1:])
    return sums + factors[0]
