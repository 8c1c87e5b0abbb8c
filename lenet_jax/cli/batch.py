"""What `predict`, `read` and `table` share: going through pages, and reporting bad ones."""

import argparse
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lenet_jax.cli import flags
from lenet_jax.errors import InputError, with_flags
from lenet_jax.output import terminal
from lenet_jax.output.files import write_atomically
from lenet_jax.output.text import to_csv

if TYPE_CHECKING:
    from lenet_jax.reading.spelling import Options

type Record = dict[str, Any]


def add_arguments(
    parser: argparse.ArgumentParser, about: str = "pictures, PDFs or folders", numbers: bool = True
) -> None:
    parser.add_argument("pictures", nargs="+", metavar="PICTURE", help=about)
    flags.add_reader_flags(parser, numbers)
    parser.add_argument("--json", action="store_true", help="print a JSON object for each page")
    parser.add_argument("--csv", type=Path, metavar="FILE", help="also write the answers as CSV")
    parser.add_argument("--explain", type=Path, metavar="OUT.png", help="draw one picture's stages")
    flags.add_force_flag(parser)


def begin(args: argparse.Namespace) -> "tuple[list[Any], Options]":
    """Check the outputs, and give each page to read (or the record of an error) and how to."""
    for output in (args.csv, args.explain):
        flags.check_output(output, args.force)
    pages = [page for given in args.pictures for page in _pages(given)]
    if args.explain and len(pages) > 1:
        raise InputError(f"--explain draws one picture, but {len(pages)} were given")
    return pages, flags.reading_options(args)


def answers(pages: list[Any], answer: Callable[[Any], Iterable[Record]]) -> Iterator[Record]:
    """Each page's records, or its error, worked out several at a time but given in order."""
    import joblib

    from lenet_jax.pictures.documents import page_number

    def attempt(page: Any) -> Iterable[Record]:
        if isinstance(page, dict):
            return [page]
        place = {"path": getattr(page, "file", page), "page": page_number(page)}
        try:
            return (place | {"name": str(page)} | record for record in answer(page))
        except InputError as error:
            return [place | _failure(page, error)]

    pool = ThreadPoolExecutor(min(joblib.cpu_count(), 4))
    try:
        with terminal.progress_bar(len(pages) > 1) as progress:
            for done, records in enumerate(pool.map(attempt, pages), 1):
                progress("Reading", done, len(pages))
                yield from records
    finally:
        pool.shutdown(cancel_futures=True)


def _pages(given: str) -> Iterator[Any]:
    from lenet_jax.pictures.documents import is_pdf, pages_of
    from lenet_jax.pictures.listing import files_in, is_picture

    paths = [given]
    if Path(given).is_dir():
        files = files_in(Path(given))
        paths = [path for path in files if is_picture(path) or is_pdf(path)]
        if not paths:
            yield {"path": given} | _failure(given, "the folder holds no pictures")
        elif skipped := sorted({*files} - {*paths}):
            count = f"{len(skipped):,} file" + "s" * (len(skipped) > 1)
            terminal.remark(
                f"{given}: skipped {count}, neither picture nor PDF, such as {skipped[0]}"
            )
    for path in paths:
        try:
            yield from pages_of(path)
        except InputError as error:
            yield {"path": path} | _failure(path, error)


def _failure(page: object, error: object) -> Record:
    return {"name": str(page), "error": with_flags(str(error)).removeprefix(f"{page}: ")}


def explain(args: argparse.Namespace, page: Any, result: Any) -> None:
    """Draw how a picture was read, if that was asked for."""
    if args.explain:
        from lenet_jax.figures import canvas, stages

        canvas.save_figure(stages.explain(page, result), args.explain)


def report(
    args: argparse.Namespace,
    records: Iterable[Record],
    show: Callable[[Record], None],
    outputs: dict[Path | None, Callable[[list[Record]], bytes]],
) -> int:
    """Print the records, write the `outputs` unless every one failed, and give the exit status."""
    kept, failures, any_answer, is_saved = [], 0, False, any(outputs)
    for record in records:
        if "error" in record:
            terminal.remark(f"error: {record['name']}: {record['error']}")
            failures += 1
        else:
            fields = {name: value for name, value in record.items() if name != "name"}
            terminal.say(json.dumps(fields)) if args.json else show(record)
            any_answer = True
        if is_saved:
            kept.append(record)
        elif terminal.nobody_listens():
            break
    for path, contents in outputs.items():
        if path and any_answer:
            write_atomically(path, contents(kept))
    return int(failures > 0)


def as_csv(columns: Sequence[str], rows: Iterable[Record]) -> bytes:
    """Those fields of each row. An error goes in the column `note`."""
    noted = ({"note": row.get("error")} | row for row in rows)
    return to_csv(columns, ([row.get(column) for column in columns] for row in noted))


def sureness(answer: Record) -> str:
    """An answer's confidence in words."""
    return f"{answer['confidence']:.1%}" + ", doubtful" * answer["doubtful"]
