"""`python -m lenet_jax`."""

from lenet_jax.cli import program

if __name__ == "__main__":
    program()
