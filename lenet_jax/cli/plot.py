"""Draw a run's curves, predictions, filters and network; of several runs or a sweep, the curves."""

import argparse
from pathlib import Path
from typing import Any

from lenet_jax.cli import flags
from lenet_jax.errors import InputError
from lenet_jax.output import terminal


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "runs", nargs="*", type=Path, default=[Path("ckpt")], metavar="RUN", help="(ckpt)"
    )
    parser.add_argument(
        "--out", type=Path, default=Path("figures"), metavar="DIR", help="(figures)"
    )
    flags.add_epoch_flag(parser)
    flags.add_data_flags(parser)
    parser.add_argument("--layer", metavar="NAME", help="whose filters to draw (the first)")
    parser.add_argument(
        "--index", type=int, default=0, metavar="N", help="image for activations (0)"
    )
    parser.add_argument("--format", choices=("png", "pdf", "svg"), default="png")
    flags.add_force_flag(parser)


def run(args: argparse.Namespace) -> None:
    from lenet_jax import figures
    from lenet_jax.figures.canvas import save_figure
    from lenet_jax.runs.folder import runs_meant_by

    runs = [found for path in args.runs for found in runs_meant_by(path)]
    drawings: dict[str, Any] = {}
    if any(found.metrics() for found in runs):
        drawings = {
            "curves": lambda: figures.curves(runs),
            "step-loss": lambda: figures.step_loss(runs),
        }
    if len(args.runs) == 1 and len(runs) <= 1:
        drawings |= _of_one_run(args.runs[0], args)
    elif given := [name for name in ("data", "index", "epoch", "layer") if getattr(args, name)]:
        raise InputError(f"--{given[0]} has no effect where only curves are drawn")
    paths = {name: args.out / f"{name}.{args.format}" for name in drawings}
    for path in paths.values():
        flags.check_output(path, args.force)
    for name, draw in drawings.items():
        save_figure(draw(), paths[name])
        terminal.say(f"Wrote {paths[name]}")


def _of_one_run(path: Path, args: argparse.Namespace) -> dict[str, Any]:
    from lenet_jax import figures
    from lenet_jax.cli.scored import check_index, score_run
    from lenet_jax.figures.network import kernel_of, kernels_of

    trained, dataset, scores, _ = scored = score_run(path, args)
    check_index(args.index, dataset)
    scored.introduce()
    drawings = {
        "samples": lambda: figures.samples(dataset),
        "predictions": lambda: figures.predictions(dataset, scores),
        "least-certain": lambda: figures.least_certain(dataset, scores),
        "confidently-wrong": lambda: figures.confidently_wrong(dataset, scores),
        "confusion": lambda: figures.confusion(dataset, scores),
        "activations": lambda: figures.activations(trained, dataset.images[args.index]),
    }
    if args.layer or kernels_of(trained):
        name, _ = kernel_of(trained, args.layer)
        drawings["filters"] = lambda: figures.filters(trained, layer=name)
    if not trained.network.is_users:
        drawings["network"] = lambda: figures.diagram(trained.recipe.network, len(trained.classes))
    return drawings
