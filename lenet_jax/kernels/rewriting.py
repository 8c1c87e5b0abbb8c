"""Finding stock layers in a traced program, and running our kernels in their place."""

import functools
from collections.abc import Callable
from typing import Any, cast

import jax
import numpy as np
from jax.extend.core import Jaxpr, JaxprEqn, jaxpr_as_fun

from lenet_jax.kernels.patterns import Match, find_matches

_CONTAINERS = ("jit", "closed_call", "remat2", "checkpoint", "scan", "while", "cond")
"""Operations that hold programs of their own, to be rewritten too."""


def accelerate[Function: Callable[..., Any]](function: Function) -> Function:
    """`function`, with its convolutions and pools computed by lenet-jax's kernels.

    The results are the same up to rounding, and what is not recognised runs as it is. Array
    arguments are traced, as by `jax.jit`; others, such as `train=True`, are passed as they are.
    Each call traces `function` again, so put `jax.jit` outside, and `jax.grad` too.
    """

    @functools.wraps(function)
    def accelerated(*args: Any, **kwargs: Any) -> Any:
        leaves, structure = jax.tree.flatten((args, kwargs))
        arrays = {i: leaf for i, leaf in enumerate(leaves) if _is_array(leaf)}
        returned = []

        def of_arrays(arrays: dict[int, Any]) -> list[Any]:
            args, kwargs = structure.unflatten(arrays.get(i, x) for i, x in enumerate(leaves))
            returned.extend(jax.tree.flatten(function(*args, **kwargs)))
            return list(filter(_is_array, returned[0]))

        program = _rewritten(jax.make_jaxpr(of_arrays)(arrays))
        results = iter(jaxpr_as_fun(program)(*arrays.values()))
        traced, result_structure = returned
        return result_structure.unflatten(next(results) if _is_array(x) else x for x in traced)

    return cast(Function, accelerated)


def _is_array(leaf: Any) -> bool:
    return isinstance(leaf, (jax.Array, np.ndarray))


def _rewritten(program: Any) -> Any:
    """A program, or one of an operation's parameters, with every match in it replaced."""
    if type(program) is tuple:
        return tuple(map(_rewritten, program))
    if not isinstance(program, Jaxpr):
        return program
    matches = find_matches(program)
    # A match runs where its last operation did, since all its inputs are ready by then.
    replacements = {id(old): None for match in matches for old in match.operations}
    replacements |= {id(match.operations[-1]): _as_operation(match) for match in matches}
    operations = [replacements.get(id(old), old) for old in program.eqns]
    return program.replace(eqns=[_with_contents_rewritten(new) for new in operations if new])


def _with_contents_rewritten(operation: JaxprEqn) -> JaxprEqn:
    if operation.primitive.name not in _CONTAINERS or operation.params.get("name") == "_kernel":
        return operation
    return operation.replace(params={k: _rewritten(v) for k, v in operation.params.items()})


def _as_operation(match: Match) -> JaxprEqn:
    def _kernel(*arrays: jax.Array) -> jax.Array:
        return match.function(*arrays)

    with jax.disable_jit(False):
        (call,) = jax.make_jaxpr(jax.jit(_kernel))(*(atom.aval for atom in match.inputs)).eqns
    return call.replace(invars=list(match.inputs), outvars=match.operations[-1].outvars)
