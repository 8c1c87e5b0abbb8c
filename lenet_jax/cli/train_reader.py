"""Train the networks that predict and read use, on synthetic handwriting."""

import argparse
from pathlib import Path

from lenet_jax.cli import flags
from lenet_jax.cli.extras import require
from lenet_jax.cli.train import say_how_to_resume
from lenet_jax.errors import InputError
from lenet_jax.output import terminal
from lenet_jax.training.signals import StoppedError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("network", choices=("digit", "line", "page"))
    parser.add_argument("out", type=Path, help="the folder that gets NETWORK.safetensors")
    parser.add_argument("--sources", type=Path, metavar="DIR", help="more handwriting, and fonts")
    parser.add_argument("--share", type=float, default=1.0, help="of the usual examples (1.0)")
    parser.add_argument("--ckpt-dir", type=Path, default=Path("ckpt/reader"), help="for the run")
    parser.add_argument("--resume", type=Path, metavar="RUN", help="continue an interrupted run")
    parser.add_argument("--from-shipped", action="store_true", help="start from today's weights")
    flags.add_force_flag(parser)


def run(args: argparse.Namespace) -> int:
    target = args.out / f"{args.network}.safetensors"
    if not 0 < args.share <= 4:
        raise InputError("--share must be above 0 and at most 4")
    flags.check_output(target, args.force)
    if args.network != "digit":
        require("skimage", "synthesis")
    from lenet_jax.reading.networks import save_weights, shipped_weights
    from lenet_jax.reading.shipping import training_arguments
    from lenet_jax.training.loop import train

    with terminal.progress_bar() as progress:
        arguments = training_arguments(args.network, args.share, args.sources, progress)
    if args.from_shipped:
        arguments["variables"] = shipped_weights(args.network)
    try:
        trained = train(ckpt_dir=args.ckpt_dir, resume=args.resume or False, **arguments)
    except StoppedError as stopped:
        words = ["train-reader", args.network, str(args.out), f"--share={args.share}"]
        words += [f"--sources={args.sources}"] * bool(args.sources) + ["--force"] * args.force
        words += ["--from-shipped"] * args.from_shipped
        return say_how_to_resume(stopped, words)
    save_weights(trained.variables, target)
    terminal.say(f"Wrote {target}")
    return 0
