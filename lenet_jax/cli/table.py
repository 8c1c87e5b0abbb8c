"""Read the tables in each picture, into grids or a spreadsheet."""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from lenet_jax.cli import batch, flags
from lenet_jax.errors import InputError
from lenet_jax.output import terminal
from lenet_jax.output.spreadsheets import Sheet, grids_to_csv, grids_to_xlsx

_MARK = "*"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    batch.add_arguments(parser)
    parser.add_argument("--xlsx", type=Path, metavar="FILE", help="also write an Excel workbook")


def run(args: argparse.Namespace) -> int:
    from lenet_jax.tables.reading import NO_TABLE, tables_on

    flags.check_output(args.xlsx, args.force)
    if args.csv and args.xlsx and args.csv.resolve() == args.xlsx.resolve():
        raise InputError("--csv and --xlsx name the same file")
    pages, options = batch.begin(args)

    def answer(page: Any) -> list[batch.Record]:
        tables = tables_on(page, options)
        batch.explain(args, page, tables)
        fields = [
            {
                "rows": table.rows,
                "doubtful": table.doubtful,
                "confidence": [[round(each, 6) for each in row] for row in table.confidence],
                "corners": table.corners.round(1).tolist(),
            }
            for table in tables
        ]
        return [{"tables": fields, "note": "" if tables else NO_TABLE}]

    outputs = {
        args.csv: lambda records: grids_to_csv([*_sheets(records)]),
        args.xlsx: lambda records: grids_to_xlsx([*_sheets(records)]),
    }
    return batch.report(args, batch.answers(pages, answer), _show, outputs)


def _sheets(records: list[batch.Record]) -> Iterator[Sheet]:
    """Each table. A page that gave none still has a row, so that its absence is not overlooked."""
    for record in records:
        tables = record.get("tables", [])
        for number, table in enumerate(tables, 1):
            name = record["name"] + f", table {number}" * (len(tables) > 1)
            yield Sheet(name, table["rows"], table["doubtful"])
        if not tables:
            yield Sheet(record["name"], [[record.get("error") or record["note"]]], [[True]])


def _show(record: batch.Record) -> None:
    if not record["tables"]:
        return terminal.say(f"{record['name']}: {record['note']}")
    for name, rows, doubtful in _sheets([record]):
        doubts = f", {count} doubtful ({_MARK})" if (count := sum(map(sum, doubtful))) else ""
        terminal.say(f"{name}: {len(rows)} x {len(rows[0])} cells{doubts}")
        marked = [
            [part for text, mark in zip(*row, strict=True) for part in (text + _MARK * mark, "|")]
            for row in zip(rows, doubtful, strict=True)
        ]
        header, *rest = (["|", *row] for row in marked)
        terminal.table(header, rest, left=0, gap=1)
