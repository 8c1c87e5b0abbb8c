"""Keeping compiled programs on disk, so that only a first run waits for the compiler."""

import contextlib
import re
import warnings
from pathlib import Path
from typing import Any

import jax
import platformdirs


def enable_cache() -> None:
    """Use the folder that JAX was told to, or else ours. One that is unwritable is done without."""
    default = platformdirs.user_cache_path("lenet-jax") / "compiled"
    folder = Path(jax.config.values["jax_compilation_cache_dir"] or default)
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        jax.config.update("jax_enable_compilation_cache", False)
        return
    jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    show = warnings.showwarning

    def forget_damaged(message: Warning | str, *details: Any, **more: Any) -> None:
        # JAX compiles afresh when an entry fails, but never replaces it unless it is gone.
        failed = re.match(r"Error \w+ persistent compilation cache entry for '(.*?)'", str(message))
        if not failed:
            return show(message, *details, **more)
        with contextlib.suppress(OSError):
            for entry in folder.glob(f"{failed[1]}-*"):
                entry.unlink()

    warnings.showwarning = forget_damaged
