"""Keeping users' text inert in terminals, plots and spreadsheets."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterable, Sequence


def printable(text: object, keep: str = "") -> str:
    """`text` with control characters, other than those in `keep`, spelled out as escapes."""
    if (text := str(text)).isprintable():
        return text
    return "".join(
        ascii(c)[1:-1] if unicodedata.category(c) in ("Cc", "Cs") and c not in keep else c
        for c in text
    )


def shortened(text: str, longest: int) -> str:
    """Printable `text` in at most `longest` characters, keeping both its ends."""
    text = printable(text)
    tail = (longest - 1) // 2
    return text if len(text) <= longest else f"{text[: longest - 1 - tail]}…{text[-tail:]}"


def to_csv(header: Sequence[str] | None, rows: Iterable[Sequence[object]]) -> bytes:
    """A CSV file in which no cell can be taken for a formula, or holds a control character."""
    file = io.StringIO()
    writer = csv.writer(file, lineterminator="\n")
    writer.writerows([_inert(cell) for cell in row] for row in [header, *rows] if row)
    return file.getvalue().encode(errors="backslashreplace")


def _inert(cell: object) -> object:
    if not isinstance(cell, str):
        return cell
    text = printable(cell)
    return f"'{text}" if re.match(r"\s*([=@]|[-+](?![\d.,]*$))", text) else text
