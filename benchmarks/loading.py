"""Loading a folder of PNGs, beside one pass of a PyTorch `DataLoader` over it."""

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
    """What torchvision's `ImageFolder` with `ToTensor` does, without its detour through RGB."""

    def __init__(self, root: Path) -> None:
        self.paths = sorted(map(str, root.glob("*/*.png")))

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, i: int) -> tuple[object, int]:
        import torch

        with Image.open(self.paths[i]) as image:
            pixels = torch.from_numpy(np.array(image.convert("L")))[None].float().div(255)
        return pixels, int(Path(self.paths[i]).parent.name)


def one_pass(root: Path, workers: int) -> None:
    from torch.utils.data import DataLoader

    for _ in DataLoader(Folder(root), 128, num_workers=workers):
        pass


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("counts", type=int, nargs="*", default=[100, 60_000, 600_000])
    mnist = load_splits(Recipe()).train
    with tempfile.TemporaryDirectory() as scratch:
        root, written = Path(scratch), 0
        for count in sorted(parser.parse_args().counts):
            for i in range(written, count):
                (folder := root / str(mnist.labels[i % 60_000])).mkdir(exist_ok=True)
                Image.fromarray(mnist.images[i % 60_000, ..., 0]).save(folder / f"{i}.png")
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
