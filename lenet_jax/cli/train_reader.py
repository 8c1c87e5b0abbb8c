"""Train the networks that predict and read use, on synthetic handwriting."""

import argparse
from pathlib import Path

from lenet_jax.cli import flags
from lenet_jax.cli.train import say_how_to_resume
from lenet_jax.errors import InputError
from lenet_jax.output import terminal
from lenet_jax.training.signals import StoppedError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("network", choices=("digit", "line"))
    parser.add_argument("out", type=Path, help="gets the weights, in a folder named as the network")
    parser.add_argument("--share", type=float, default=1.0, help="of the usual examples (1.0)")
    parser.add_argument("--ckpt-dir", type=Path, default=Path("ckpt/reader"), help="for the run")
    parser.add_argument("--resume", type=Path, metavar="RUN", help="continue an interrupted run")
    flags.add_force_flag(parser)


def run(args: argparse.Namespace) -> int:
    from lenet_jax.reading.teaching import NETWORKS, ship, synthesize
    from lenet_jax.training.loop import train

    target = args.out / args.network
    if not 0 < args.share <= 4:
        raise InputError("--share must be above 0 and at most 4")
    if target.exists() and not args.force:
        raise InputError(f"{target} already exists: add --force to replace it")
    with terminal.progress_bar() as progress:
        splits = synthesize(args.network, args.share, progress)
    try:
        recipe = NETWORKS[args.network].recipe
        trained = train(recipe, args.ckpt_dir, data=splits, resume=args.resume or False)
    except StoppedError as stopped:
        words = ["train-reader", args.network, str(args.out), f"--share={args.share}"]
        return say_how_to_resume(stopped, words + ["--force"] * args.force)
    ship(trained, target)
    terminal.say(f"Wrote {target}")
    return 0
