"""The same as `lenet-jax evaluate`."""

import sys

from lenet_jax.cli import main

if __name__ == "__main__":
    sys.exit(main(["evaluate", *sys.argv[1:]]))
