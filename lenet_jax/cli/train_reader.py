"""Train the networks that predict and read use, on synthetic handwriting."""

import argparse
import contextlib
import shlex
from pathlib import Path

from lenet_jax.cli import flags, terminal
from lenet_jax.cli.train import follow
from lenet_jax.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("network", choices=("digit", "line"))
    parser.add_argument("out", type=Path, help="gets the weights, in a folder named as the network")
    parser.add_argument("--share", type=float, default=1.0, help="of the usual examples (1.0)")
    parser.add_argument("--ckpt-dir", type=Path, default=Path("ckpt/reader"), help="for the run")
    parser.add_argument("--resume", type=Path, metavar="RUN", help="continue an interrupted run")
    flags.add_force_flag(parser)


def run(args: argparse.Namespace) -> int:
    from lenet_jax import devices
    from lenet_jax.reading.teaching import LESSONS, ship, synthesize
    from lenet_jax.runs.folder import dated, find_runs
    from lenet_jax.runs.trained import load_run
    from lenet_jax.training.launch import find_resumption, new_member, resumed_member

    target = args.out / args.network
    if not 0 < args.share <= 4:
        raise InputError("--share must be above 0 and at most 4")
    if target.exists() and not args.force:
        raise InputError(f"{target} already exists: add --force to replace it")
    devices.start()
    found = find_runs(args.resume)[-1] if args.resume else None
    with terminal.progress_bar() as progress:
        splits = synthesize(args.network, args.share, progress)
    again = ["train-reader", args.network, str(args.out), f"--share={args.share}", "--force"]
    with found.locked() if found else contextlib.nullcontext():
        if found:
            member = resumed_member(found, find_resumption(found, {}), splits)
        else:
            member = new_member(
                LESSONS[args.network][0], splits, args.ckpt_dir, dated(args.network)
            )
        status = follow(member, splits, shlex.join(again))
    assert member.run
    if not status:
        ship(load_run(member.run.path), target)
        terminal.say(f"Wrote {target}")
    return status
