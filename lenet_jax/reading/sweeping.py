"""Applying a network to an image of any size, in tiles of one size, so that it compiles once."""

from typing import NamedTuple

import jax
import numpy as np

from lenet_jax.evaluation import Classifier

_logits = jax.jit(Classifier.logits)


class Tiling(NamedTuple):
    """Pixels down and across."""

    tile: tuple[int, int]
    halo: tuple[int, int]
    """Answers this near a tile's edge are not used, since they would depend on what is beyond."""
    stride: tuple[int, int]
    """For each answer."""
    blank: int
    """The value of empty paper."""


def sweep(network: Classifier, tiling: Tiling, image: np.ndarray, if_blank: float) -> np.ndarray:
    """The network's (rows, columns, outputs). Tiles with nothing in them are `if_blank`."""
    tile, halo, stride = np.array(tiling[:3])
    step = tile - 2 * halo
    counts = -(-np.array(image.shape) // step)
    margins = np.column_stack([halo, halo + counts * step - image.shape])
    padded = np.pad(image, margins, constant_values=tiling.blank)
    tiles = np.lib.stride_tricks.sliding_window_view(padded, tiling.tile)[:: step[0], :: step[1]]
    inner = tiles[:, :, halo[0] : halo[0] + step[0], halo[1] : halo[1] + step[1]]
    places = np.argwhere(inner.max((2, 3)) > inner.min((2, 3))).tolist() or [[0, 0]]
    calls = [_logits(network, tiles[row, col, None, ..., None]) for row, col in places]
    answers = [np.asarray(answer).reshape(*tile // stride, -1) for answer in calls]
    (top, left), (rows, cols) = halo // stride, step // stride
    result = np.full((counts[0], rows, counts[1], cols, answers[0].shape[-1]), if_blank, np.float32)
    for (row, col), answer in zip(places, answers, strict=False):
        result[row, :, col] = answer[top : top + rows, left : left + cols]
    rows, cols = -(-np.array(image.shape) // stride)
    return result.reshape(len(result) * result.shape[1], -1, result.shape[-1])[:rows, :cols]
