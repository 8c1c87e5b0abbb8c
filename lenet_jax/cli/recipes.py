"""List the recipes."""

import argparse

from lenet_jax.architecture import summarize
from lenet_jax.output import terminal
from lenet_jax.recipes import RECIPES, Recipe


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """There are none."""


def run(args: argparse.Namespace) -> None:
    header = ("recipe", "data", "optimizer", "schedule", "distortions", "rate", "batch", "epochs")
    terminal.table((*header, "parameters"), map(_row, RECIPES.values()), left=5)


def _row(r: Recipe) -> tuple[object, ...]:
    parameters = sum(layer.parameters for layer in summarize(r.network, 10))
    words = (r.name, r.data, r.optimizer, r.schedule, r.distortions)
    return (*words, f"{r.learning_rate:g}", r.batch_size, r.epochs, f"{parameters:,}")
