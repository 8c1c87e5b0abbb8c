"""Flags that several commands share. Those for a recipe's settings come from its fields."""

import argparse
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lenet_jax.errors import InputError, flag
from lenet_jax.overrides import NETWORK_SETTINGS
from lenet_jax.recipes import RECIPES, SETTINGS

if TYPE_CHECKING:
    from lenet_jax.reading.spelling import Options

_PLACEHOLDERS = {str: "SOURCE", int: "N", float: "X"}


def add_network_flags(parser: argparse.ArgumentParser, many: bool = False) -> None:
    """`--recipe`, and the flags that change its network. With `many`, each takes a list."""
    parser.add_argument("--recipe", choices=RECIPES, metavar="NAME", help="see `lenet-jax recipes`")
    group = parser.add_argument_group("the network (the default is the recipe's)")
    for name in ("activation", "pooling"):
        group.add_argument(flag(name), choices=NETWORK_SETTINGS[name], nargs="+" if many else None)
    _add_switch(group, "batch_norm", "after each convolution", many)


def add_recipe_flags(parser: argparse.ArgumentParser, many: bool = False) -> None:
    """A flag for every setting of a recipe, and `--ckpt-dir`."""
    parser.add_argument(
        "--ckpt-dir", type=Path, default=Path("ckpt"), metavar="DIR", help="where runs go (ckpt)"
    )
    add_network_flags(parser, many)
    group = parser.add_argument_group("training (the default is the recipe's; lenet's is shown)")
    for name, setting in SETTINGS.items():
        choices, kind = setting.metadata["choices"], type(setting.default)
        about = setting.metadata["about"] + f" ({setting.default})" * (
            setting.default not in ("", ())
        )
        if kind is bool:
            _add_switch(group, name, setting.metadata["about"], many)
        elif kind is tuple:
            group.add_argument(flag(name), type=int, nargs=2, metavar=("H", "W"), help=about)
        else:
            placeholder = "NAME" if name == "label_column" else _PLACEHOLDERS[kind]
            group.add_argument(
                flag(name),
                type=kind,
                choices=choices,
                metavar=None if choices else placeholder,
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


def add_model_flag(
    parser: argparse.ArgumentParser, about: str = "the module, if the run was trained with your own"
) -> None:
    """`--model`."""
    parser.add_argument("--model", metavar="FILE.py:NAME", help=about)


def add_data_flags(parser: argparse.ArgumentParser) -> None:
    """For commands that score a run: on which examples, and with whose module."""
    parser.add_argument("--data", metavar="SOURCE", help="instead of the run's own data")
    parser.add_argument(
        "--part",
        choices=("test", "validation", "training"),
        default="test",
        help="which examples to score; test ones are those that the run has not met (test)",
    )
    about = SETTINGS["label_column"].metadata["about"]
    parser.add_argument("--label-column", default="", metavar="NAME", help=about)
    add_model_flag(parser)


def add_reader_flags(parser: argparse.ArgumentParser, whole_numbers: bool = True) -> None:
    """For commands that read pictures: with what, and what to expect. See `reading_options`."""
    parser.add_argument("--reader", type=Path, metavar="DIR", help="read with what `teach` made")
    parser.add_argument("--ckpt", type=Path, metavar="RUN", help="classify with a run of your own")
    add_model_flag(parser)
    parser.set_defaults(chars=None, pattern=None)
    if whole_numbers:
        parser.add_argument("--chars", help="the only characters to expect, such as 0123456789")
        parser.add_argument("--pattern", metavar="REGEX", help="mark what does not fit it")


def reading_options(args: argparse.Namespace) -> "Options":
    """Start JAX for reading pictures, and load the networks that the flags name."""
    from lenet_jax import devices
    from lenet_jax.reading.spelling import options_of
    from lenet_jax.runs.trained import load_run

    if args.model and not args.ckpt:
        raise InputError("--model needs --ckpt, the run that holds its weights")
    devices.start(cpu_devices=1)
    run = load_run(args.ckpt, args.model) if args.ckpt else None
    return options_of(run, args.reader, args.chars, args.pattern)


def add_force_flag(parser: argparse.ArgumentParser) -> None:
    """`--force`, which `check_output` obeys."""
    parser.add_argument("--force", action="store_true", help="replace files that already exist")


def check_output(path: Path | None, force: bool) -> None:
    """Refuse, before any work is done, to write where that would fail or destroy something."""
    if path is None:
        return
    if path.is_dir():
        raise InputError(f"{path} is a folder, not a file")
    if path.is_file() and not force:
        raise InputError(f"{path} already exists: add --force to replace it")
    nearest = next(folder for folder in path.absolute().parents if folder.exists())
    if not path.exists() and not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise InputError(
            f"{path} cannot be written, since {nearest} is no folder that you may change"
        )


def count(text: str) -> int:
    """An argument type for whole numbers from 1 up."""
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def _add_switch(group: Any, name: str, about: str, many: bool) -> None:
    """`--name`, `--no-name`, and `--name on off` for a sweep."""
    shape = {"nargs": "*"} if many else {"nargs": "?", "const": True}
    group.add_argument(flag(name), type=_on_or_off, metavar="{on,off}", help=about, **shape)
    off = [False] if many else False
    group.add_argument(flag(f"no_{name}"), dest=name, action="store_const", const=off)


def _on_or_off(text: str) -> bool:
    if text not in ("on", "off"):
        raise argparse.ArgumentTypeError("must be on or off")
    return text == "on"
