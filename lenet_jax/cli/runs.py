"""List the runs in a folder, oldest first."""

import argparse
from pathlib import Path

from lenet_jax.errors import InputError
from lenet_jax.output import terminal


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", nargs="?", type=Path, default=Path("ckpt"), help="(ckpt)")


def run(args: argparse.Namespace) -> None:
    from lenet_jax.runs.description import read_description
    from lenet_jax.runs.folder import find_runs

    rows = []
    for found in find_runs(args.folder):
        try:
            description = read_description(found.path)
        except InputError as error:
            terminal.remark(f"warning: {error}")
            continue
        recipe = description.recipe
        name = description.supplied.get("model", recipe.name)
        saved = max(found.saved_epochs(), default=0)
        accuracy = next(
            (f"{r['test_acc']:.2%}" for r in found.metrics()[-1:] if "test_acc" in r), "-"
        )
        rows.append((found.path.name, name, recipe.data, f"{saved}/{recipe.epochs}", accuracy))
    terminal.table(("run", "recipe", "data", "epochs", "test_acc"), rows, left=3)
