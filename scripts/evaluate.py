"""The same as `lenet-jax evaluate`."""

from lenet_jax.cli import program

if __name__ == "__main__":
    program("evaluate")
