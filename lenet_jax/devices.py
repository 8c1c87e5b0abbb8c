"""The backend, the device mesh and the compilation cache.

Only `start` changes JAX's settings. The command line calls it; importing never does.
"""

import contextlib
import os
import re
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import platformdirs
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from lenet_jax.cores import usable_cores

AXIS = "batch"
MAX_CPU_DEVICES = 8
"""Beyond this a default batch leaves each core too little to outweigh summing the gradients."""

_A_WEEK = 7 * 24 * 3600

# A GPU step is some fifty tiny kernels. These put the whole loop in one CUDA graph and let kernels
# that do not depend on each other overlap.
_GPU_OPTIONS = {
    "xla_gpu_enable_command_buffer": "FUSION,CUBLAS,CUBLASLT,CUDNN,CUSTOM_CALL,WHILE,CONDITIONAL",
    "xla_gpu_command_buffer_scheduling_mode": "CONCURRENT",
}
_CPU_OPTIONS = {
    "xla_cpu_prefer_vector_width": 512,
    # Each device has one core, so an order that keeps data in its cache beats a parallel one.
    "xla_cpu_enable_concurrency_optimized_scheduler": False,
    # Before jax 0.12 this pass drops the layers' barriers ahead of the fusion they are to guide.
    "xla_disable_hlo_passes": "cse_barrier_expander",
}


class Cluster(NamedTuple):
    """This process's place among several hosts."""

    coordinator: str
    processes: int
    rank: int


def start(cpu_devices: int | None = None, cluster: Cluster | None = None) -> None:
    """Set JAX up as the commands do: a CPU device per core, and a compilation cache.

    Call it before anything uses JAX. An accelerator, if there is one, is used instead of the CPU.
    """
    # XLA aborts when a device is 40 s late for a sum, as all are after Ctrl-Z or a closed lid.
    patience = "".join(
        f"--xla_cpu_collective_call_{event}_timeout_seconds={_A_WEEK} "
        for event in ("warn_stuck", "terminate")
    )
    flags = os.environ["XLA_FLAGS"] = patience + os.environ.get("XLA_FLAGS", "")
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    chosen_by_user = "JAX_NUM_CPU_DEVICES" in os.environ or "host_platform_device_count" in flags
    if cpu_devices or not chosen_by_user:
        jax.config.update("jax_num_cpu_devices", cpu_devices or default_cpu_devices(usable_cores()))
    _enable_cache()
    if cluster:
        jax.distributed.initialize(
            *cluster,
            # Without these two, JAX listens on every interface and probes for cloud clusters.
            coordinator_bind_address=cluster.coordinator,
            cluster_detection_method="deactivate",
            heartbeat_timeout_seconds=300,
        )


def default_cpu_devices(cores: int) -> int:
    """The largest power of two that the cores allow, so that usual batches split evenly."""
    return min(1 << (cores.bit_length() - 1), MAX_CPU_DEVICES)


def mesh(local: bool = False) -> Mesh:
    """Every device of every host along one axis, or this host's alone."""
    return Mesh(np.array(jax.local_devices() if local else jax.devices()), (AXIS,))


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
    return jax.tree.map(
        lambda x: jax.make_array_from_callback(np.shape(x), sharding, np.asarray(x).__getitem__),
        tree,
    )


def compile_over(over: Mesh, function: Callable[..., Any], inputs: Any, outputs: Any) -> Any:
    """Jit `function` so that each device runs it on its share, as `inputs` and `outputs` say."""
    mapped = jax.shard_map(function, mesh=over, in_specs=inputs, out_specs=outputs, check_vma=False)
    one_gpu = over.size == 1 and "nvidia" in over.devices.flat[0].device_kind.lower()
    options = _CPU_OPTIONS if is_cpu(over) else _GPU_OPTIONS if one_gpu else None
    return jax.jit(mapped, compiler_options=options)


def _enable_cache() -> None:
    default = platformdirs.user_cache_path("lenet-jax") / "compiled"
    folder = Path(os.environ.get("JAX_COMPILATION_CACHE_DIR", default))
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
