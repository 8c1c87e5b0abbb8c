"""How many CPU cores this process may really use."""

import math
import os
from pathlib import Path


def usable_cores(root: Path = Path("/")) -> int:
    """Cores allowed by the affinity mask and every enclosing cgroup's quota, whatever the load."""
    affinity = getattr(os, "sched_getaffinity", None)
    cores = len(affinity(0)) if affinity else os.cpu_count() or 1
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        relative = Path(group.lstrip("/"))
        for level in (relative, *relative.parents):
            folder = root / "sys/fs/cgroup" / controllers / level
            version_1 = (
                f"{_read(folder / 'cpu.cfs_quota_us')} {_read(folder / 'cpu.cfs_period_us')}"
            )
            match (_read(folder / "cpu.max") or version_1).split():
                case [quota, period] if quota.isdigit():
                    cores = min(cores, math.floor(int(quota) / int(period)))
    return max(cores, 1)


def _read(path: Path) -> str:
    return path.read_text() if os.access(path, os.R_OK) else ""
