"""What `predict` and `read` share: going through pictures, and reporting those that are bad."""

import argparse
import json
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from lenet_jax.cli import flags, terminal
from lenet_jax.cores import usable_cores
from lenet_jax.errors import InputError
from lenet_jax.storage import write_atomically
from lenet_jax.text import to_csv

Record = dict[str, Any]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("pictures", nargs="+", metavar="PICTURE", help="files or folders")
    parser.add_argument("--ckpt", type=Path, metavar="RUN", help="classify with a run of your own")
    parser.add_argument("--json", action="store_true", help="print a JSON object for each picture")
    parser.add_argument("--csv", type=Path, metavar="FILE", help="also write the answers as CSV")
    parser.add_argument("--explain", type=Path, metavar="OUT.png", help="draw one picture's stages")
    flags.add_force_flag(parser)


def run_batch(
    args: argparse.Namespace,
    answer: Callable[[str, Any], Any],
    to_record: Callable[[Any], Record],
    show: Callable[[Record], None],
    header: Sequence[str],
    to_rows: Callable[[Record], Iterable[Sequence[object]]],
) -> int:
    """Answer each picture, several at a time but in order, and give the exit status."""
    from lenet_jax import devices
    from lenet_jax.reading.networks import warm_up
    from lenet_jax.runs.trained import load_run

    paths = _expanded(args.pictures)
    if args.explain and len(paths) > 1:
        raise InputError(f"--explain draws one picture, but {len(paths)} were given")
    for output in (args.csv, args.explain):
        flags.check_output(output, args.force)
    devices.start(cpu_devices=1)
    trained = load_run(args.ckpt) if args.ckpt else None

    def attempt(path: str) -> Record:
        try:
            if Path(path).is_dir():
                raise InputError("the folder holds no pictures")
            result = answer(path, trained)
        except InputError as error:
            return {"path": path, "error": str(error).removeprefix(f"{path}: ")}
        if args.explain:
            from lenet_jax.figures.canvas import save_figure
            from lenet_jax.figures.stages import explain

            save_figure(explain(path, result), args.explain)
        return {"path": path, **to_record(result)}

    rows, status = [], 0
    pool = ThreadPoolExecutor(min(usable_cores(), 4))
    if not trained:
        pool.submit(warm_up)  # while the first picture is decoded and searched
    try:
        for record in pool.map(attempt, paths):
            if "error" in record:
                terminal.complain(f"{record['path']}: {record['error']}")
                rows.append((record["path"], *[""] * (len(header) - 2), record["error"]))
                status = 1
                continue
            print(json.dumps(record)) if args.json else show(record)
            rows += to_rows(record)
    finally:
        pool.shutdown(cancel_futures=True)
    if args.csv:
        write_atomically(args.csv, to_csv(header, rows))
    return status


def sureness(answer: Record) -> str:
    """An answer's confidence in words."""
    return f"{answer['confidence']:.1%}" + ", doubtful" * answer["doubtful"]


def _expanded(arguments: list[str]) -> list[str]:
    from lenet_jax.pictures.decode import pictures_in

    return [
        path
        for argument in arguments
        for path in (Path(argument).is_dir() and pictures_in(Path(argument))) or [argument]
    ]
