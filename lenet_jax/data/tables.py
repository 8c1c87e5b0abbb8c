"""The two kinds of table: a list of picture paths with labels, and a table of pixel values."""

import functools
import itertools
import os
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lenet_jax.data import columns
from lenet_jax.data.labels import of_cells
from lenet_jax.data.parts import (
    Examples,
    Options,
    Part,
    Pictures,
    Source,
    as_images,
    check_size,
    part_named_by,
)
from lenet_jax.data.pixel_columns import PixelRows, is_header, is_number, pixel_layout
from lenet_jax.data.rows import Row, read_rows
from lenet_jax.errors import InputError
from lenet_jax.pictures.listing import is_picture

_NO_VALUE = re.compile(r"|nan|NaN|NULL|[Nn]/[Aa]|#N/A|#[A-Z/0]+[!?]")
_FEWEST_PIXELS = 64


class _Table(NamedTuple):
    """A table whose rows are known to be examples."""

    header: Sequence[str]
    label: int | None
    split: int | None
    rows: list[Row]
    """Of a pixel table, only the cells that are no pixels."""
    images: Callable[[list[int]], Any]
    """The images of the chosen rows."""


def table_source(path: Path, options: Options) -> Source:
    """Either kind of table. Rows above the header, or above the first example, are a title."""
    rows = read_rows(path)
    above: list[Row] = []
    for row in itertools.islice(rows, 100):
        if len(row[1]) >= _FEWEST_PIXELS:
            return _divided(path, _pixel_table(path, above, row, rows, options))
        if (len(row[1]) > 1 or not options.labelled) and any(is_picture(c.strip()) for c in row[1]):
            return _divided(path, _picture_list(path, above, row, rows, options))
        above.append(row)
    raise InputError(f"{path} has no rows of `path,label` and none of a label and pixel values")


class TextRow(NamedTuple):
    """A picture, and the text in it exactly as it was typed."""

    path: str
    text: str
    place: str
    """For messages."""


def listed_texts(path: Path, most: int) -> list[TextRow]:
    """The rows of a list of `path,text`."""
    rows = read_rows(path)
    above: list[Row] = []
    for row in itertools.islice(rows, 100):
        if any(is_picture(cell.strip()) for cell in row[1]):
            names = {columns.plain(name) for _, cells in above for name in cells}
            options = Options(label_column="text" if "text" in names else "")
            table = _picture_list(path, above, row, itertools.islice(rows, most), options)
            if len(table.rows) > most:
                raise InputError(f"{path} is past the limit of {most:,} rows")
            assert table.label is not None
            paths = table.images(list(range(len(table.rows)))).paths
            return [
                # An apostrophe in front is how a spreadsheet is told to keep a cell as text.
                TextRow(
                    picture, _cell(cells, table.label).removeprefix("'"), f"{path}, line {line}"
                )
                for picture, (line, cells) in zip(paths, table.rows, strict=True)
            ]
        above.append(row)
    raise InputError(f"{path} has no rows of `path,text`")


def _divided(path: Path, table: _Table) -> Source:
    """The rows, in the parts that the split column puts them in."""
    members: dict[str, list[int]] = {}
    part_of = functools.cache(part_named_by)
    for i, (line, cells) in enumerate(table.rows):
        name = "train" if table.split is None else _cell(cells, table.split)
        if not (part := part_of(name)):
            raise InputError(f"{path}, line {line}: {name!r} is not train, validation or test")
        members.setdefault(part, []).append(i)

    def read(chosen: list[int]) -> Examples:
        def where(i: int) -> str:
            return f"{path}, line {table.rows[chosen[i]][0]}"

        if table.label is None:
            return Examples(table.images(chosen), None, where)
        labels = [_cell(table.rows[i][1], table.label) for i in chosen]
        for i, label in enumerate(labels):
            if _NO_VALUE.fullmatch(label):
                raise InputError(f"{where(i)}: the label is missing ({label!r})")
        return Examples(table.images(chosen), of_cells(labels, path), where)

    def origin(chosen: list[int]) -> str:
        words = str(path)
        if table.split is not None:
            value = _cell(table.rows[chosen[0]][1], table.split)
            words += f" where {table.header[table.split].strip()} is {value}"
        if table.label is not None:
            name = table.header[table.label].strip()
            words += f", labels in column {repr(name) if name else table.label + 1}"
        return words

    return Source(
        {part: Part(origin(m), functools.partial(read, m)) for part, m in members.items()}
    )


def _picture_list(
    path: Path, above: list[Row], first: Row, rest: Iterable[Row], options: Options
) -> _Table:
    cells = first[1]
    path_column = next(i for i, cell in enumerate(cells) if is_picture(cell.strip()))
    header, early = _list_header(above, cells, path_column)
    split = columns.split_column(header, cells, options) if options.labelled else None
    free = [
        i
        for i, name in enumerate(header)
        if i not in (path_column, split)
        and (not columns.is_index(name) if any(header) else _cell(cells, i))
    ]
    label = columns.label_column(header, free, options, path) if options.labelled else None
    rows = []
    for line, cells in itertools.chain(early, [first], rest):
        if not all(_cell(cells, i) for i in (path_column, label) if i is not None):
            raise InputError(f"{path}, line {line}: a row needs both a path and a label")
        if len(cells) > len(header):
            raise InputError(f"{path}, line {line}: too many cells; quote any with a separator")
        rows.append((line, cells))
        check_size(len(rows), 0, path)

    def pictures(chosen: list[int]) -> Pictures:
        names = (_cell(rows[i][1], path_column).replace("\\", "/") for i in chosen)
        paths = [os.path.join(path.parent, name) for name in names]
        return Pictures(len(paths), lambda: paths, paths)

    return _Table(header, label, split, rows, pictures)


def _list_header(
    above: list[Row], cells: list[str], path_column: int
) -> tuple[list[str], list[Row]]:
    """The columns' names, blank if they have none, and any rows of data that precede `cells`."""
    # A title has no slash or suffix where the paths are; a mistyped first row has.
    pathlike = re.compile(r"\S*([/\\]\S+|\.[A-Za-z]\w{1,3})")

    def is_heading(name: str) -> bool:
        return columns.is_label_name(name) or columns.plain(name) == "text"

    mistyped = [row for row in above if pathlike.fullmatch(_cell(row[1], path_column))]
    for i, (_, names) in reversed(list(enumerate(above))):
        # With two columns there is nothing to choose, and a title may have as many cells.
        is_wide = len(names) >= len(cells) > 2 and above[i] not in mistyped
        if is_wide or (names[1:] and any(map(is_heading, names))):
            return names + [""] * (len(cells) - len(names)), above[i + 1 :]
    return [""] * len(cells), mistyped


def _pixel_table(
    path: Path, above: list[Row], first: Row, rest: Iterable[Row], options: Options
) -> _Table:
    if is_header(first[1]):
        header, rows = first[1], iter(rest)
    else:
        short = [row for row in above if len(row[1]) > 1 and all(map(is_number, row[1]))]
        header, rows = [""] * len(first[1]), itertools.chain(short, [first], rest)
    sample = list(itertools.islice(rows, 1))
    check_size(len(sample), 0, path)
    example = sample[0][1] if any(header) else first[1]
    layout = pixel_layout(header, example, options, f"{path}, line {first[0]}")
    pixels = PixelRows(path, layout, len(header))
    for row in itertools.chain(sample, rows):
        pixels.add(*row)
    values, label = pixels.finished(options)
    # What is kept of each row is its label, then its split.
    names = [header[i] or str(i + 1) if i is not None else "" for i in (label, layout.split)]

    def images(chosen: list[int]) -> np.ndarray:
        return as_images(values if len(chosen) == len(values) else values[chosen], path)

    split = None if layout.split is None else 1
    return _Table(names, 0 if options.labelled else None, split, pixels.notes, images)


def _cell(cells: Sequence[str], column: int) -> str:
    return cells[column].strip() if column < len(cells) else ""
