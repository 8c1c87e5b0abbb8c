"""Open a local page on which to draw digits or drop a photo."""

import argparse
import os
import signal
import tempfile
from pathlib import Path

from lenet_jax.cli.extras import require
from lenet_jax.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--ckpt", type=Path, metavar="RUN", help="classify with a run of your own")
    parser.add_argument("--port", type=int, metavar="N", help="(the first free one from 7860)")
    parser.add_argument("--no-browser", action="store_true", help="only print the address")


def run(args: argparse.Namespace) -> None:
    if args.port is not None and not 0 < args.port < 65536:
        raise InputError("--port must be from 1 to 65535")
    require("gradio", "demo")
    with tempfile.TemporaryDirectory(prefix="lenet-jax-") as uploads:
        # Gradio would leave people's photos in a shared temporary folder, and report its use.
        os.environ |= {"GRADIO_TEMP_DIR": uploads, "GRADIO_ANALYTICS_ENABLED": "False"}
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        _serve(args)


def _serve(args: argparse.Namespace) -> None:
    from lenet_jax import devices
    from lenet_jax.demo import serve
    from lenet_jax.runs.trained import load_run

    devices.start(cpu_devices=1)
    serve(load_run(args.ckpt) if args.ckpt else None, args.port, not args.no_browser)
