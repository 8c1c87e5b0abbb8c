"""Open a local page on which to draw digits or drop a photo."""

import argparse
import os
import signal
import tempfile

from lenet_jax.cli import flags
from lenet_jax.cli.extras import require
from lenet_jax.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_ckpt_flags(parser)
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
        from lenet_jax.demo import serve

        serve(flags.load_ckpt(args), args.port, not args.no_browser)
