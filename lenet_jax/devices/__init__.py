"""The backend, the device mesh and the compilation cache.

Only `start` changes JAX's settings. The commands and `train` call it; importing never does.
"""

import contextlib
import os
from collections.abc import Callable
from typing import Any

import jax
import joblib
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from lenet_jax.devices.cache import enable_cache
from lenet_jax.devices.hosts import Cluster, join
from lenet_jax.kernels import tuning
from lenet_jax.kernels.memory import keep_freed_memory

AXIS = "batch"

_A_WEEK = 7 * 24 * 3600
_started = False


def start(cpu_devices: int | None = None, cluster: Cluster | None = None) -> None:
    """Set JAX up as the commands do: a CPU device per core, a compilation cache, and an
    allocator that keeps some freed memory.

    An accelerator, if there is one, is used instead of the CPU. Once JAX has computed anything,
    its devices can no longer change.
    """
    global _started
    chosen_by_user = jax.config.values["jax_num_cpu_devices"] > 0 or (
        "host_platform_device_count" in os.environ.get("XLA_FLAGS", "")
    )
    if cpu_devices or not chosen_by_user:
        with contextlib.suppress(RuntimeError):  # too late; see `started_too_late`
            count = cpu_devices or default_cpu_devices(joblib.cpu_count())
            jax.config.update("jax_num_cpu_devices", count)
    if not _started:
        _started = True
        # XLA aborts when a device is 40 s late for a sum, as all are after Ctrl-Z or a closed lid.
        patience = "".join(
            f"--xla_cpu_collective_call_{event}_timeout_seconds={_A_WEEK} "
            for event in ("warn_stuck", "terminate")
        )
        os.environ["XLA_FLAGS"] = patience + os.environ.get("XLA_FLAGS", "")
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
        enable_cache()
        keep_freed_memory()
    if cluster:
        join(cluster)


def started_too_late() -> bool:
    """Whether JAX was already running on one CPU device when `start` could have made several."""
    unset = jax.config.values["jax_num_cpu_devices"] < 1
    alone = jax.default_backend() == "cpu" and jax.device_count() == 1
    return unset and alone and joblib.cpu_count() > 1


def default_cpu_devices(cores: int) -> int:
    """The largest power of two that the cores allow, so that usual batches split evenly."""
    return min(1 << (cores.bit_length() - 1), tuning.MAX_CPU_DEVICES)


def mesh(local: bool = False, single: bool = False) -> Mesh:
    """Every device of every host along one axis; or this host's alone; or only its first."""
    chosen = jax.local_devices() if local or single else jax.devices()
    return Mesh(np.array(chosen[:1] if single else chosen), (AXIS,))


def describe() -> str:
    """The devices in words, such as `2 x cpu`."""
    hosts = f" on {jax.process_count()} hosts" if jax.process_count() > 1 else ""
    return f"{jax.device_count()} x {jax.devices()[0].device_kind}{hosts}"


def is_cpu(over: Mesh) -> bool:
    """Whether the mesh is made of CPU cores."""
    return over.devices.flat[0].platform == "cpu"


def place(tree: Any, over: Mesh, spec: PartitionSpec | None = None) -> Any:
    """Put arrays that every host holds on the mesh, whole on each device unless `spec` splits."""
    sharding = NamedSharding(over, spec or PartitionSpec())
    if sharding.is_fully_addressable:
        return jax.device_put(tree, sharding)
    return jax.tree.map(
        lambda x: jax.make_array_from_callback(x.shape, sharding, x.__getitem__, x.dtype),
        jax.device_get(tree),
    )


def compile_over(over: Mesh, function: Callable[..., Any], inputs: Any, outputs: Any) -> Any:
    """Jit `function` so that each device runs it on its share, as `inputs` and `outputs` say."""
    mapped = jax.shard_map(function, mesh=over, in_specs=inputs, out_specs=outputs, check_vma=False)
    return jax.jit(mapped, compiler_options=compiler_options(over.devices.flat[0], over.size))


def compiler_options(device: Any, count: int) -> dict[str, Any] | None:
    """For `count` devices like this one. A GPU's name need not say who made it: "Tesla T4"."""
    if device.platform == "cpu":
        return tuning.CPU_OPTIONS
    is_cuda = "cuda" in device.client.platform_version.lower()
    return tuning.GPU_OPTIONS if is_cuda and count == 1 else None
