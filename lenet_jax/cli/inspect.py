"""Show a run's predictions for a batch of test images, and draw one of them."""

import argparse

from lenet_jax.cli import flags
from lenet_jax.output import terminal


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_run_argument(parser)
    flags.add_data_flags(parser)
    parser.add_argument("--count", type=flags.count, default=16, metavar="N", help="to list (16)")
    parser.add_argument("--index", type=int, metavar="N", help="to draw (the least certain)")


def run(args: argparse.Namespace) -> None:
    from lenet_jax.cli.scored import check_index, score_run, show_example

    trained, dataset, scores, _ = scored = score_run(args.run, args)
    index = int(scores.confidence.argmin()) if args.index is None else args.index
    check_index(index, dataset)
    scored.introduce()
    batch = zip(scores.predicted[: args.count], scores.label, scores.confidence, strict=False)
    rows = [
        (
            i,
            trained.classes[guess],
            trained.classes[true],
            "yes" if guess == true else "NO",
            f"{p:.1%}",
        )
        for i, (guess, true, p) in enumerate(batch)
    ]
    terminal.table(("image", "predicted", "true", "correct", "confidence"), rows, left=4)
    terminal.say()
    show_example(trained, dataset, index)
