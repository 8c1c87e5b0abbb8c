"""The same as `lenet-jax train`."""

from lenet_jax.cli import program

if __name__ == "__main__":
    program("train")
