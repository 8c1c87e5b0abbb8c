"""Train a network, logging and saving in a new folder under --ckpt-dir."""

import argparse
import shlex
from pathlib import Path
from typing import TYPE_CHECKING

from lenet_jax.cli import flags
from lenet_jax.errors import InputError
from lenet_jax.output import terminal
from lenet_jax.training.signals import StoppedError

if TYPE_CHECKING:
    from lenet_jax.devices import Cluster


def add_arguments(parser: argparse.ArgumentParser) -> None:
    origin = parser.add_mutually_exclusive_group()
    origin.add_argument(
        "--resume", nargs="?", const=True, metavar="RUN", help="continue this run, or the newest"
    )
    origin.add_argument(
        "--init-from", type=Path, metavar="RUN", help="fine-tune this run's weights"
    )
    flags.add_model_flag(parser, "train this Flax module in place of the recipe's network")
    flags.add_recipe_flags(parser)
    hosts = parser.add_argument_group("several hosts (give all three on each)")
    hosts.add_argument("--coordinator", metavar="HOST:PORT", help="an address of the first host")
    hosts.add_argument("--processes", type=flags.count, metavar="N", help="how many take part")
    hosts.add_argument("--process-id", type=int, metavar="N", help="this one, from 0")


def run(args: argparse.Namespace) -> int:
    cluster = _cluster(args)
    from lenet_jax.training.loop import train

    try:
        train(
            args.recipe,
            args.ckpt_dir,
            model=args.model,
            init_from=args.init_from,
            resume=args.resume == "" or args.resume or False,
            config=args.config,
            name=args.name,
            tensorboard=args.tensorboard,
            cluster=cluster,
            **flags.given_settings(args),
        )
    except StoppedError as stopped:
        return say_how_to_resume(
            stopped, ["train", *(["--model", args.model] if args.model else [])]
        )
    return 0


def say_how_to_resume(stopped: StoppedError, words: list[str]) -> int:
    """Print the command, which starts with `words`, and give the exit status."""
    if stopped.folder:
        terminal.say(
            f"Resume with: lenet-jax {shlex.join([*words, '--resume', str(stopped.folder)])}"
        )
    return stopped.status


def _cluster(args: argparse.Namespace) -> "Cluster | None":
    given = (args.coordinator, args.processes, args.process_id)
    if given == (None, None, None):
        return None
    if None in given or not 0 <= args.process_id < args.processes:
        raise InputError("give --coordinator, --processes and a --process-id below that number")
    if not args.coordinator.rpartition(":")[2].isdecimal():
        raise InputError("--coordinator must be HOST:PORT")
    from lenet_jax.devices import Cluster

    return Cluster(*given)
