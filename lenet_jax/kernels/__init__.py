"""Every trick for speed, and every tuning constant. Nothing here changes what is computed.

Each function's docstring gives the plain definition that it equals, up to rounding, so the rest of
the package can be read without opening this folder. docs/architecture.md explains the tricks.
"""

from lenet_jax.kernels.block import channel_sums, conv_block, flatten
from lenet_jax.kernels.gathering import sample_bilinear, take_rows
from lenet_jax.kernels.joining import on_one_vector, sum_over_devices
from lenet_jax.kernels.looping import scan_first
from lenet_jax.kernels.pieces import in_pieces
from lenet_jax.kernels.rewriting import accelerate

__all__ = [
    "accelerate",
    "channel_sums",
    "conv_block",
    "flatten",
    "in_pieces",
    "on_one_vector",
    "sample_bilinear",
    "scan_first",
    "sum_over_devices",
    "take_rows",
]
