"""Read the lines of numbers in each picture."""

import argparse
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from lenet_jax.cli import batch
from lenet_jax.output import terminal

if TYPE_CHECKING:
    from lenet_jax.reading import Character, Reading

_COLUMNS = ("path", "line", "text", "confidence", "doubtful", "note")

add_arguments = batch.add_arguments


def run(args: argparse.Namespace) -> int:
    from lenet_jax.reading.text import read_page

    pages, options = batch.begin(args)

    def answer(page: Any) -> list[batch.Record]:
        reading = read_page(page, options)
        batch.explain(args, page, reading)
        return [_record(reading)]

    def as_csv(records: list[batch.Record]) -> bytes:
        columns = [*_COLUMNS, *["page"] * any(hasattr(page, "file") for page in pages)]
        return batch.as_csv(columns, (row for record in records for row in _rows(record)))

    return batch.report(args, batch.answers(pages, answer), _show, {args.csv: as_csv})


def _record(reading: "Reading") -> batch.Record:
    def of_character(each: "Character") -> batch.Record:
        sureness = {"confidence": round(each.confidence, 6), "doubtful": each.doubtful}
        return {"label": each.label, **sureness, "box": each.box, "line": each.line}

    return {
        "lines": reading.lines,
        "confidence": round(reading.confidence, 6),
        "doubtful": reading.doubtful,
        "line_confidence": [round(line.confidence, 6) for line in reading.found],
        "line_doubtful": [line.doubtful for line in reading.found],
        "characters": [*map(of_character, reading.characters)],
        "digits": [*map(of_character, reading.digits)],
        "turned": reading.turned,
        "note": reading.note,
    }


def _rows(record: batch.Record) -> Iterator[batch.Record]:
    """One for each line, and one for any note or error."""
    place = {"path": record["path"], "page": record.get("page")}
    fields = (record.get(name, ()) for name in ("lines", "line_confidence", "line_doubtful"))
    for number, line in enumerate(zip(*fields, strict=True), 1):
        yield place | dict(zip(_COLUMNS[1:], (number, *line), strict=False))
    if note := record.get("error") or record["note"]:
        yield place | {"note": note, "doubtful": record.get("doubtful") or None}


def _show(record: batch.Record) -> None:
    for row in _rows(record):
        found = row.get("note") or f"{row['text']} ({batch.sureness(row)})"
        terminal.say(f"{record['name']}: {found}")
