"""Compare the runs in a folder, oldest first."""

import argparse
from pathlib import Path

from lenet_jax.errors import InputError
from lenet_jax.output import terminal


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", nargs="?", type=Path, default=Path("ckpt"), help="(ckpt)")


def run(args: argparse.Namespace) -> None:
    from lenet_jax.runs.comparing import compare
    from lenet_jax.runs.description import read_description
    from lenet_jax.runs.folder import find_runs

    sound = []
    for found in find_runs(args.folder):
        try:
            read_description(found.path)
            sound.append(found)
        except InputError as error:
            terminal.remark(f"warning: {error}")
    rows, differing = [], []
    for each in compare(sound):
        differing = [name for name in each.differing if name != "epochs"]
        saved = f"{max(each.run.saved_epochs(), default=0)}/{each.description.recipe.epochs}"
        scores = (f"{each.row[n]:.2%}" if n in each.row else "-" for n in ("val_acc", "test_acc"))
        settings = (each.differing[name] or "-" for name in differing)
        best = each.run.best_epoch() or "-"
        rows.append((each.name, *settings, saved, best, *scores, each.run.path.name))
    header = ("name", *differing, "epochs", "best", "val_acc", "test_acc", "folder")
    terminal.table(header, rows, left=len(header))
