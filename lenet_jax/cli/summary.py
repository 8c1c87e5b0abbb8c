"""Show a network's layers, shapes and parameters."""

import argparse

from lenet_jax.cli import flags
from lenet_jax.configs import configured
from lenet_jax.errors import InputError
from lenet_jax.output.layers import show_layers
from lenet_jax.overrides import override
from lenet_jax.recipes import RECIPES


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", choices=RECIPES, metavar="NAME", help="as --recipe")
    flags.add_network_flags(parser)
    parser.add_argument("--size", type=int, nargs=2, metavar=("H", "W"), help="of the images")
    parser.add_argument("--classes", type=flags.count, default=10, metavar="N", help="outputs (10)")


def run(args: argparse.Namespace) -> None:
    if args.name and args.recipe:
        raise InputError("name the recipe only once")
    base, changes = configured(args.config, args.name or args.recipe, flags.given_settings(args))
    recipe = override(base or RECIPES["lenet"], **changes)
    show_layers(recipe.network, args.classes)
