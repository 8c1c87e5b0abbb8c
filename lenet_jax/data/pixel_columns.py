"""A table of pixel values: which columns hold them, and the numbers in those."""

import math
import operator
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lenet_jax.data import columns
from lenet_jax.data.parts import Options, check_size
from lenet_jax.data.rows import Row
from lenet_jax.errors import InputError, argument

_BYTES = {str(value): value for value in range(256)}


class Layout(NamedTuple):
    """Which columns hold what."""

    pixels: list[int]
    label: int | None
    split: int | None
    is_guess: bool = False
    """No name marks the labels, so they are taken to come first. They might come last."""


def is_number(cell: str) -> bool:
    """Whether a cell holds one number, with a point or a comma."""
    return bool(re.fullmatch(r"\s*[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?\s*", cell, re.IGNORECASE))


def is_header(cells: list[str]) -> bool:
    """Mostly words, or columns numbered one by one, as pandas names them."""
    numbers = [float(cell.replace(",", ".")) for cell in cells if is_number(cell)]
    return len(numbers) < len(cells) / 2 or bool(np.all(np.diff(numbers) == 1))


def pixel_layout(header: list[str], row: list[str], options: Options, where: str) -> Layout:
    """From the header, which is blank if there is none, and the first row."""
    split = columns.split_column(header, row, options)
    if any(header):
        kept = [i for i, name in enumerate(header) if i != split and not columns.is_index(name)]
    else:
        kept = list(range(next(i for i, cell in enumerate(row) if cell.strip()), len(row)))
    # Where the pixels' names are numbered, they go by those numbers, and the others are no pixels.
    numbers = {i: [int(n) for n in re.findall(r"\d{1,9}", header[i])] for i in kept}
    named = [i for i in kept if header[i].strip() and not numbers[i]]
    pixels = sorted((i for i in kept if i not in named), key=numbers.__getitem__)
    if not pixels:
        named = [i for i in kept if columns.is_label_name(header[i])]
        pixels = [i for i in kept if i not in named]
    label, is_guess = None, False
    if options.label_column or (named and options.labelled):
        label = columns.label_column(header, named, options, where.rpartition(",")[0])
    elif not named and _is_square(len(pixels) - 1):
        label, is_guess = min(pixels), True
    pixels = [i for i in pixels if i != label]
    if not _is_square(len(pixels)):
        raise InputError(
            f"{where}: {len(header)} cells are not a label and a square of pixels, such as 784"
        )
    if label is None and options.labelled:
        raise InputError(f"{where}: there are only pixels; `predict` takes a table without labels")
    return Layout(pixels, label, split if options.labelled else None, is_guess)


class PixelRows:
    """Collects a table's rows as numbers."""

    def __init__(self, path: Path, layout: Layout, width: int) -> None:
        self.notes: list[Row] = []
        """Each row's line number, label and split."""
        self._path, self._layout, self._width = path, layout, width
        self._pixels_of = operator.itemgetter(*layout.pixels)
        self._needed = 1 + max(*layout.pixels, layout.label or 0, layout.split or 0)
        self._images: list[np.ndarray] = []
        self._has_fractions, self._first_beyond_bytes = False, 0

    def add(self, line: int, cells: list[str]) -> None:
        """Take one row."""
        pixels, label, split, _ = self._layout
        if not self._needed <= len(cells) <= self._width:
            raise InputError(
                f"{self._path}, line {line}: expected {'' if label is None else 'a label and '}"
                f"{len(pixels)} pixels, found {sum(bool(cell.strip()) for cell in cells)} cells"
            )
        self._images.append(self._numbers(line, self._pixels_of(cells)))
        self.notes.append((line, ["" if i is None else cells[i] for i in (label, split)]))
        check_size(len(self._images), len(self._images) * len(pixels), self._path)

    def finished(self, options: Options) -> tuple[np.ndarray, int | None]:
        """The pixels, a row for each image, and the labels' column."""
        if self._first_beyond_bytes and not self._has_fractions:
            raise InputError(
                f"{self._path}, line {self._first_beyond_bytes}: "
                "whole-number pixels must lie in 0..255"
            )
        values = np.stack(self._images)
        firsts = [cells[0] for _, cells in self.notes]
        if self._layout.is_guess and not options.format_1 and _labels_may_be_last(firsts, values):
            raise InputError(
                f"{self._path}: the labels may be in the last column: say so with "
                f"{argument('label_column', 'last')}, or else {argument('label_column', 'first')}"
            )
        return values, self._layout.label

    def _numbers(self, line: int, cells: Sequence[str]) -> np.ndarray:
        try:
            return np.frombuffer(bytes(map(_BYTES.__getitem__, cells)), np.uint8)
        except KeyError:
            pass
        try:
            values = np.array([cell.replace(",", ".") for cell in cells], np.float64)
        except ValueError:
            values = np.array([np.nan])
        if not np.abs(values).max() < 1e30:
            culprit = next((cell for cell in cells if not is_number(cell)), "a value")
            raise InputError(f"{self._path}, line {line}: {culprit!r} is no number")
        if re.search(r"[.,eE]", "".join(cells)):
            self._has_fractions = True
        elif 0 <= values.min() <= values.max() <= 255:
            return values.astype(np.uint8)
        else:
            self._first_beyond_bytes = self._first_beyond_bytes or line
        return values.astype(np.float32)


def _is_square(count: int) -> bool:
    return count > 0 and math.isqrt(count) ** 2 == count


def _labels_may_be_last(first_cells: list[str], pixels: np.ndarray) -> bool:
    """A corner pixel is like its neighbour, and a label is not."""
    if not all(map(is_number, set(first_cells))):
        return False
    first = np.array([cell.replace(",", ".") for cell in first_cells], float)
    second, before_last, last = pixels[:, [0, -2 % pixels.shape[1], -1]].T.astype(float)
    if not np.ptp(first):
        return bool(np.ptp(last))
    if _are_alike(last, before_last) or not _could_be_labels(last):
        return False
    return _are_alike(first, second) or not _could_be_labels(first)


def _could_be_labels(column: np.ndarray) -> bool:
    """Numbered classes are whole numbers from 0 or 1, with few gaps."""
    distinct = np.unique(column)
    return bool((distinct % 1 == 0).all() and distinct.max() <= max(2 * len(distinct), 10))


def _are_alike(column: np.ndarray, neighbour: np.ndarray) -> bool:
    """Whether a column is blank, goes up and down with its neighbour, or is the same noise."""
    if not np.ptp(column) or (np.ptp(neighbour) and np.corrcoef(column, neighbour)[0, 1] > 0.6):
        return True
    return bool(np.abs(np.sort(column) - np.sort(neighbour)).mean() < 0.3 * column.std())
