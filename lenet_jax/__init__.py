"""LeNet in JAX and Flax. Importing this package loads nothing else; see docs/library.md."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from lenet_jax.kernels import accelerate
    from lenet_jax.reading import read
    from lenet_jax.reading.teaching import teach
    from lenet_jax.recipes import Recipe
    from lenet_jax.runs.trained import load_run
    from lenet_jax.tables.reading import read_table
    from lenet_jax.training.loop import train

__version__ = "0.2.0"
__all__ = ["Recipe", "accelerate", "load_run", "read", "read_table", "teach", "train"]

_MODULES = {
    "Recipe": "recipes",
    "accelerate": "kernels",
    "load_run": "runs.trained",
    "read": "reading",
    "read_table": "tables.reading",
    "teach": "reading.teaching",
    "train": "training.loop",
}


def __getattr__(name: str) -> Any:
    if name in ("devices", "errors", "figures"):
        return importlib.import_module(f"{__name__}.{name}")
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
