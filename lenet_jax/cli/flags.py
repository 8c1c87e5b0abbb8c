"""Flags that several commands share. Those for a recipe's settings come from its fields."""

import argparse
import os
import threading
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lenet_jax.errors import InputError, flag
from lenet_jax.recipes import RECIPES, SETTINGS
from lenet_jax.redesigning import NETWORK_SETTINGS

if TYPE_CHECKING:
    from lenet_jax.reading.spelling import Options

_PLACEHOLDERS = {str: "SOURCE", int: "N", float: "X"}


def add_network_flags(parser: argparse.ArgumentParser, many: bool = False) -> None:
    """`--recipe`, and the flags that change its network. With `many`, each takes a list."""
    parser.add_argument("--recipe", choices=RECIPES, metavar="NAME", help="see `lenet-jax recipes`")
    parser.add_argument(
        "--config", type=Path, metavar="FILE.toml", help="settings; flags override it"
    )
    group = parser.add_argument_group("the network (the default is the recipe's)")
    kinds = {"kernel": int, "padding": _padding, "dropout": float}
    for name, about in NETWORK_SETTINGS.items():
        shape: dict[str, Any] = {"nargs": "+"} if many else {}
        if name == "batch_norm":
            _add_switch(group, name, about, many)
            continue
        if name in ("channels", "features"):
            shape = {"nargs": "*", "type": int, "action": "append" if many else "store"}
            about += "; repeat the flag to compare" * many
        elif name == "padding":
            shape = {"nargs": "*"} if many else {"nargs": "?", "const": "same"}
        shape.setdefault("type", kinds.get(name, str))
        placeholder = {int: "N", float: "X"}.get(shape["type"], "NAME")
        group.add_argument(flag(name), metavar=placeholder, help=about, **shape)


def add_recipe_flags(
    parser: argparse.ArgumentParser, many: bool = False, only: Collection[str] = ()
) -> None:
    """A flag for every setting of a recipe, or `only` for some, and for where the run goes."""
    parser.add_argument(
        "--ckpt-dir", type=Path, default=Path("ckpt"), metavar="DIR", help="where runs go (ckpt)"
    )
    parser.add_argument("--name", help="a label, by which ckpt/NAME finds it again")
    if not only:
        parser.add_argument("--tensorboard", action="store_true", help="write curves for it too")
    add_network_flags(parser, many)
    group = parser.add_argument_group("training (the default is the recipe's; lenet's is shown)")
    for name in only or SETTINGS:
        setting = SETTINGS[name]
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
    # In a sweep a switch may come without values; a list of layers may simply be empty.
    switched = {
        n: [True] for n, v in given.items() if v == [] and n not in ("channels", "features")
    }
    return {name: value for name, value in given.items() if value is not None} | switched


def add_run_argument(parser: argparse.ArgumentParser) -> None:
    """The run to use."""
    parser.add_argument(
        "run",
        nargs="?",
        type=Path,
        default=Path("ckpt"),
        help="a folder of runs (the newest is taken), a run or one epoch's folder (ckpt)",
    )
    add_epoch_flag(parser)


def add_epoch_flag(parser: argparse.ArgumentParser) -> None:
    """`--epoch`."""
    about = "of the run (the best if it had a validation set, or else the last)"
    parser.add_argument("--epoch", metavar="best|last|N", help=about)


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
    add_epoch_flag(parser)
    add_model_flag(parser)
    parser.set_defaults(chars=None, pattern=None)
    if whole_numbers:
        parser.add_argument("--chars", help="the only characters to expect, such as 0123456789")
        parser.add_argument("--pattern", metavar="REGEX", help="mark what does not fit it")


def reading_options(args: argparse.Namespace) -> "Options":
    """Start JAX for reading pictures, and load the networks that the flags name."""
    from lenet_jax import devices
    from lenet_jax.reading.spelling import options_of
    from lenet_jax.reading.stretches import warm_up
    from lenet_jax.runs.trained import load_run

    if (args.model or args.epoch) and not args.ckpt:
        raise InputError(f"--{'model' if args.model else 'epoch'} needs --ckpt, the run to use")
    devices.start(cpu_devices=1)
    run = load_run(args.ckpt, args.model, epoch=args.epoch) if args.ckpt else None
    options = options_of(run, args.reader, args.chars, args.pattern)
    threading.Thread(target=warm_up, args=[options.network]).start()
    return options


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


def _padding(text: str) -> int | str:
    return int(text) if text.isdecimal() else text


def _on_or_off(text: str) -> bool:
    if text not in ("on", "off"):
        raise argparse.ArgumentTypeError("must be on or off")
    return text == "on"
