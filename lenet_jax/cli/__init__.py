"""The `lenet-jax` command. Each module has `add_arguments` and `run`, and imports what is slow to
load inside `run`, so that `--help` and mistakes in flags are answered at once."""

import argparse
import gc
import importlib
import io
import keyword
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from typing import Any, NoReturn

from lenet_jax import __version__
from lenet_jax.errors import InputError, with_flags
from lenet_jax.output import terminal
from lenet_jax.training.signals import interrupt

COMMANDS = (
    *("train", "evaluate", "sweep", "predict", "read", "table", "teach", "demo"),
    *("recipes", "summary", "runs", "inspect", "plot", "export", "import", "train-reader"),
)


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.suggest_on_error = True

    def error(self, message: str) -> NoReturn:
        _complain(f"{message} (see `{self.prog} --help`)")
        self.exit(2)


def _complain(error: object) -> None:
    terminal.remark(f"error: {with_flags(str(error))}")


def program(*words: str) -> NoReturn:
    """Be the command, with any `words` in front of its arguments."""
    # Importing JAX makes a million objects that stay. Looking for garbage among them again and
    # again, and once more on the way out, would take a fifth of a short command's time.
    gc.set_threshold(200_000, 50, 100)
    status = main([*words, *sys.argv[1:]])
    gc.freeze()
    sys.exit(status)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and give its exit status."""
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:  # closed by the shell; `print` would then use the other
            setattr(sys, name, open(os.devnull, "w"))  # noqa: SIM115
    parser = _Parser(prog="lenet-jax", description="Train LeNet, and read handwritten numbers.")
    parser.add_argument("--version", action="version", version=f"lenet-jax {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name in COMMANDS:
        module = importlib.import_module(
            f"{__name__}.{name.replace('-', '_')}{'_' * keyword.iskeyword(name)}"
        )
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        command.set_defaults(command=module.run)
        module.add_arguments(command)
    args = parser.parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace", line_buffering=True)
    # Pillow warns of large pictures and odd metadata; we have our own limit and our own messages.
    warnings.filterwarnings("ignore", module="PIL")
    warnings.filterwarnings("ignore", module="joblib", message=".*tasks.*")
    if (before := signal.getsignal(signal.SIGINT)) is signal.default_int_handler:
        signal.signal(signal.SIGINT, interrupt)
    try:
        return args.command(args) or 141 * terminal.nobody_listens()
    except InputError as error:
        _complain(error)
    except OSError as error:
        _complain(f"{error.filename}: {error.strerror}" if error.filename else error)
    except MemoryError:
        _complain("out of memory")
    except KeyboardInterrupt:
        return 130
    finally:
        signal.signal(signal.SIGINT, before)
    return 1
