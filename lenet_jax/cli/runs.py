"""List the runs in a folder, oldest first."""

import argparse
from pathlib import Path

from lenet_jax.cli import terminal
from lenet_jax.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", nargs="?", type=Path, default=Path("ckpt"), help="(ckpt)")


def run(args: argparse.Namespace) -> None:
    from lenet_jax.runs.description import read_description
    from lenet_jax.runs.folder import find_runs

    rows = []
    for found in find_runs(args.folder):
        try:
            recipe = read_description(found.path).recipe
        except InputError as error:
            terminal.remark(f"warning: {error}")
            continue
        saved = max(found.saved_epochs(), default=0)
        accuracy = "".join(f"{row['test_acc']:.2%}" for row in found.metrics()[-1:]) or "-"
        rows.append(
            (found.path.name, recipe.name, recipe.data, f"{saved}/{recipe.epochs}", accuracy)
        )
    terminal.table(("run", "recipe", "data", "epochs", "test_acc"), rows, left=3)
