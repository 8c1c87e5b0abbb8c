"""Train a network, logging and saving in a new folder under --ckpt-dir."""

import argparse
import contextlib
import os
import shlex
import sys
import time
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lenet_jax.cli import flags, terminal
from lenet_jax.cli.signals import stop_on_signal
from lenet_jax.cli.summary import show_layers
from lenet_jax.errors import InputError
from lenet_jax.overrides import override
from lenet_jax.recipes import RECIPES

if TYPE_CHECKING:
    from lenet_jax.data.sources import Splits
    from lenet_jax.devices import Cluster
    from lenet_jax.runs.folder import Run
    from lenet_jax.training.launch import Member, Resumption


def add_arguments(parser: argparse.ArgumentParser) -> None:
    origin = parser.add_mutually_exclusive_group()
    origin.add_argument(
        "--resume", nargs="?", const="", metavar="RUN", help="continue this run, or the newest"
    )
    origin.add_argument(
        "--init-from", type=Path, metavar="RUN", help="fine-tune this run's weights"
    )
    flags.add_recipe_flags(parser)
    hosts = parser.add_argument_group("several hosts (give all three on each)")
    hosts.add_argument("--coordinator", metavar="HOST:PORT", help="an address of the first host")
    hosts.add_argument("--processes", type=flags.count, metavar="N", help="how many take part")
    hosts.add_argument("--process-id", type=int, metavar="N", help="this one, from 0")


def run(args: argparse.Namespace) -> int:
    with contextlib.ExitStack() as held:
        if args.process_id:  # the first host speaks for all
            held.enter_context(
                contextlib.redirect_stdout(held.enter_context(open(os.devnull, "w")))
            )
        member, splits = (_begin if args.resume is None else _resume)(args, held)
        return follow(member, splits)


def follow(member: "Member", splits: "Splits", command: str = "train") -> int:
    """Train a run to its end, printing as it goes, and give the exit status."""
    from lenet_jax.training.loop import Diverged, Logged, StoppedError, run_epochs

    folder = member.run.path if member.run else ""
    with stop_on_signal() as stop, terminal.progress_bar() as progress:
        _introduce(member, splits)
        started = time.monotonic()
        try:
            for event in run_epochs([member], splits, stop):
                if isinstance(event, Diverged):
                    raise InputError(event.message)
                if isinstance(event, Logged):
                    terminal.say("  ".join(_cell(*item) for item in event.row.items()))
                elif sys.stdout.isatty():
                    progress("Training", event.step, member.state.total_steps)
        except StoppedError:
            saved = member.run.saved_epochs() if member.run else []
            terminal.say(
                f"Stopped; epoch {saved[-1]} is saved." if saved else "Stopped in epoch 1."
            )
            terminal.say(f"Resume with: lenet-jax {command} --resume {shlex.quote(str(folder))}")
            return stop.status
    terminal.say(f"Finished in {time.monotonic() - started:.1f} s. Saved in {folder}")
    return 0


def reopen(
    run: "Run",
    recipe_name: str | None,
    changes: dict[str, Any],
    held: contextlib.ExitStack,
    cluster: "Cluster | None" = None,
) -> "Resumption":
    """Lock a run, find where it can go on from, and start the devices that it had."""
    from lenet_jax import devices
    from lenet_jax.training.launch import find_resumption

    if not (cluster and cluster.rank):
        held.enter_context(run.locked())
    resumption = find_resumption(run, changes)
    description = resumption.description
    if recipe_name not in (None, own := description.recipe.name):
        raise InputError(f"{run.path} follows the recipe {own}, not {recipe_name}")
    for damage in resumption.damage:
        terminal.remark(f"warning: {damage}; falling back to epoch {resumption.epoch}")
    # The order of a sum, and so its last bits, depend on the number of devices.
    same_layout = description.platform == "cpu" and not cluster
    devices.start(description.devices if same_layout else None, cluster)
    return resumption


def _begin(args: argparse.Namespace, held: contextlib.ExitStack) -> "tuple[Member, Splits]":
    changes, cluster = flags.given_settings(args), _cluster(args)
    recipe = RECIPES[args.recipe or "lenet"]
    if not args.init_from:
        recipe = override(recipe, **changes)

    from lenet_jax import devices
    from lenet_jax.data.sources import load_splits
    from lenet_jax.runs.folder import dated
    from lenet_jax.runs.trained import load_run
    from lenet_jax.training.launch import check_warmup, new_member

    devices.start(cluster=cluster)
    parent = load_run(args.init_from) if args.init_from else None
    if parent:
        terminal.say(f"Starting from {parent.path}")
        inherited = {
            name: getattr(parent.recipe, name) for name in ("data", "test_data", "mean", "std")
        }
        recipe = override(replace(recipe, **inherited) if args.recipe else parent.recipe, **changes)
    with terminal.progress_bar() as progress:
        splits = load_splits(recipe, progress, parent.description.preparation if parent else None)
    if "warmup_steps" in changes:
        check_warmup(recipe, len(splits.train))
    member = new_member(recipe, splits, args.ckpt_dir, dated(recipe.name), parent)
    held.enter_context(member.locked())
    return member, splits


def _resume(args: argparse.Namespace, held: contextlib.ExitStack) -> "tuple[Member, Splits]":
    from lenet_jax.data.sources import load_splits
    from lenet_jax.runs.folder import find_runs
    from lenet_jax.training.launch import resumed_member

    cluster, path = _cluster(args), Path(args.resume)
    is_name = not args.resume or (not path.exists() and (args.ckpt_dir / path).exists())
    run = find_runs(args.ckpt_dir / path if is_name else path)[-1]
    resumption = reopen(run, args.recipe, flags.given_settings(args), held, cluster)
    description = resumption.description
    with terminal.progress_bar() as progress:
        splits = load_splits(description.recipe, progress, description.preparation)
    member = resumed_member(run, resumption, splits)
    if member.epoch == description.recipe.epochs:
        terminal.say(f"{run.path} has finished its {member.epoch} epochs")
    else:
        terminal.say(f"Resuming {run.path} after epoch {member.epoch}")
    return member, splits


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


def _introduce(member: "Member", splits: "Splits") -> None:
    from lenet_jax import devices
    from lenet_jax.evaluation import blocks_of, score_blocks

    recipe, state, classes = member.description.recipe, member.state, member.description.classes
    terminal.say(f"Device: {devices.describe()}")
    sizes = f"{len(splits.train):,} training, {len(splits.test):,} test"
    sizes += f", {len(splits.validation):,} validation" if splits.validation else ""
    terminal.say(f"Data: {recipe.data} ({sizes}; {len(classes)} classes)")
    if splits.test_is_held_out:
        terminal.say("It has no test set, so a seeded tenth of each class is held out as one.")
    if member.run and not member.epoch:
        terminal.say(f"Run: {member.run.path}")
        show_layers(recipe.network, len(classes))
        scores = score_blocks(state.model, state.recipe, state.variables, blocks_of(splits.test))
        cells = _cell("test_loss", scores.mean_loss), _cell("test_acc", scores.accuracy)
        weights = "inherited" if member.description.init_from else "untrained"
        terminal.say("  ".join((weights, *cells)))


def _cell(name: str, value: float) -> str:
    style = "3d" if name == "epoch" else ".2%" if name.endswith("acc") else ".4f"
    return f"{name} {value:{style}}"
