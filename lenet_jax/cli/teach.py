"""Teach the reader your own handwriting, from a list of pictures and their text."""

import argparse
import shlex
from pathlib import Path

from lenet_jax.cli import flags
from lenet_jax.cli.train import say_how_to_resume
from lenet_jax.output import terminal
from lenet_jax.training.signals import StoppedError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("rows", type=Path, help="a list of path,text; each picture is one line")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="gets the run")
    parser.add_argument("--epochs", type=flags.count, metavar="N", help="passes over the rows (12)")
    parser.add_argument(
        "--seed", type=int, metavar="N", help="for the order and the variations (0)"
    )
    parser.add_argument(
        "--resume", nargs="?", const=True, metavar="RUN", help="continue this run, or the newest"
    )


def run(args: argparse.Namespace) -> int:
    from lenet_jax.reading.teaching import teach

    settings = {"epochs": args.epochs, "seed": args.seed, "resume": args.resume or False}
    try:
        taught = teach(args.rows, args.out, **settings)
    except StoppedError as stopped:
        return say_how_to_resume(stopped, ["teach", str(args.rows), "--out", str(args.out)])
    before, after = (
        f"{right:,} ({right / taught.held_out:.1%})"
        for right in (taught.right_before, taught.right_after)
    )
    terminal.say(
        f"Of {taught.held_out:,} held-out pictures, right before: {before}; after: {after}"
    )
    terminal.say(f"Read with: lenet-jax read PICTURE --reader {shlex.quote(str(args.out))}")
    return 0
