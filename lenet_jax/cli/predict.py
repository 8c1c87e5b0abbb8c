"""Say which digit or class each picture shows, or each row of a pixel table or an array."""

import argparse
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lenet_jax.cli import batch, flags
from lenet_jax.errors import InputError
from lenet_jax.output import terminal
from lenet_jax.output.files import write_atomically
from lenet_jax.output.text import to_csv

if TYPE_CHECKING:
    from lenet_jax.reading import Prediction


def add_arguments(parser: argparse.ArgumentParser) -> None:
    about = "pictures, PDFs or folders; or tables, arrays and archives of many images"
    batch.add_arguments(parser, about, numbers=False)
    parser.add_argument("--label-column", default="", metavar="NAME", help="of a table, to skip")
    parser.add_argument(
        "--submission", type=Path, metavar="FILE", help="write only ImageId,Label, as Kaggle wants"
    )


def run(args: argparse.Namespace) -> int:
    from lenet_jax.data.opening import holds_many_images
    from lenet_jax.reading.digit import predict, predict_each

    flags.check_output(args.submission, args.force)
    pages, options = batch.begin(args)
    tables = [page for page in pages if isinstance(page, str) and holds_many_images(page)]
    if tables and args.explain:
        raise InputError("--explain draws one picture, not a table of them")

    def answer(page: Any) -> Iterable[batch.Record]:
        if page in tables:
            each = enumerate(predict_each(page, options.run, args.label_column), 1)
            return (
                _record(found)
                | {"path": own or page, "name": f"{own or page}, row {row}", "row": row}
                for row, (own, found) in each
            )
        found = predict(page, options.run, reader=options.network)
        batch.explain(args, page, found)
        return [_record(found)]

    records = batch.answers(pages, answer)
    if args.submission:
        return _submit(list(records), args)
    columns = ["path", *["row"] * bool(tables), "label", "confidence", "doubtful", "note"]
    columns += ["page"] * any(hasattr(page, "file") for page in pages)
    return batch.report(args, records, _show, {args.csv: lambda rows: batch.as_csv(columns, rows)})


def _submit(records: list[batch.Record], args: argparse.Namespace) -> int:
    """A submission is numbered by position, so it is written whole or not at all."""
    if args.csv or args.json:
        raise InputError("--submission goes without --csv and --json")
    for record in records:
        if "error" in record or record["label"] is None:
            raise InputError(f"{record['name']}: {record.get('error') or record['note']}")
    rows = ((number, record["label"]) for number, record in enumerate(records, 1))
    write_atomically(args.submission, to_csv(("ImageId", "Label"), rows))
    terminal.say(f"Wrote {len(records):,} answers to {args.submission}")
    return 0


def _record(prediction: "Prediction") -> batch.Record:
    return {
        "label": prediction.label,
        "confidence": round(prediction.confidence, 6),
        "doubtful": prediction.doubtful,
        "probabilities": {name: round(p, 6) for name, p in prediction.probabilities.items()},
        "note": prediction.note,
    }


def _show(record: batch.Record) -> None:
    found = record["note"] or f"{record['label']} ({batch.sureness(record)})"
    terminal.say(f"{record['name']}: {found}")
