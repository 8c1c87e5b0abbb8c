"""What a traced program costs, so that work can be sized for a network known only as a module."""

import math
from collections.abc import Iterator
from typing import Any

import jax
from jax.extend.core import JaxprEqn

from lenet_jax.kernels.tuning import Cost


def cost_of(program: Any, parameters: int) -> Cost:
    """The cost of a jaxpr that applies a network to one image."""
    products, has_stock_convolution = 0, False
    for operation, is_ours in _operations(program):
        if operation.primitive.name == "dot_general":
            (summed_axes, _), _ = operation.params["dimension_numbers"]
            terms = math.prod(_shape(operation.invars[0])[axis] for axis in summed_axes)
        elif operation.primitive.name == "conv_general_dilated":
            kernel = _shape(operation.invars[1])
            terms = math.prod(kernel) // kernel[operation.params["dimension_numbers"].rhs_spec[0]]
            has_stock_convolution |= not is_ours
        else:
            continue
        products += terms * math.prod(_shape(operation.outvars[0]))
    return Cost(max(products, 1), parameters, has_stock_convolution)


def _operations(program: Any, is_ours: bool = False) -> Iterator[tuple[JaxprEqn, bool]]:
    """Every operation, however deeply nested, and whether it stands for one of our kernels.

    Those are counted as a GPU runs them, since a CPU's may have no product to count.
    """
    for operation in program.eqns:
        yield operation, is_ours
        inner, is_kernel = operation.params, bool(operation.params.get("branches_platforms"))
        if is_kernel:  # from `lax.platform_dependent`, where the default comes last
            inner = inner["branches"][-1]
        for part in jax.tree.leaves(inner):
            if hasattr(part, "eqns"):
                yield from _operations(part, is_ours or is_kernel)


def _shape(atom: Any) -> tuple[int, ...]:
    return atom.aval.shape
