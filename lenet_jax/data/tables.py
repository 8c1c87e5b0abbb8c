"""The two kinds of CSV: a list of picture paths with labels, and a table of pixel values."""

import itertools
import math
import operator
import os
import re
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from lenet_jax.data.dataset import Dataset, Progress, check_size, from_arrays
from lenet_jax.data.files import Chooser, read_pictures
from lenet_jax.data.rows import Row, read_rows
from lenet_jax.errors import InputError
from lenet_jax.pictures.decode import is_picture

_LABEL_NAMES = ("label", "labels", "class", "classname", "digit", "target", "category", "y")
_INDEX_NAME = re.compile(r"|id|index|imageid|row|unnamed\d*")
_NO_VALUE = re.compile(r"|nan|NaN|NULL|[Nn]/[Aa]|#N/A|#[A-Z/0]+[!?]")
_FEWEST_PIXELS = 64
_BYTES = {str(value): value for value in range(256)}


def read_table(path: Path, choose: Chooser, progress: Progress) -> Dataset:
    """Either kind of CSV. Rows above the header, or above the first example, are a title."""
    rows = read_rows(path)
    above: list[Row] = []
    for row in itertools.islice(rows, 100):
        if len(row[1]) >= _FEWEST_PIXELS:
            return _read_pixels(path, above, row, rows)
        if len(row[1]) > 1 and any(is_picture(cell.strip()) for cell in row[1]):
            return _read_list(path, above, row, rows, choose, progress)
        above.append(row)
    raise InputError(f"{path} has no rows of `path,label` and none of a label and pixel values")


def _read_list(
    path: Path,
    above: list[Row],
    first: Row,
    rest: Iterable[Row],
    choose: Chooser,
    progress: Progress,
) -> Dataset:
    cells = first[1]
    path_column = next(i for i, cell in enumerate(cells) if is_picture(cell.strip()))
    # Whatever follows a header is data, even a row that does not look like it.
    headers = [
        i for i, (_, names) in enumerate(above) if names[1:] and _label_column(names) is not None
    ]
    if headers:
        label_column, early = _label_column(above[headers[-1]][1]), above[headers[-1] + 1 :]
    else:
        others = [i for i, cell in enumerate(cells) if i != path_column and cell.strip()]
        label_column = others[0] if len(others) == 1 else None
        # A title has no slash or suffix where the paths are; a mistyped first row has.
        pathlike = re.compile(r"\S*([/\\]\S+|\.[A-Za-z]\w{1,3})")
        early = [
            row
            for row in above
            if any(pathlike.fullmatch(cell) for cell in row[1][path_column : path_column + 1])
        ]
    if label_column is None:
        raise InputError(f"{path}: cannot tell which column holds the labels: head it `label`")
    paths, labels, lines = [], [], []
    width = max([len(cells), *(len(above[i][1]) for i in headers[-1:])])
    for line, cells in itertools.chain(early, [first], rest):
        wanted = [cells[i].strip() if i < len(cells) else "" for i in (path_column, label_column)]
        if not all(wanted):
            raise InputError(f"{path}, line {line}: a row needs both a path and a label")
        if len(cells) > width:
            raise InputError(f"{path}, line {line}: too many cells; quote any with a separator")
        paths.append(os.path.join(path.parent, wanted[0].replace("\\", "/")))
        labels.append(_label(wanted[1], f"{path}, line {line}"))
        lines.append(line)
        check_size(len(paths), 0, path)
    return read_pictures(paths, labels, lambda i: f"{path}, line {lines[i]}", choose, progress)


def _read_pixels(path: Path, above: list[Row], first: Row, rest: Iterable[Row]) -> Dataset:
    cells = first[1]
    has_header = _is_header(cells)
    if has_header:
        label_column, pixel_columns = _named_columns(cells)
        rows = rest
    else:
        skipped = next(i for i, cell in enumerate(cells) if cell.strip())
        label_column, pixel_columns = skipped, list(range(skipped + 1, len(cells)))
        short = [row for row in above if len(row[1]) > 1 and all(map(_is_number, row[1]))]
        rows = itertools.chain(short, [first], rest)
    if math.isqrt(len(pixel_columns)) ** 2 != len(pixel_columns):
        raise InputError(
            f"{path}, line {first[0]}: {len(cells)} cells are not a label and a square of pixels, "
            "such as 784"
        )
    pixels_of, width = operator.itemgetter(*pixel_columns), max(label_column, *pixel_columns) + 1
    images, labels, lines = [], [], []
    for line, cells in rows:
        if not width <= len(cells) <= len(first[1]):
            raise InputError(
                f"{path}, line {line}: expected a label and {len(pixel_columns)} pixels, "
                f"found {sum(bool(cell.strip()) for cell in cells)} cells"
            )
        images.append(_numbers(pixels_of(cells), f"{path}, line {line}"))
        labels.append(_label(cells[label_column], f"{path}, line {line}"))
        lines.append(line)
        check_size(len(images), len(images) * images[-1].nbytes, path)
    check_size(len(images), 0, path)
    pixels = np.stack(images)
    if not has_header and _labels_seem_last(labels, pixels):
        raise InputError(
            f"{path}: the labels seem to be in the last column; head their column `label`"
        )
    dataset = from_arrays(pixels, np.array(labels), path)
    return dataset.located(lambda i: f"{path}, line {lines[i]}")


def _labels_seem_last(first_cells: list[str], pixels: np.ndarray) -> bool:
    """A corner pixel is like its neighbour, and a label is not."""
    if not all(map(_is_number, set(first_cells))):
        return False
    first = np.array([cell.replace(",", ".") for cell in first_cells], float)
    second, before_last, last = pixels[:, [0, -2 % pixels.shape[1], -1]].T.astype(float)
    if not np.ptp(first):
        return bool(np.ptp(last))
    enough = len(first) >= 50  # in fewer rows, columns are alike by chance
    return enough and _are_alike(first, second) and not _are_alike(last, before_last)


def _are_alike(column: np.ndarray, neighbour: np.ndarray) -> bool:
    """Whether a column is blank, goes up and down with its neighbour, or is the same noise."""
    if not np.ptp(column) or (np.ptp(neighbour) and np.corrcoef(column, neighbour)[0, 1] > 0.6):
        return True
    return bool(np.abs(np.sort(column) - np.sort(neighbour)).mean() < 0.3 * column.std())


def _is_header(cells: list[str]) -> bool:
    """Mostly words, or columns numbered one by one, as pandas names them."""
    numbers = [float(cell.replace(",", ".")) for cell in cells if _is_number(cell)]
    return len(numbers) < len(cells) / 2 or bool(np.all(np.diff(numbers) == 1))


def _named_columns(header: list[str]) -> tuple[int, list[int]]:
    """The label's column, and the pixels' columns in the order of the numbers in their names."""
    columns = [i for i, name in enumerate(header) if not _INDEX_NAME.fullmatch(_plain(name))]
    numbers = {i: [int(n) for n in re.findall(r"\d{1,9}", header[i])] for i in columns}
    label = _label_column(header)
    if label is None:
        label = next((i for i in columns if not numbers[i]), columns[0] if columns else 0)
    others = [i for i in columns if i != label]
    # Where the pixels' names are numbered, a column without a number is a note.
    numbered = [i for i in others if numbers[i]]
    return label, sorted(numbered or others, key=numbers.__getitem__)


def _label_column(header: list[str]) -> int | None:
    names = [_plain(name) for name in header]
    return next((names.index(name) for name in _LABEL_NAMES if name in names), None)


def _label(cell: str, where: str) -> str:
    if _NO_VALUE.fullmatch(cell.strip()):
        raise InputError(f"{where}: the label is missing ({cell!r})")
    return cell


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def _is_number(cell: str) -> bool:
    return bool(re.fullmatch(r"\s*[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?\s*", cell, re.IGNORECASE))


def _numbers(cells: tuple[str, ...], where: str) -> np.ndarray:
    try:
        return np.frombuffer(bytes(map(_BYTES.__getitem__, cells)), np.uint8)
    except KeyError:
        pass
    try:
        values = np.array([cell.replace(",", ".") for cell in cells], np.float64)
    except ValueError:
        raise InputError(
            f"{where}: {next(c for c in cells if not _is_number(c))!r} is no number"
        ) from None
    if not 0 <= values.min() <= values.max() <= 255:
        raise InputError(f"{where}: pixels must lie in [0, 1] or 0..255")
    return values.astype(np.float32)
