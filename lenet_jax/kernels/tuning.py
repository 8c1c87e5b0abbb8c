"""The constants that speed depends on, and the sizes that follow from them.

They were measured on two cores of AMD EPYC processors (Zen 3 and Zen 5) and on an NVIDIA H100.
"""

import math
from typing import NamedTuple

VECTOR_BATCH = 4
"""From this size on, a batch is worth rearranging so that it fills vector registers."""
VECTOR = 16
"""How many values such a register holds, at most."""
FEW_INPUTS = 3
"""So few input channels mark a first layer, whose weights' gradient is a tiny matrix."""
WINOGRAD_INPUTS = 16
"""With fewer input channels, Winograd's transforms cost more than its products save."""
CACHE_PIECE = 150_000
"""So many of a layer's results, with the copies that lead to them, fit a core's cache."""
SMALL_WINDOW = 9
"""With no more values than this in a window, adding them up is quicker than a matrix product."""
LARGE_WINDOW = 64
"""From so many values on, XLA's own convolution is quicker than copying the windows out."""
DENSE_RESULTS = 0.7
"""With so many results for each pixel, XLA wastes little in working out an image's gradient."""
LARGEST_KERNEL = 7
"""An image is copied at most once for each tap of such a kernel. More would fill the memory."""
ROUNDING_ERRORS = 8
"""A sum is taken for zero within so many rounding errors of its terms' size."""

LARGEST_WHOLE_BATCH = 400
"""On CPU a larger batch goes through a block in pieces, whose windows fit the cache."""

MAX_CPU_DEVICES = 8
"""Beyond this a default batch leaves each core too little to outweigh summing the gradients."""

CPU_OPTIONS = {
    "xla_cpu_prefer_vector_width": 512,
    # Each device has one core, so an order that keeps data in its cache beats a parallel one.
    "xla_cpu_scheduler_type": "CPU_SCHEDULER_TYPE_MEMORY_OPTIMIZED",
}
ONCE_OPTIONS = {"xla_backend_optimization_level": 0}
"""For a program that runs once, and takes far longer to optimise than to run."""
# A GPU step is some fifty tiny kernels. These put the whole loop in one CUDA graph and let kernels
# that do not depend on each other overlap.
GPU_OPTIONS = {
    "xla_gpu_enable_command_buffer": "FUSION,CUBLAS,CUBLASLT,CUDNN,CUSTOM_CALL,WHILE,CONDITIONAL",
    "xla_gpu_command_buffer_scheduling_mode": "CONCURRENT",
}


def folds(batch: int, high: int, wide: int, inputs: int, outputs: int) -> bool:
    """Whether to fold a convolution with its pool, which puts the batch in the vector registers."""
    if high != wide or high % 2 == 0 or high > LARGEST_KERNEL or outputs > 4 * VECTOR:
        return False
    if high * wide * inputs <= SMALL_WINDOW and outputs % VECTOR == 0:
        return False  # so few products are quickest added up in place, a register of channels each
    if outputs <= VECTOR:
        return batch >= VECTOR_BATCH
    # More channels fill the registers themselves, unless some are left over. But once folded,
    # a 5x5 kernel suits Winograd's method.
    gains = high == 5 or (high == 3 and outputs % VECTOR > 0)
    return gains and batch >= 2 * VECTOR and inputs <= 4 * VECTOR


def block_piece(batch: int) -> int:
    """Equal pieces of at most 112 images: whole vectors, but no power of two, whose strides would
    collide in the cache."""
    return 8 * math.ceil(batch / math.ceil(batch / 112) / 8)


def cache_piece(batch: int, results: int, kernel: int = 0) -> int:
    """Equal pieces of a batch in which each image has so many results.

    Each piece goes through all the `kernel`'s values, so a large one calls for large pieces.
    """
    most = min(batch * results // (CACHE_PIECE + kernel), batch)
    return math.ceil(batch / 2 ** int(math.log2(most))) if most >= 4 else batch


class Cost(NamedTuple):
    """What a network costs for one image."""

    products: int
    """Multiply-adds in the forward pass."""
    parameters: int
    has_stock_convolution: bool
    """Whether it has a convolution that our kernels leave to XLA, whose gradient on CPU is then
    tens of times slower in a loop."""


def steps_per_call(cost: Cost, steps: int, examples: int, on_cpu: bool) -> int:
    """Into chunks of what length to cut `steps` steps of `examples` images: about a second's work
    at most, and all equal, so that one compilation serves."""
    if on_cpu and cost.has_stock_convolution:
        return 1
    products_per_call = 3e10 if on_cpu else 1e12
    longest = min(products_per_call / max(cost.products * examples, 1), 2048)
    chunks, unroll = min(math.ceil(steps / longest), steps), steps_unrolled(on_cpu)
    return math.ceil(steps / chunks / unroll) * unroll


def steps_unrolled(on_cpu: bool, is_stacked: bool = False) -> int:
    """On a GPU, one step's last kernels can then overlap the next one's first. Stacked runs fill it
    without that."""
    return 1 if on_cpu or is_stacked else 4


def gradient_piece(cost: Cost, examples: int) -> int:
    """How many of a core's `examples` to differentiate at a time, so that they fit its cache."""
    mostly_dense = cost.products < 2 * cost.parameters  # then it is the weights that fill it
    if examples <= 256 or mostly_dense or cost.has_stock_convolution:
        return examples
    return math.ceil(examples / (examples // 64))


def evaluation_block(cost: Cost, examples: int, pixels: int, on_cpu: bool) -> tuple[int, int]:
    """How many images a device scores in one call, and how many at a time within that call."""
    piece = max((64 if on_cpu else 5120) // max(pixels // 28**2, 1), 1)
    if examples <= piece // 4:
        return piece // 4, piece // 4
    if examples <= 16 * piece or (on_cpu and cost.has_stock_convolution):
        return piece, piece
    return piece * (20 if on_cpu else 2), piece


def runs_stacked(cost: Cost, batch_size: int, on_cpu: bool) -> int:
    """How many of a sweep's runs train together. One fills a CPU; elsewhere memory is the limit."""
    return 1 if on_cpu else max(int(3e9 / (cost.products * batch_size)), 1)
