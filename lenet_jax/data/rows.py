"""The rows of a table, however it was saved."""

import collections
import csv
import gzip
import io
import itertools
import warnings
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

from lenet_jax.errors import InputError
from lenet_jax.output.encodings import encoding_of

type Row = tuple[int, list[str]]
"""A line number and the cells on it."""

SUFFIXES = (".csv", ".tsv", ".txt", ".csv.gz", ".tsv.gz", ".txt.gz", ".xlsx")
MAX_TEXT = 4 << 30

# On a tie the earlier wins, because a comma or a space may also stand inside a cell.
_SEPARATORS = "\t;|,"


def read_rows(path: Path) -> Iterator[Row]:
    """Each row that holds anything, without the empty cells at its end."""
    return _trimmed(_sheet(path) if path.suffix.lower() == ".xlsx" else _text(path))


def _trimmed(rows: Iterable[Row]) -> Iterator[Row]:
    for line, cells in rows:
        while cells and not cells[-1].strip():
            cells.pop()
        if cells:
            yield line, cells


def _text(path: Path) -> Iterator[Row]:
    contents = _contents(path)
    if not (encoding := encoding_of(contents)):
        raise InputError(
            f"{path} is not text in UTF-8, UTF-16 or Windows-1252: save it as CSV UTF-8"
        )
    file = io.TextIOWrapper(io.BytesIO(contents), encoding, newline="")
    try:
        sample = list(itertools.islice((line for line in file if line.strip(",;\t\r\n ")), 60))
        separator = max(_SEPARATORS, key=lambda s: _regularity(sample, s))
        file.seek(0)
        yield from _separated(file, separator if _regularity(sample, separator) else " ")
    except (csv.Error, UnicodeDecodeError) as error:
        raise InputError(f"{path} is not a CSV table: {error}") from None


def _contents(path: Path) -> bytes:
    contents = io.BytesIO()
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
            while path.stat().st_size <= MAX_TEXT >= contents.tell():
                if not contents.write(file.read(1 << 24)):
                    return contents.getvalue()
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is damaged or cut short ({error})") from None
    raise InputError(f"{path} is past the limit of {MAX_TEXT >> 30} GiB of text")


def _separated(lines: Iterable[str], separator: str) -> Iterator[Row]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    return ((reader.line_num, cells) for cells in reader)


def _regularity(lines: list[str], separator: str) -> int:
    """How many rows this separator cuts into the same number of cells, two or more."""
    try:
        widths = collections.Counter(
            len(cells) for _, cells in _trimmed(_separated(lines, separator))
        )
    except csv.Error:
        return 0
    return max((count for width, count in widths.items() if width > 1), default=0)


def _sheet(path: Path) -> Iterator[Row]:
    """The one sheet of a workbook that holds anything."""
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_TEXT:
                raise ValueError(f"it is past the limit of {MAX_TEXT >> 30} GiB of text")
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):  # about styles
            sheets = {}
            for sheet in openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets:
                sheet.reset_dimensions()  # pyright: ignore  # some programs state them wrongly
                rows = (["" if v is None else str(v) for v in row] for row in sheet.values)
                if filled := list(_trimmed(enumerate(rows, 1))):
                    sheets[sheet.title] = filled
    except Exception as error:  # zipfile, the XML parser and openpyxl each have their own
        raise InputError(f"cannot read {path} as an Excel workbook: {error}") from None
    if len(sheets) > 1:
        raise InputError(f"{path} has the sheets {', '.join(sheets)}: save the one to use alone")
    return itertools.chain(*sheets.values())
