"""Open a local page on which to draw numbers or drop photos, and to correct what is read."""

import argparse
import threading
import webbrowser

from lenet_jax.cli import flags
from lenet_jax.cli.extras import require
from lenet_jax.errors import InputError
from lenet_jax.output import terminal


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_reader_flags(parser)
    parser.add_argument("--port", type=int, metavar="N", help="(the first free one from 7860)")
    parser.add_argument("--no-browser", action="store_true", help="only print the address")


def run(args: argparse.Namespace) -> None:
    if args.port is not None and not 0 < args.port < 65536:
        raise InputError("--port must be from 1 to 65535")
    require("flask", "demo")
    from lenet_jax.demo.server import HOST, application, listening

    options = flags.reading_options(args)
    about = f"Read by {args.reader or 'the shipped networks'}."
    if options.run:
        about += f" Digits are named by the run {options.run.path}."
    server = listening(application(options, about), args.port)
    address = f"http://{HOST}:{server.port}"
    terminal.say(f"The page is at {address} until you press Ctrl-C.")
    if not args.no_browser:
        threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
    server.serve_forever()
