"""List the recipes, or print one as a file for --config."""

import argparse

from lenet_jax.architecture import summarize
from lenet_jax.configs import to_toml
from lenet_jax.output import terminal
from lenet_jax.recipes import RECIPES, Recipe


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", choices=RECIPES, metavar="NAME")


def run(args: argparse.Namespace) -> None:
    if args.name:
        for line in to_toml(RECIPES[args.name]).splitlines():
            terminal.say(line)
        return
    header = ("recipe", "data", "optimizer", "schedule", "distortions", "rate", "batch", "epochs")
    terminal.table((*header, "parameters"), map(_row, RECIPES.values()), left=5)


def _row(r: Recipe) -> tuple[object, ...]:
    parameters = sum(layer.parameters for layer in summarize(r.network, 10))
    words = (r.name, r.data, r.optimizer, r.schedule, r.distortions)
    return (*words, f"{r.learning_rate:g}", r.batch_size, r.epochs, f"{parameters:,}")
