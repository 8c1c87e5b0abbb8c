"""Read the lines of digits in each picture."""

import argparse
from typing import TYPE_CHECKING

from lenet_jax.cli import batch
from lenet_jax.output import terminal

if TYPE_CHECKING:
    from lenet_jax.reading import Reading

_COLUMNS = ("path", "line", "text", "confidence", "doubtful", "note")

add_arguments = batch.add_arguments


def run(args: argparse.Namespace) -> int:
    from lenet_jax.reading import read

    paths, trained = batch.begin(args)

    def answer(path: str) -> list[batch.Record]:
        reading = read(path, trained)
        batch.explain(args, path, reading)
        return [{"path": path, **_record(reading)}]

    return batch.report(args, batch.answers(paths, answer, True), _show, _COLUMNS, _rows)


def _record(reading: "Reading") -> batch.Record:
    from lenet_jax.reading.digit import NO_DIGIT

    digits = [
        {"label": d.label, "confidence": round(d.confidence, 6), "doubtful": d.doubtful}
        | {"box": d.box, "line": d.line}
        for d in reading.digits
    ]
    return {"lines": reading.lines, "digits": digits, "note": "" if digits else NO_DIGIT}


def _weakest(record: batch.Record) -> list[batch.Record]:
    """Each line's least certain digit."""
    by_line = {d["line"]: d for d in sorted(record["digits"], key=lambda d: -d["confidence"])}
    return [by_line[line] for line in sorted(by_line)]


def _rows(record: batch.Record) -> list[tuple[object, ...]]:
    return [
        (record["path"], weakest["line"] + 1, text, weakest["confidence"], weakest["doubtful"], "")
        for text, weakest in zip(record["lines"], _weakest(record), strict=True)
    ] or [(record["path"], "", "", "", "", record["note"])]


def _show(record: batch.Record) -> None:
    lines = zip(record["lines"], _weakest(record), strict=True)
    for found in [f"{text} ({batch.sureness(weakest)})" for text, weakest in lines] or [
        record["note"]
    ]:
        terminal.say(f"{record['path']}: {found}")
