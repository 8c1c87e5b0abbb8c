"""The rows of a CSV file, however it was separated."""

import collections
import csv
import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path

from lenet_jax.errors import InputError

Row = tuple[int, list[str]]
"""A line number and the cells on it."""

# On a tie the earlier wins, because a comma or a space may also stand inside a cell.
_SEPARATORS = "\t;|, "


def read_rows(path: Path) -> Iterator[Row]:
    """Each row that holds anything, without the empty cells at its end."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        try:
            sample = list(itertools.islice((line for line in file if line.strip(",;\t\r\n ")), 60))
            separator = max(_SEPARATORS[:-1], key=lambda s: _regularity(sample, s))
            if not _regularity(sample, separator):
                separator = _SEPARATORS[-1]
            file.seek(0)
            yield from _rows(file, separator)
        except UnicodeDecodeError:
            raise InputError(f"{path} is not UTF-8 text: save it as CSV UTF-8") from None
        except csv.Error as error:
            raise InputError(f"{path} is not a CSV table: {error}") from None


def _rows(lines: Iterable[str], separator: str) -> Iterator[Row]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    for cells in reader:
        while cells and not cells[-1].strip():
            cells.pop()
        if cells:
            yield reader.line_num, cells


def _regularity(lines: list[str], separator: str) -> int:
    """How many rows this separator cuts into the same number of cells, two or more."""
    try:
        widths = collections.Counter(len(cells) for _, cells in _rows(lines, separator))
    except csv.Error:
        return 0
    return max((count for width, count in widths.items() if width > 1), default=0)
