"""Train every combination of the values given, and rank them on a validation split."""

import argparse
import statistics
from pathlib import Path

from lenet_jax.cli import flags
from lenet_jax.errors import InputError
from lenet_jax.output import terminal
from lenet_jax.output.files import write_atomically
from lenet_jax.output.text import to_csv
from lenet_jax.recipes import RECIPES
from lenet_jax.training.signals import StoppedError, stop_on_signal


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--seeds", type=flags.count, metavar="N", help="short for --seed 0 ... N-1")
    parser.add_argument("--csv", type=Path, metavar="FILE", help="(ranking.csv beside the runs)")
    flags.add_force_flag(parser)
    flags.add_recipe_flags(parser, many=True)


def run(args: argparse.Namespace) -> int:
    grid = flags.given_settings(args)
    if "size" in grid:
        grid["size"] = [tuple(grid["size"])]
    if args.seeds and "seed" in grid:
        raise InputError("give --seeds or --seed, not both")
    flags.check_output(args.csv, args.force)
    from lenet_jax import devices
    from lenet_jax.data.sources import load_splits
    from lenet_jax.runs.folder import dated, new_folder
    from lenet_jax.training.report import show_data
    from lenet_jax.training.sweep import grid_of, sweep

    seeds = {"seed": range(args.seeds)} if args.seeds else {}
    variants = grid_of(RECIPES[args.recipe or "lenet"], grid | seeds)
    devices.start()
    with terminal.progress_bar() as progress:
        splits = load_splits(next(iter(variants)), progress)
    show_data(splits)
    folder = new_folder(args.ckpt_dir, dated("sweep"))
    terminal.say(f"Training {len(variants)} runs on {devices.describe()}, in {folder}")
    with stop_on_signal() as stop, terminal.progress_bar() as progress:
        try:
            outcomes = sweep(variants, splits, folder, progress, stop)
        except StoppedError as stopped:
            terminal.say("Stopped, so there is no ranking; only a new sweep will give one.")
            terminal.say("`lenet-jax train --resume RUN` continues any run that had begun.")
            return stopped.status
        finally:
            if not any(folder.iterdir()):
                folder.rmdir()
    header = ("rank", *outcomes[0].settings, "runs", "diverged")
    header += ("val_acc", "val_std", "test_acc", "test_std")
    rows = [
        (
            *(rank, *o.settings.values(), len(o.runs), len(o.runs) - len(o.validation)),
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


def _mean_and_spread(values: list[float]) -> tuple[float | None, float | None]:
    mean = round(statistics.fmean(values), 6) if values else None
    return mean, round(statistics.stdev(values), 6) if len(values) > 1 else None
