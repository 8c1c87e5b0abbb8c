"""Write a run's network as an ONNX file."""

import argparse
from pathlib import Path

from lenet_jax.cli import flags
from lenet_jax.cli.extras import require
from lenet_jax.output import terminal
from lenet_jax.output.files import write_atomically


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_run_argument(parser)
    parser.add_argument("out", type=Path, help="the file to write, such as model.onnx")
    flags.add_model_flag(parser)
    flags.add_force_flag(parser)


def run(args: argparse.Namespace) -> None:
    require("onnx", "onnx")
    flags.check_output(args.out, args.force)
    from lenet_jax.export import to_onnx
    from lenet_jax.runs.trained import load_run

    trained = load_run(args.run, args.model)
    write_atomically(args.out, to_onnx(trained).SerializeToString())
    terminal.say(f"Wrote {args.out} from {trained.path}")
