"""Score a run on its test set, or on other data."""

import argparse
import json
from pathlib import Path
from typing import Any

from lenet_jax.cli import flags
from lenet_jax.output import terminal
from lenet_jax.output.files import write_atomically
from lenet_jax.output.text import shortened, to_csv

_WIDEST_MATRIX = 26


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_run_argument(parser)
    flags.add_data_flags(parser)
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument("--csv", type=Path, metavar="FILE", help="write each example's prediction")
    flags.add_force_flag(parser)


def run(args: argparse.Namespace) -> None:
    flags.check_output(args.csv, args.force)
    from lenet_jax.cli.scored import score_run, show_example

    trained, dataset, scores, part = scored = score_run(args.run, args)
    classes, confusion = trained.classes, scores.confusion(len(trained.classes))
    if args.csv:
        paths = [""] * len(dataset) if dataset.paths is None else dataset.paths
        rows = (
            (
                i,
                path,
                classes[label],
                classes[predicted],
                int(label == predicted),
                f"{p:.6f}",
                f"{loss:.6f}",
            )
            for i, (path, loss, label, predicted, p) in enumerate(zip(paths, *scores, strict=True))
        )
        header = ("index", "path", "label", "predicted", "correct", "confidence", "loss")
        write_atomically(args.csv, to_csv(header, rows))
    report = {
        "checkpoint": str(trained.path),
        "epoch": trained.epoch,
        "part": part,
        "examples": len(dataset),
        "loss": scores.mean_loss,
        "accuracy": scores.accuracy,
        "balanced_accuracy": scores.balanced_accuracy,
        "classes": {name: _class_figures(confusion, i) for i, name in enumerate(classes)},
        "confusion": confusion.tolist(),
        "least_certain": int(scores.confidence.argmin()),
    }
    if args.json:
        terminal.say(json.dumps(report))
        return
    scored.introduce()
    terminal.say(
        f"{len(dataset):,} examples  loss {scores.mean_loss:.4f}  accuracy {scores.accuracy:.2%}"
        + f"  balanced accuracy {scores.balanced_accuracy:.2%}" * dataset.is_uneven
    )
    terminal.say()
    terminal.table(
        ("class", "examples", "recall", "precision", "F1"),
        [
            (
                name,
                c["examples"],
                *("-" if c[k] is None else f"{c[k]:.2%}" for k in ("recall", "precision", "f1")),
            )
            for name, c in report["classes"].items()
        ],
    )
    terminal.say()
    _show_confusion(report["confusion"], classes)
    terminal.say()
    terminal.say("The least certain:")
    show_example(trained, dataset, report["least_certain"])


def _class_figures(confusion: Any, i: int) -> dict[str, float | None]:
    right, true, predicted = (
        int(confusion[i, i]),
        int(confusion[i].sum()),
        int(confusion[:, i].sum()),
    )
    return {
        "examples": true,
        "recall": right / true if true else None,
        "precision": right / predicted if predicted else None,
        "f1": 2 * right / (true + predicted) if true + predicted else None,
    }


def _show_confusion(confusion: list[list[int]], classes: tuple[str, ...]) -> None:
    if len(classes) <= _WIDEST_MATRIX:
        terminal.say("Confusion matrix (a row for each true class, a column for each prediction):")
        rows = [(name, *row) for name, row in zip(classes, confusion, strict=True)]
        terminal.table(("", *(shortened(name, 7) for name in classes)), rows)
        return
    terminal.say("The commonest confusions (--json and `lenet-jax plot` give the whole matrix):")
    pairs = [
        (n, i, j) for i, row in enumerate(confusion) for j, n in enumerate(row) if n and i != j
    ]
    rows = [(classes[i], classes[j], n) for n, i, j in sorted(pairs, reverse=True)[:20]]
    terminal.table(("true", "predicted", "examples"), rows, left=2)
