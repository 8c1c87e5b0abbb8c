"""Grids of text as a spreadsheet, in which nothing becomes a formula or the wrong number."""

import io
import re
from collections.abc import Sequence
from typing import NamedTuple

from lenet_jax.output.text import printable, to_csv

_NUMBER = re.compile(r"-?(0|[1-9]\d*|(?=[.,]))(?:[.,](\d+))?", re.ASCII)
_THOUSANDS_OR_NOT = re.compile(r"-?[1-9]\d{0,2}[.,]\d{3}")
_EXACT_DIGITS = 15
_TINT = "FFFFE699"


class Sheet(NamedTuple):
    """One grid, and where it came from."""

    source: str
    rows: list[list[str]]
    doubtful: list[list[bool]]


def grids_to_csv(sheets: Sequence[Sheet]) -> bytes:
    """One grid as it is; or several, one below the other, with their source in a first column."""
    return to_csv(None, ([text for text, _ in row] for row in _stacked(sheets)))


def grids_to_xlsx(sheets: Sequence[Sheet]) -> bytes:
    """The same as a workbook, with doubtful cells tinted."""
    import openpyxl
    from openpyxl.cell import Cell
    from openpyxl.styles import PatternFill

    book, file = openpyxl.Workbook(), io.BytesIO()
    page, tint = book.worksheets[0], PatternFill("solid", _TINT)
    for row in _stacked(sheets):
        cells = []
        for text, doubtful in row:
            cells.append(cell := Cell(page, 1, 1, printable(text) or None))
            if number := _unambiguous_number(text):
                cell.value, cell.number_format = number
            elif text:
                cell.data_type, cell.number_format = "s", "@"
            if doubtful:
                cell.fill = tint
        page.append(cells)
    book.save(file)
    return file.getvalue()


def _stacked(sheets: Sequence[Sheet]) -> list[list[tuple[str, bool]]]:
    rows = [
        [(source, False)] * (len(sheets) > 1) + [*zip(*row, strict=True)]
        for source, texts, doubtful in sheets
        for row in zip(texts, doubtful, strict=True)
    ]
    width = max(map(len, rows), default=0)
    return [row + [("", False)] * (width - len(row)) for row in rows]


def _unambiguous_number(text: str) -> tuple[float, str] | None:
    """The value, and the format that shows it as it was written."""
    parts = _NUMBER.fullmatch(text)
    if (
        not parts
        or _THOUSANDS_OR_NOT.fullmatch(text)
        or sum(map(str.isdigit, text)) > _EXACT_DIGITS
    ):
        return None
    if parts[2]:
        return float(text.replace(",", ".")), "0." + "0" * len(parts[2])
    return int(text), "0"
