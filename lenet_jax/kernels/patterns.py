"""The stretches of a traced program (a jaxpr) that one of our kernels can stand in for."""

import collections
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import export
from jax.extend.core import Jaxpr, Literal, jaxpr_as_fun

from lenet_jax.architecture import Pooling
from lenet_jax.kernels import tuning
from lenet_jax.kernels.barrier import cpu_barrier
from lenet_jax.kernels.block import RISING, Elementwise, conv_block, flatten
from lenet_jax.kernels.convolution import convolve
from lenet_jax.kernels.pooling import average, largest, places_of
from lenet_jax.kernels.windows import Window

_ELEMENTWISE = {
    *("abs", "add", "convert_element_type", "cos", "div", "eq", "erf", "erfc", "exp", "expm1"),
    *("ge", "gt", "integer_pow", "le", "log", "log1p", "logistic", "lt", "max", "min", "mul", "ne"),
    *("neg", "pow", "rsqrt", "select_n", "sign", "sin", "sqrt", "square", "sub", "tanh"),
}
_POOLS: dict[str, Pooling] = {"reduce_window_max": "max", "reduce_window_sum": "avg"}
_NHWC, _HWIO = (0, 3, 1, 2), (3, 2, 0, 1)
"""Layouts as a convolution states them: which axes hold the batch (or the outputs), the channels,
the rows and the columns."""

Operation = Any
"""A `JaxprEqn`. Its own type does not admit that the values in it have shapes."""
type Uses = dict[Any, list[Operation | None]]
"""For each value, the operations that read it. None stands for the program's result."""


class Match(NamedTuple):
    """The last of `operations` gives `function(*inputs)`, and nothing else reads the others."""

    operations: list[Operation]
    inputs: Sequence[Any]
    function: Callable[..., jax.Array]


def find_matches(program: Jaxpr) -> list[Match]:
    """Matches that do not overlap, preferring whole blocks to single layers."""
    uses: Uses = collections.defaultdict(list)
    for reader, atoms in [*((op, op.invars) for op in program.eqns), (None, program.outvars)]:
        for value in _values(atoms):
            uses[value].append(reader)
    matches, taken = [], set()
    for operation in program.eqns:
        if id(operation) in taken or not _has_ordinary_arrays(operation):
            continue
        match = None
        if _is_plain_convolution(operation):
            match = _block(operation, program, uses) or _convolution(operation)
        elif _is_pool(operation):
            match = _pool(operation)
        elif matches and _is_flattening(operation):
            match = Match([operation], operation.invars, flatten)
        if match:
            matches.append(match)
            taken.update(map(id, match.operations))
    return matches


def _has_ordinary_arrays(operation: Operation) -> bool:
    """Our kernels need to know every size, and cannot rearrange an axis that is sharded by type."""
    arrays = [atom.aval for atom in operation.invars if hasattr(atom.aval, "sharding")]
    is_symbolic = any(export.is_symbolic_dim(size) for array in arrays for size in array.shape)
    return not is_symbolic and not any(any(array.sharding.spec) for array in arrays)


def _is_plain_convolution(operation: Operation) -> bool:
    """Whether it is over rows and columns, not transposed, and in no groups unless depthwise."""
    if operation.primitive.name != "conv_general_dilated":
        return False
    params, kernel = operation.params, operation.invars[1].aval
    types = {atom.aval.dtype for atom in (*operation.invars, *operation.outvars)}
    _, inputs, *sides = (kernel.shape[axis] for axis in params["dimension_numbers"].rhs_spec)
    is_depthwise = inputs == 1 and max(sides, default=1) <= tuning.LARGEST_KERNEL
    return (
        params["lhs_dilation"] == (1, 1)
        and params["batch_group_count"] == 1
        and (params["feature_group_count"] == 1 or is_depthwise)
        and params["precision"] is None
        and len(types) == 1
        and jnp.issubdtype(kernel.dtype, jnp.floating)
        and min(kernel.size, operation.outvars[0].aval.size) > 0
    )


def _is_pool(operation: Operation) -> bool:
    """Whether it takes the maximum or the sum of 2x2 windows of an NHWC array."""
    params = operation.params
    return (
        operation.primitive.name in _POOLS
        and params["window_dimensions"] == params["window_strides"] == (1, 2, 2, 1)
        and params["base_dilation"] == params["window_dilation"] == (1, 1, 1, 1)
        and not any(map(any, params["padding"]))
        and jnp.issubdtype(operation.outvars[0].aval.dtype, jnp.floating)
        and operation.outvars[0].aval.size > 0
    )


def _is_flattening(operation: Operation) -> bool:
    if operation.primitive.name != "reshape" or operation.params["dimensions"] is not None:
        return False
    shape = operation.invars[0].aval.shape
    return len(shape) == 4 and operation.params["new_sizes"] == (shape[0], math.prod(shape[1:]))


def _convolution(operation: Operation) -> Match:
    params = operation.params

    def arranged(array: jax.Array, layout: Sequence[int], wanted: Sequence[int]) -> jax.Array:
        return jnp.moveaxis(array, layout, wanted)

    def function(x: jax.Array, kernel: jax.Array) -> jax.Array:
        of_x, of_kernel, of_result = params["dimension_numbers"]
        x, kernel = arranged(x, of_x, _NHWC), arranged(kernel, of_kernel, _HWIO)
        return arranged(convolve(x, kernel, _window(operation)), _NHWC, of_result)

    return Match([operation], operation.invars, function)


def _bias(convolution: Operation, uses: Uses) -> Operation | None:
    """The addition of a number for each NHWC channel, if nothing else reads the results."""
    (value,) = convolution.outvars
    addition = _only_reader(value, uses)
    if not addition or addition.primitive.name != "add":
        return None
    others = [atom.aval.shape for atom in addition.invars if atom is not value]
    return addition if others == [(1, 1, 1, value.aval.shape[3])] else None


def _window(convolution: Operation) -> Window:
    return Window(*map(convolution.params.get, ("padding", "window_strides", "rhs_dilation")))


def _pool(operation: Operation) -> Match:
    def function(x: jax.Array) -> jax.Array:
        is_max = _POOLS[operation.primitive.name] == "max"
        return largest(places_of(x)) if is_max else 4 * average(places_of(x))

    return Match([operation], operation.invars, function)


def _block(convolution: Operation, program: Jaxpr, uses: Uses) -> Match | None:
    """The convolution, perhaps a bias, perhaps an activation, and then a pool."""
    params, value = convolution.params, convolution.outvars[0]
    is_simple = _window(convolution) == Window(params["padding"])
    is_nhwc = params["dimension_numbers"] == (_NHWC, _HWIO, _NHWC)
    if not (is_simple and is_nhwc and params["feature_group_count"] == 1):
        return None
    operations, inputs = [convolution], list(convolution.invars)
    if addition := _bias(convolution, uses):
        operations.append(addition)
        inputs += [atom for atom in addition.invars if atom is not value]
        (value,) = addition.outvars
    steps, pool = _steps_to_pool(value, program, uses)
    if pool is None:
        return None
    activation, pooling = _activation(value, steps), _POOLS[pool.primitive.name]

    def function(x: jax.Array, kernel: jax.Array, bias: Any = None) -> jax.Array:
        bias = jnp.zeros(kernel.shape[3], x.dtype) if bias is None else bias.ravel()
        y = conv_block(x, kernel, bias, params["padding"], activation, pooling)
        return y if pooling == "max" else 4 * y

    return Match([*operations, *steps, pool], inputs, function)


def _steps_to_pool(
    value: Any, program: Jaxpr, uses: Uses
) -> tuple[list[Operation], Operation | None]:
    """The elementwise operations that lead from `value` to a pool, if it has no other use."""
    known, steps = {value}, []
    for operation in program.eqns:
        if known.isdisjoint(_values(operation.invars)):
            continue
        if _is_pool(operation):
            inside = {id(operation), *map(id, steps)}
            private = all(id(reader) in inside for each in known for reader in uses[each])
            last = steps[-1].outvars[0] if steps else value
            return steps, operation if private and operation.invars[0] is last else None
        if not (known.issuperset(_values(operation.invars)) and _is_elementwise(operation)):
            break
        steps.append(operation)
        known.update(operation.outvars)
    return [], None


def _is_elementwise(operation: Operation) -> bool:
    name, params = operation.primitive.name, operation.params
    if name in ("jit", "custom_jvp_call"):
        inner = params["jaxpr" if name == "jit" else "call_jaxpr"]
        return not inner.consts and all(map(_is_elementwise, inner.eqns))
    return name in _ELEMENTWISE or (
        name == "broadcast_in_dim" and not operation.invars[0].aval.ndim
    )


def _activation(value: Any, steps: list[Operation]) -> Elementwise:
    """What `steps` do to `value`, as a function of an array of any shape."""
    if not steps:
        return jax.nn.identity
    template = jax.make_jaxpr(jax.nn.identity)(value.aval)
    program = template.replace(invars=[value], outvars=steps[-1].outvars, eqns=steps)
    for function in RISING:
        if str(program) == _traced(function, value.aval):
            return function

    def activation(z: jax.Array) -> jax.Array:
        # The steps know one shape only, but do not mind in which order the values fill it.
        flat = jnp.pad(z.ravel(), (0, value.aval.size - z.size), constant_values=1)
        # The barriers keep that reshaping, with all its divisions, out of the loop over the values.
        (y,) = cpu_barrier(jaxpr_as_fun(program)(cpu_barrier(flat.reshape(value.aval.shape))))
        return y.ravel()[: z.size].reshape(z.shape)

    return activation


@functools.lru_cache(256)
def _traced(function: Elementwise, aval: Any) -> str:
    return str(jax.make_jaxpr(function)(aval))


def _only_reader(value: Any, uses: Uses) -> Operation | None:
    return uses[value][0] if len(uses[value]) == 1 else None


def _values(atoms: Sequence[Any]) -> list[Any]:
    """The variables among an operation's inputs, without its constants."""
    return [atom for atom in atoms if not isinstance(atom, Literal)]
