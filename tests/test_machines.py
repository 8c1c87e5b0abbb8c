"""What the code assumes about devices, hosts and JAX's settings."""

import os
import socket
import subprocess
import sys
from types import SimpleNamespace

import pytest

from lenet_jax import devices
from lenet_jax.devices.hosts import listening_address
from lenet_jax.kernels import tuning


@pytest.mark.parametrize(
    "version, count, expected",
    [
        ("PJRT C API\ncuda 12090", 1, tuning.GPU_OPTIONS),
        ("cuda 13000", 2, None),
        ("rocm 6", 1, None),
    ],
)
def test_cuda_graphs_do_not_depend_on_the_gpus_name(version, count, expected):
    client = SimpleNamespace(platform_version=version)
    device = SimpleNamespace(platform="gpu", device_kind="Tesla T4", client=client)
    assert devices.compiler_options(device, count) == expected


@pytest.mark.parametrize(
    "host, address, expected",
    [
        ("node0", "127.0.1.1", "[::]:77"),
        ("node0", "192.0.2.4", "node0:77"),
        ("localhost", "127.0.0.1", "localhost:77"),
        ("127.0.0.1", "127.0.0.1", "127.0.0.1:77"),
    ],
)
def test_the_first_host_listens_where_the_others_can_reach_it(monkeypatch, host, address, expected):
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_: [(0, 0, 0, "", (address, 0))])
    assert listening_address(f"{host}:77") == expected


@pytest.mark.parametrize("place, then", [("", "jax.jit(abs)(1.0)"), ("gs://bucket/cache", "")])
def test_a_cache_that_is_no_folder_leaves_nothing_behind(tmp_path, place, then):
    script = "import jax; from lenet_jax import devices; devices.start()\n"
    script += f"print(jax.config.values['jax_compilation_cache_dir'] or '')\n{then}"
    env = os.environ | {"JAX_COMPILATION_CACHE_DIR": place, "XDG_CACHE_HOME": str(tmp_path)}
    out = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=env, text=True)
    assert out.strip() == place and not any(tmp_path.iterdir())
