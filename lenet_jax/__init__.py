"""LeNet in JAX and Flax. Importing this package loads nothing else; see docs/research.md."""

__version__ = "0.1.0"
