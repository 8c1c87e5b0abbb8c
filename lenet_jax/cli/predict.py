"""Say which digit or class each picture shows, or each row of a pixel table or an array."""

import argparse
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from lenet_jax.cli import batch, flags
from lenet_jax.errors import InputError
from lenet_jax.output import terminal
from lenet_jax.output.files import write_atomically
from lenet_jax.output.text import to_csv

if TYPE_CHECKING:
    from lenet_jax.reading import Prediction


def add_arguments(parser: argparse.ArgumentParser) -> None:
    batch.add_arguments(parser, "files or folders; or tables, arrays and archives of many images")
    parser.add_argument(
        "--submission", type=Path, metavar="FILE", help="write only ImageId,Label, as Kaggle wants"
    )


def run(args: argparse.Namespace) -> int:
    from lenet_jax.data.opening import holds_many_images
    from lenet_jax.reading.digit import predict, predict_each

    flags.check_output(args.submission, args.force)
    paths, trained = batch.begin(args)
    has_rows = any(map(holds_many_images, paths))
    if has_rows and args.explain:
        raise InputError("--explain draws one picture, not a table of them")

    def answer(path: str) -> Iterable[batch.Record]:
        if holds_many_images(path):
            each = enumerate(predict_each(path, trained), 1)
            return (_record(own or path, found) | {"row": row} for row, (own, found) in each)
        found = predict(path, trained)
        batch.explain(args, path, found)
        return [_record(path, found)]

    records = batch.answers(paths, answer, trained is None)
    if args.submission:
        return _submit(list(records), args)
    columns = ("path", *["row"] * has_rows, "label", "confidence", "doubtful", "note")
    return batch.report(args, records, _show, columns, lambda r: [[r.get(c) for c in columns]])


def _submit(records: list[batch.Record], args: argparse.Namespace) -> int:
    """A submission is numbered by position, so it is written whole or not at all."""
    if args.csv or args.json:
        raise InputError("--submission goes without --csv and --json")
    for record in records:
        if "error" in record or record["label"] is None:
            raise InputError(f"{_place(record)}: {record.get('error') or record['note']}")
    rows = ((number, record["label"]) for number, record in enumerate(records, 1))
    write_atomically(args.submission, to_csv(("ImageId", "Label"), rows))
    terminal.say(f"Wrote {len(records):,} answers to {args.submission}")
    return 0


def _record(path: str, prediction: "Prediction") -> batch.Record:
    return {
        "path": path,
        "label": prediction.label,
        "confidence": round(prediction.confidence, 6),
        "doubtful": prediction.doubtful,
        "probabilities": {name: round(p, 6) for name, p in prediction.probabilities.items()},
        "note": prediction.note,
    }


def _place(record: batch.Record) -> str:
    return record["path"] + (f", row {record['row']}" if "row" in record else "")


def _show(record: batch.Record) -> None:
    found = record["note"] or f"{record['label']} ({batch.sureness(record)})"
    terminal.say(f"{_place(record)}: {found}")
