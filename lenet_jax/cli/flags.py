"""Flags that several commands share. Those for a recipe's settings come from its fields."""

import argparse
from pathlib import Path
from typing import Any

from lenet_jax.errors import InputError
from lenet_jax.overrides import NETWORK_SETTINGS
from lenet_jax.recipes import RECIPES, SETTINGS, flag


def add_network_flags(parser: argparse.ArgumentParser, many: bool = False) -> None:
    """`--recipe`, and the flags that change its network. With `many`, each takes a list."""
    parser.add_argument("--recipe", choices=RECIPES, metavar="NAME", help="see `lenet-jax recipes`")
    group = parser.add_argument_group("the network (the default is the recipe's)")
    for name in ("activation", "pooling"):
        group.add_argument(flag(name), choices=NETWORK_SETTINGS[name], nargs="+" if many else None)
    shape: dict[str, Any] = {"nargs": "*"} if many else {"nargs": "?", "const": True}
    group.add_argument(
        "--batch-norm", type=_on_or_off, metavar="{on,off}", help="after each convolution", **shape
    )
    group.add_argument(
        "--no-batch-norm", dest="batch_norm", action="store_const", const=[False] if many else False
    )


def add_recipe_flags(parser: argparse.ArgumentParser, many: bool = False) -> None:
    """A flag for every setting of a recipe, and `--ckpt-dir`."""
    parser.add_argument(
        "--ckpt-dir", type=Path, default=Path("ckpt"), metavar="DIR", help="where runs go (ckpt)"
    )
    add_network_flags(parser, many)
    group = parser.add_argument_group("training (the default is the recipe's; lenet's is shown)")
    for name, setting in SETTINGS.items():
        choices, kind = setting.metadata["choices"], type(setting.default)
        about = setting.metadata["about"] + f" ({setting.default})" * (setting.default != "")
        group.add_argument(
            flag(name),
            type=kind,
            choices=choices,
            metavar=None if choices else {str: "SOURCE", int: "N", float: "X"}[kind],
            nargs="+" if many else None,
            help=about.replace("%", "%%"),
        )


def given_settings(args: argparse.Namespace) -> dict[str, Any]:
    """The settings that were given as flags."""
    given = {name: getattr(args, name, None) for name in (*NETWORK_SETTINGS, *SETTINGS)}
    return {name: [True] if v == [] else v for name, v in given.items() if v is not None}


def add_run_argument(parser: argparse.ArgumentParser) -> None:
    """The run to use."""
    parser.add_argument(
        "run",
        nargs="?",
        type=Path,
        default=Path("ckpt"),
        help="a folder of runs (the newest is taken), a run or one epoch's folder (ckpt)",
    )


def add_data_flag(parser: argparse.ArgumentParser) -> None:
    """`--data`, for commands that use a trained run."""
    parser.add_argument(
        "--data", default="", metavar="SOURCE", help="instead of the run's test set"
    )


def add_force_flag(parser: argparse.ArgumentParser) -> None:
    """`--force`, which `check_output` obeys."""
    parser.add_argument("--force", action="store_true", help="replace files that already exist")


def check_output(path: Path | None, force: bool) -> None:
    """Refuse, before any work is done, to write where that would fail or destroy something."""
    if path is None:
        return
    if path.is_dir():
        raise InputError(f"{path} is a folder, not a file")
    if path.exists() and not force:
        raise InputError(f"{path} already exists: add --force to replace it")
    path.parent.mkdir(parents=True, exist_ok=True)


def count(text: str) -> int:
    """An argument type for whole numbers from 1 up."""
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def _on_or_off(text: str) -> bool:
    if text not in ("on", "off"):
        raise argparse.ArgumentTypeError("must be on or off")
    return text == "on"
