"""Make a run from weights that PyTorch saved as safetensors."""

import argparse
from pathlib import Path

from lenet_jax.cli import flags
from lenet_jax.configs import configured
from lenet_jax.output import terminal
from lenet_jax.output.layers import show_layers
from lenet_jax.recipes import RECIPES


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE.safetensors")
    flags.add_recipe_flags(parser, only=("mean", "std", "data", "label_column", "size", "grey"))


def run(args: argparse.Namespace) -> None:
    recipe, changes = configured(args.config, args.recipe, flags.given_settings(args))
    from lenet_jax.exchange.files import imported

    name = changes.pop("name", "")
    base, name = recipe or RECIPES["lenet"], args.name or name
    made, description, mapping = imported(args.file, base, changes, args.ckpt_dir, name)
    terminal.table(("layer", "from"), mapping.items(), left=2)
    recipe = description.recipe
    terminal.say(f"Input: (pixels in 0..1 - {recipe.mean}) / {recipe.std}; see --mean and --std")
    terminal.say("Check the activations and the pools, which PyTorch's files do not hold:")
    show_layers(recipe.network, len(description.classes))
    terminal.say(f"Saved in {made.path}")
