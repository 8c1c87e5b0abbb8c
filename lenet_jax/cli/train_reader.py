"""Train the networks that predict and read use, on synthetic handwriting."""

import argparse
import contextlib
import shlex
from pathlib import Path
from typing import TYPE_CHECKING

from lenet_jax.cli import flags, terminal
from lenet_jax.cli.train import follow, reopen
from lenet_jax.errors import InputError

if TYPE_CHECKING:
    from lenet_jax.data.sources import Splits


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("network", choices=("digit", "line"))
    parser.add_argument("out", type=Path, help="gets the weights, in a folder named as the network")
    parser.add_argument("--share", type=float, default=1.0, help="of the usual examples (1.0)")
    parser.add_argument("--ckpt-dir", type=Path, default=Path("ckpt/reader"), help="for the run")
    parser.add_argument("--resume", type=Path, metavar="RUN", help="continue an interrupted run")
    flags.add_force_flag(parser)


def run(args: argparse.Namespace) -> int:
    from lenet_jax import devices
    from lenet_jax.reading.teaching import LESSONS, ship
    from lenet_jax.runs.folder import dated, find_runs
    from lenet_jax.runs.trained import load_run
    from lenet_jax.training.launch import new_member, resumed_member

    target = args.out / args.network
    if not 0 < args.share <= 4:
        raise InputError("--share must be above 0 and at most 4")
    if target.exists() and not args.force:
        raise InputError(f"{target} already exists: add --force to replace it")
    again = ["train-reader", args.network, str(args.out), f"--share={args.share}"]
    with contextlib.ExitStack() as held:
        if args.resume:
            found = find_runs(args.resume)[-1]
            resumption = reopen(found, args.network, {}, held)
            member = resumed_member(found, resumption, splits := _examples(args))
        else:
            devices.start()
            recipe, splits = LESSONS[args.network][0], _examples(args)
            member = new_member(recipe, splits, args.ckpt_dir, dated(args.network))
            held.enter_context(member.locked())
        status = follow(member, splits, shlex.join(again + ["--force"] * args.force))
    assert member.run
    if not status:
        ship(load_run(member.run.path), target)
        terminal.say(f"Wrote {target}")
    return status


def _examples(args: argparse.Namespace) -> "Splits":
    from lenet_jax.reading.teaching import synthesize

    with terminal.progress_bar() as progress:
        return synthesize(args.network, args.share, progress)
