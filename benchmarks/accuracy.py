"""Each recipe's test accuracy over five seeds."""

import argparse
import statistics
import tempfile
from dataclasses import replace
from pathlib import Path

from lenet_jax import devices
from lenet_jax.data.sources import load_splits
from lenet_jax.recipes import RECIPES
from lenet_jax.training.launch import new_member
from lenet_jax.training.loop import Logged, run_epochs
from lenet_jax.training.sweep import groups


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipes", nargs="*", default=RECIPES)
    parser.add_argument("--fashion", default="fashion_mnist", help="where Fashion-MNIST is")
    args = parser.parse_args()
    devices.start()
    for name in args.recipes:
        data = RECIPES[name].data.replace("fashion_mnist", args.fashion)
        recipe = replace(RECIPES[name], data=data, log_every=1000, save_every=1000)
        splits, by_epoch = load_splits(recipe), {}
        with tempfile.TemporaryDirectory() as scratch:
            for group in groups([replace(recipe, seed=seed) for seed in range(5)]):
                members = [new_member(member, splits, Path(scratch), name) for member in group]
                for event in run_epochs(members, splits):
                    if isinstance(event, Logged):
                        by_epoch.setdefault(event.row["epoch"], []).append(
                            100 * event.row["test_acc"]
                        )
        cells = (
            f"epoch {epoch}: {statistics.fmean(a):.2f} ({min(a):.2f}-{max(a):.2f}) of {len(a)}"
            for epoch, a in by_epoch.items()
        )
        print(f"{name:<16}", *cells, sep="  ", flush=True)


if __name__ == "__main__":
    main()
