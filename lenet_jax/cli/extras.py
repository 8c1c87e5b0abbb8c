"""Saying which optional extra a command needs."""

import importlib.util

from lenet_jax.errors import InputError


def require(module: str, extra: str) -> None:
    """Refuse to go on unless `module` is installed."""
    if importlib.util.find_spec(module) is None:
        raise InputError(
            f"this needs the {extra} extra: in the checkout, pip install -e '.[{extra}]'"
        )
