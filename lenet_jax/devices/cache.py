"""Keeping compiled programs on disk, so that only a first run waits for the compiler."""

import contextlib
import re
import warnings
from pathlib import Path
from typing import Any

import jax
import platformdirs

_MOST_MAPS = 25_000


def make_room() -> None:
    """Forget compiled programs once there are very many, as after a long sweep.

    A network's take some 800 of the 65,530 memory maps past which Linux aborts the process.
    """
    with contextlib.suppress(OSError):
        if Path("/proc/self/maps").read_bytes().count(b"\n") > _MOST_MAPS:
            jax.clear_caches()


def enable_cache() -> None:
    """Use the place that JAX was told to, or else our folder. An empty name turns the cache off,
    and so does a folder that cannot be written."""
    chosen = jax.config.values["jax_compilation_cache_dir"]
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    if chosen and "://" in chosen:  # a bucket, which JAX looks after
        return
    folder = Path(chosen or platformdirs.user_cache_path("lenet-jax") / "compiled").expanduser()
    with contextlib.suppress(OSError):
        if chosen != "":
            folder.mkdir(parents=True, exist_ok=True)
    if chosen == "" or not folder.is_dir():
        jax.config.update("jax_enable_compilation_cache", False)
        jax.config.update("jax_compilation_cache_dir", None)
        return
    jax.config.update("jax_compilation_cache_dir", str(folder))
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
