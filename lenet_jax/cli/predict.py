"""Say which digit each picture shows."""

import argparse
from typing import TYPE_CHECKING

from lenet_jax.cli import batch, terminal

if TYPE_CHECKING:
    from lenet_jax.reading import Prediction

_COLUMNS = ("path", "label", "confidence", "doubtful", "note")

add_arguments = batch.add_arguments


def run(args: argparse.Namespace) -> int:
    from lenet_jax.reading import predict

    return batch.run_batch(
        args, predict, _record, _show, _COLUMNS, lambda r: [[r[c] for c in _COLUMNS]]
    )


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
    terminal.say(f"{record['path']}: {found}")
