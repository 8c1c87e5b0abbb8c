"""Show a network's layers, shapes and parameters."""

import argparse

from lenet_jax.architecture import Architecture, summarize
from lenet_jax.cli import flags, terminal
from lenet_jax.errors import InputError
from lenet_jax.overrides import override
from lenet_jax.recipes import RECIPES


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", choices=RECIPES, metavar="NAME", help="as --recipe")
    flags.add_network_flags(parser)
    parser.add_argument("--classes", type=flags.count, default=10, metavar="N", help="outputs (10)")


def run(args: argparse.Namespace) -> None:
    if args.name and args.recipe:
        raise InputError("name the recipe only once")
    recipe = override(RECIPES[args.name or args.recipe or "lenet"], **flags.given_settings(args))
    show_layers(recipe.network, args.classes)


def show_layers(network: Architecture, num_classes: int) -> None:
    """Print the layer table."""
    layers = summarize(network, num_classes)
    rows = [
        (r.name, r.description, "x".join(map(str, r.shape)), f"{r.parameters:,}") for r in layers
    ]
    total = ("total", "", "", f"{sum(layer.parameters for layer in layers):,}")
    terminal.table(("layer", "", "output", "parameters"), [*rows, total], left=2)
