"""What `predict` and `read` share: going through pictures, and reporting those that are bad."""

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
    from lenet_jax.runs.trained import Trained

Record = dict[str, Any]


def add_arguments(parser: argparse.ArgumentParser, about: str = "files or folders") -> None:
    parser.add_argument("pictures", nargs="+", metavar="PICTURE", help=about)
    flags.add_ckpt_flags(parser)
    parser.add_argument("--json", action="store_true", help="print a JSON object for each picture")
    parser.add_argument("--csv", type=Path, metavar="FILE", help="also write the answers as CSV")
    parser.add_argument("--explain", type=Path, metavar="OUT.png", help="draw one picture's stages")
    flags.add_force_flag(parser)


def begin(args: argparse.Namespace) -> "tuple[list[str], Trained | None]":
    """Check the outputs, and give the paths (for a folder, its pictures) and any run named."""
    from lenet_jax.pictures.listing import pictures_in

    paths = [
        path
        for given in args.pictures
        for path in (Path(given).is_dir() and pictures_in(Path(given))) or [given]
    ]
    if args.explain and len(paths) > 1:
        raise InputError(f"--explain draws one picture, but {len(paths)} were given")
    for output in (args.csv, args.explain):
        flags.check_output(output, args.force)
    return paths, flags.load_ckpt(args)


def answers(
    paths: list[str], answer: Callable[[str], Iterable[Record]], warm_up_reader: bool
) -> Iterator[Record]:
    """Each path's records, or its error, worked out several at a time but given in order."""
    import joblib

    from lenet_jax.reading.networks import warm_up

    def attempt(path: str) -> Iterable[Record]:
        try:
            if Path(path).is_dir():
                raise InputError("the folder holds no pictures")
            return answer(path)
        except InputError as error:
            return [{"path": path, "error": with_flags(str(error)).removeprefix(f"{path}: ")}]

    pool = ThreadPoolExecutor(min(joblib.cpu_count(), 4))
    if warm_up_reader:
        pool.submit(warm_up)  # while the first picture is decoded and searched
    try:
        for records in pool.map(attempt, paths):
            yield from records
    finally:
        pool.shutdown(cancel_futures=True)


def explain(args: argparse.Namespace, path: str, result: Any) -> None:
    """Draw how a picture was read, if that was asked for."""
    if args.explain:
        from lenet_jax.figures import canvas, stages

        canvas.save_figure(stages.explain(path, result), args.explain)


def report(
    args: argparse.Namespace,
    records: Iterable[Record],
    show: Callable[[Record], None],
    header: Sequence[str],
    to_rows: Callable[[Record], Iterable[Sequence[object]]],
) -> int:
    """Print the records, write the CSV unless every one failed, and give the exit status."""
    rows, failures, any_answer = [], 0, False
    for record in records:
        if "error" in record:
            terminal.remark(f"error: {record['path']}: {record['error']}")
            rows.append((record["path"], *[""] * (len(header) - 2), record["error"]))
            failures += 1
            continue
        terminal.say(json.dumps(record)) if args.json else show(record)
        any_answer = True
        if args.csv:
            rows += to_rows(record)
        elif terminal.nobody_listens():
            break
    if args.csv and any_answer:
        write_atomically(args.csv, to_csv(header, rows))
    return int(failures > 0)


def sureness(answer: Record) -> str:
    """An answer's confidence in words."""
    return f"{answer['confidence']:.1%}" + ", doubtful" * answer["doubtful"]
