"""Each recipe's test accuracy over five seeds."""

import argparse
import statistics
import tempfile

from lenet_jax import train
from lenet_jax.recipes import RECIPES


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipes", nargs="*", default=RECIPES)
    parser.add_argument("--fashion", default="fashion_mnist", help="where Fashion-MNIST is")
    parser.add_argument("--cifar", default="cifar10", help="where CIFAR-10 is")
    args = parser.parse_args()
    for name in args.recipes:
        data, by_epoch = RECIPES[name].data, {}
        data = {"fashion_mnist": args.fashion, "cifar10": args.cifar}.get(data, data)
        settings = {"data": data, "log_every": 1000, "save_every": 1000, "verbose": False}
        with tempfile.TemporaryDirectory() as scratch:
            for seed in range(5):
                for row in train(name, scratch, seed=seed, **settings).history:
                    by_epoch.setdefault(row["epoch"], []).append(100 * row["test_acc"])
        cells = (
            f"epoch {epoch}: {statistics.fmean(a):.2f} ({min(a):.2f}-{max(a):.2f}) of {len(a)}"
            for epoch, a in by_epoch.items()
        )
        print(f"{name:<16}", *cells, sep="  ", flush=True)


if __name__ == "__main__":
    main()
