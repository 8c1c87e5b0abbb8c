"""CIFAR-10's binary archive (Krizhevsky, 2009)."""

import tarfile
from pathlib import Path

import numpy as np

from lenet_jax.data.parts import Examples, from_arrays


def read_cifar10(archive: Path, part: str) -> Examples:
    """The training or the test batches. A record is a label and then three planes of 32x32."""
    prefix = "test_batch" if part == "test" else "data_batch"
    batches = {}
    with tarfile.open(archive, "r|gz") as members:
        for member in members:
            if Path(member.name).name.startswith(prefix) and (file := members.extractfile(member)):
                batches[member.name] = np.frombuffer(file.read(), np.uint8).reshape(-1, 3073)
    records = np.concatenate([batches[name] for name in sorted(batches)])
    images = records[:, 1:].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
    return from_arrays(np.ascontiguousarray(images), records[:, 0], "cifar10")
