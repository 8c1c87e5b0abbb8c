"""Train every combination of the values given, and rank them on a validation split."""

import argparse
import os
import statistics
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from lenet_jax.cli import flags
from lenet_jax.cli.train import say_how_to_resume
from lenet_jax.configs import configured
from lenet_jax.errors import InputError
from lenet_jax.output import terminal
from lenet_jax.output.files import write_atomically
from lenet_jax.output.text import to_csv
from lenet_jax.recipes import RECIPES
from lenet_jax.training.signals import StoppedError, stop_on_signal

if TYPE_CHECKING:
    from lenet_jax.training.sweep import Variants


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--seeds", type=flags.count, metavar="N", help="short for --seed 0 ... N-1")
    parser.add_argument("--csv", type=Path, metavar="FILE", help="(ranking.csv beside the runs)")
    flags.add_force_flag(parser)
    parser.add_argument(
        "--resume", nargs="?", const=True, metavar="SWEEP", help="finish this sweep, or the newest"
    )
    flags.add_recipe_flags(parser, many=True)


def run(args: argparse.Namespace) -> int:
    flags.check_output(args.csv, args.force)
    from lenet_jax import devices
    from lenet_jax.data.sources import load_splits
    from lenet_jax.runs.comparing import in_words
    from lenet_jax.runs.folder import dated, new_folder
    from lenet_jax.training import board, sweep
    from lenet_jax.training.report import show_data

    folder = _sweep_to_resume(args) if args.resume else None
    variants, name = (sweep.read_plan(folder)[0], "") if folder else _planned(args)
    if args.tensorboard:
        board.check_installed()
    devices.start()
    with terminal.progress_bar() as progress:
        splits = load_splits(replace(next(iter(variants)), train_examples=0), progress)
    sweep.check_plan(variants, splits)
    show_data(splits)
    if not folder:
        folder = new_folder(args.ckpt_dir, dated(name or "sweep"))
        sweep.write_plan(folder, variants, name, args.tensorboard)
    terminal.say(f"Training {len(variants)} runs on {devices.describe()}, in {folder}")
    with stop_on_signal() as stop, terminal.progress_bar() as progress:
        try:
            outcomes = sweep.sweep(folder, splits, progress, stop)
        except StoppedError as stopped:
            stopped.folder = folder
            return say_how_to_resume(stopped, ["sweep"])
    header = ("rank", *outcomes[0].settings, "runs", "diverged")
    header += ("val_acc", "val_std", "test_acc", "test_std")
    rows = [
        (
            *(
                rank,
                *map(in_words, o.settings.values()),
                len(o.runs),
                len(o.runs) - len(o.validation),
            ),
            *(*_mean_and_spread(o.validation), *_mean_and_spread(o.test)),
        )
        for rank, o in enumerate(outcomes, 1)
    ]
    if outcomes[0].validation:
        write_atomically(args.csv or folder / "ranking.csv", to_csv(header, rows))
    shown = [(*row[:-4], *("-" if x is None else f"{x:.2%}" for x in row[-4:])) for row in rows]
    terminal.table(header, shown, left=len(header) - 6)
    if not outcomes[0].validation:
        raise InputError("every run diverged; try a lower --learning-rate")
    return 0


def _planned(args: argparse.Namespace) -> "tuple[Variants, str]":
    from lenet_jax.training.sweep import grid_of

    grid = flags.given_settings(args)
    if "size" in grid:
        grid["size"] = [tuple(grid["size"])]
    if args.seeds and "seed" in grid:
        raise InputError("give --seeds or --seed, not both")
    grid |= {"seed": range(args.seeds)} if args.seeds else {}
    # The file's settings have one value each, unless a flag takes their place.
    varied = {
        name: values[0] if len(values) == 1 else tuple(values) for name, values in grid.items()
    }
    recipe, settings = configured(args.config, args.recipe, varied)
    name = settings.pop("name", "")
    grid = {setting: [value] for setting, value in settings.items()} | grid
    return grid_of(recipe or RECIPES["lenet"], grid), args.name or name


def _sweep_to_resume(args: argparse.Namespace) -> Path:
    from lenet_jax.runs.folder import SWEEP_MARKER, located

    if flags.given_settings(args) or any(
        [args.seeds, args.recipe, args.config, args.name, args.tensorboard]
    ):
        raise InputError("--resume finishes a sweep as it was planned, and takes no settings")
    if args.resume is not True:
        return located(Path(args.resume))
    if not (plans := sorted(args.ckpt_dir.glob(f"*/{SWEEP_MARKER}"), key=os.path.getmtime)):
        raise InputError(f"{args.ckpt_dir} holds no sweep")
    return plans[-1].parent


def _mean_and_spread(values: list[float]) -> tuple[float | None, float | None]:
    mean = round(statistics.fmean(values), 6) if values else None
    return mean, round(statistics.stdev(values), 6) if len(values) > 1 else None
