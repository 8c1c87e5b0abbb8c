"""The same as `lenet-jax train`."""

import sys

from lenet_jax.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
