"""Write a run's network as ONNX, or its weights as safetensors for PyTorch."""

import argparse
from pathlib import Path

from lenet_jax.cli import flags
from lenet_jax.cli.extras import require
from lenet_jax.errors import InputError
from lenet_jax.output import terminal
from lenet_jax.output.files import write_atomically


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_run_argument(parser)
    parser.add_argument("out", type=Path, help="the file to write: .onnx or .safetensors")
    flags.add_model_flag(parser)
    flags.add_force_flag(parser)


def run(args: argparse.Namespace) -> None:
    if (suffix := args.out.suffix.lower()) not in (".onnx", ".safetensors"):
        raise InputError(f"{args.out} must end in .onnx or .safetensors")
    if suffix == ".onnx":
        require("onnx", "onnx")
    flags.check_output(args.out, args.force)
    from lenet_jax.exchange.files import exported
    from lenet_jax.runs.trained import load_run

    trained = load_run(args.run, args.model, epoch=args.epoch)
    write_atomically(args.out, exported(trained, suffix))
    terminal.say(f"Wrote {args.out} from {trained.path}")
    if suffix == ".safetensors":
        mean, std = trained.recipe.mean, trained.recipe.std
        terminal.say(
            f"Its layers are conv1, ... and fc1, ..., for (pixels in 0..1 - {mean}) / {std}"
        )
