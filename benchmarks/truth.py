"""Labelled pictures, and when a reading of one counts as right."""

import csv
import itertools
import re
import zlib
from pathlib import Path
from typing import NamedTuple

from lenet_jax.pictures.listing import pictures_in


class Example(NamedTuple):
    """In `truth`, "|" parts lines or rows, ";" parts cells, and "?" is a cell without a number."""

    path: str
    kind: str
    truth: str
    source: str

    @property
    def is_set_aside(self) -> bool:
        """Whether it is from the third of the sources that nobody looked at during development."""
        return bool(self.source) and zlib.crc32(self.source.encode()) % 3 == 0


def examples(place: Path) -> list[Example]:
    """From a folder with `labels.csv` or with a subfolder for each label, or from one of the lists
    (`.desc`) of Wicht and Hennebert's sudoku set."""
    if place.suffix == ".desc":
        paths = (place.parent.parent / "images" / Path(n).name for n in place.read_text().split())
        return [
            Example(str(path), "table", _sudoku(path.with_suffix(".dat")), "") for path in paths
        ]
    if not (place / "labels.csv").exists():
        return [Example(path, "single", Path(path).parent.name, "") for path in pictures_in(place)]
    with (place / "labels.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    truths = (row.get("truth") or row.get("label") or row["text"] for row in rows)
    return [
        Example(
            str(place / row["path"]),
            _kind(row.get("kind", ""), truth),
            truth,
            row.get("source", ""),
        )
        for row, truth in zip(rows, truths, strict=True)
    ]


def is_right(example: Example, text: str) -> bool:
    """Spaces are not compared, nor a point with a comma. A cheque's label has only its digits."""
    return _plain(re.sub(r"\D", "", text) if example.kind == "cheque" else text) == _plain(
        example.truth
    )


def cells_compared(
    truth: str, rows: list[list[str]], doubtful: list[list[bool]]
) -> list[tuple[bool, bool]]:
    """Whether each cell is right and whether it is marked, with the truth placed where it fits the
    table best. Cells that are rightly empty are left out, as are those that hold no number."""
    wanted = {
        (y, x): _plain(cell)
        for y, row in enumerate(truth.split("|"))
        for x, cell in enumerate(row.split(";"))
        if cell != "?"
    }
    found = {
        (y, x): (_plain(cell), doubtful[y][x])
        for y, row in enumerate(rows)
        for x, cell in enumerate(row)
    }

    def at(down: int, across: int) -> list[tuple[bool, bool]]:
        pairs = (
            (cell, *found.get((y + down, x + across), ("", False)))
            for (y, x), cell in wanted.items()
        )
        return [(cell == text, marked) for cell, text, marked in pairs if cell or text]

    places = itertools.product(
        range(-3, len(rows) + 1), range(-3, max(map(len, rows), default=0) + 1)
    )
    return max(
        itertools.starmap(at, places), key=lambda each: sum(2 * right - 1 for right, _ in each)
    )


def _kind(stated: str, truth: str) -> str:
    known = ("number", "page", "table", "cheque")
    return stated if stated in known else "single" if len(truth) == 1 else "row"


def _plain(text: str) -> str:
    return text.replace(" ", "").replace(",", ".")


def _sudoku(path: Path) -> str:
    rows = path.read_text().splitlines()[2:11]
    return "|".join(";".join(row.split()).replace("0", "") for row in rows)
