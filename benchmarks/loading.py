"""Loading a folder of 32x32 colour PNGs, beside one pass of a PyTorch `DataLoader` over it."""

import argparse
import functools
import resource
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.timing import command, race, report
from lenet_jax.data.sources import load_splits
from lenet_jax.recipes import Recipe


class Folder:
    """What torchvision's `ImageFolder` with `ToTensor` does."""

    def __init__(self, root: Path) -> None:
        self.paths = sorted(map(str, root.glob("*/*.png")))

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, i: int) -> tuple[object, int]:
        import torch

        with Image.open(self.paths[i]) as image:
            pixels = torch.from_numpy(np.array(image.convert("RGB"))).permute(2, 0, 1)
        return pixels.contiguous().float().div(255), int(Path(self.paths[i]).parent.name)


def one_pass(root: Path, workers: int) -> None:
    from torch.utils.data import DataLoader

    # Python's default way to start a worker would import PyTorch again, to its disadvantage.
    start = "fork" if workers and sys.platform == "linux" else None
    for _ in DataLoader(Folder(root), 128, num_workers=workers, multiprocessing_context=start):
        pass


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("counts", type=int, nargs="*", default=[100, 60_000, 600_000])
    mnist, rng = load_splits(Recipe()).train, np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as scratch:
        root, written = Path(scratch), 0
        for count in sorted(parser.parse_args().counts):
            for i in range(written, count):
                (folder := root / str(mnist.labels[i % 60_000])).mkdir(exist_ok=True)
                tint = rng.random(3) * 0.9
                pixels = np.pad(mnist.images[i % 60_000], ((2, 2), (2, 2), (0, 0))) * tint
                pixels += rng.integers(24, size=pixels.shape)
                Image.fromarray(pixels.astype(np.uint8)).save(folder / f"{i}.png", compress_level=1)
            written = count
            script = f"from lenet_jax.data.sources import *; load_splits(Recipe(data={scratch!r}))"
            rivals = {"ours": command(sys.executable, "-c", script)}
            alone = race(rivals, rounds=1, warm=0)["ours"]
            peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
            rivals = {"ours": functools.partial(load_splits, Recipe(data=scratch))}
            rivals |= {f"torch, {n} workers": functools.partial(one_pass, root, n) for n in (0, 2)}
            times = race(rivals, rounds=1 if count > 10**5 else 3, warm=0)
            report(f"{count} ({peak:.0f} MB)", {"in a new process": alone} | times)


if __name__ == "__main__":
    main()
