"""Joining the processes of several hosts into one set of devices."""

import ipaddress
import socket
from typing import NamedTuple

import jax

from lenet_jax.errors import InputError
from lenet_jax.output import terminal


class Cluster(NamedTuple):
    """This process's place among several hosts."""

    coordinator: str
    processes: int
    rank: int
    """Rank 0 runs the coordinator. On a TPU pod, `jax.process_index()` may be another number."""


def join(cluster: Cluster) -> None:
    """Wait for the other hosts."""
    # JAX's own handler would swallow a SIGTERM that comes before training has installed ours.
    jax.config.update("jax_enable_preemption_service", False)
    jax.distributed.initialize(
        *cluster,
        # Without these two, JAX listens on every interface and probes for cloud clusters.
        coordinator_bind_address=None if cluster.rank else listening_address(cluster.coordinator),
        cluster_detection_method="deactivate",
        heartbeat_timeout_seconds=300,
    )


def listening_address(coordinator: str) -> str:
    """Where the first host must listen for the others to reach it as `coordinator`."""
    host, _, port = coordinator.rpartition(":")
    host = host.strip("[]")
    try:
        found = {str(each[4][0]) for each in socket.getaddrinfo(host, None)}
    except (OSError, UnicodeError) as error:
        raise InputError(f"the coordinator's host, {host!r}, is not known") from error
    is_own_name = host != "localhost" and host not in found
    if not (is_own_name and all(ipaddress.ip_address(each).is_loopback for each in found)):
        return coordinator
    # Debian and Ubuntu give a machine's own name the address 127.0.1.1, which no other can reach.
    terminal.remark(
        f"{host} is a loopback address here, so port {port} is open on every interface. "
        "Give this host's IP address instead to open it on that one alone."
    )
    return f"[::]:{port}"
