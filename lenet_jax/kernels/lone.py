"""Applying a network to one image at a time, where compiling can take longer than all the calls."""

import contextvars
from collections.abc import Callable
from typing import Any

import jax

is_lone = contextvars.ContextVar("is_lone", default=False)
"""Whether what is being traced will be neither differentiated nor put in a loop."""


def jit_lone(function: Callable[..., Any]) -> Callable[..., Any]:
    """`jax.jit(function)`, for a forward pass on one image.

    XLA's own convolution is then as quick as ours, and has nothing to compile.
    """

    def lone(*arguments: Any) -> Any:
        context = contextvars.copy_context()
        context.run(is_lone.set, True)
        return context.run(function, *arguments)

    return jax.jit(lone)
