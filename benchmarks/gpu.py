"""Everything for a GPU in one command: checks against stock layers, then timings beside PyTorch.

It runs on a CPU too. `--small` shortens it, to prove the script and not to time anything.
"""

import argparse
import functools
import os
import shutil
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np

from benchmarks import sweep
from benchmarks.epoch import ours
from benchmarks.timing import command, race, report
from benchmarks.twin import DEVICE, Twin
from benchmarks.twin_check import difference_from_twin
from lenet_jax import devices, train
from lenet_jax.data.sources import load_splits
from lenet_jax.data.splits import Splits
from lenet_jax.model import Net
from lenet_jax.recipes import RECIPES, Recipe
from tests.stock import Stock, as_stock


def difference_from_stock(recipe: Recipe) -> float:
    """The largest relative difference in the logits, or in the gradient of any kernel."""
    images = np.random.default_rng(0).random((64, *recipe.network.input_shape), np.float32)
    variables = jax.jit(Net(recipe.network).init)(jax.random.key(0), images)

    def results(model: Net | Stock, variables: dict) -> list[jax.Array]:
        def loss(params: dict) -> tuple[jax.Array, jax.Array]:
            logits = model.apply(variables | {"params": params}, images)
            return jax.numpy.sin(logits).sum(), logits

        grads, logits = jax.jit(jax.grad(loss, has_aux=True))(variables["params"])
        return [logits, *(grads[name]["kernel"] for name in recipe.network.layers(10))]

    own, stock = (
        results(Net(recipe.network), variables),
        results(Stock(recipe.network), as_stock(variables)),
    )
    return max(
        float(np.linalg.norm(a - b) / np.linalg.norm(b)) for a, b in zip(own, stock, strict=True)
    )


def difference_after_resuming(splits: Splits, scratch: Path) -> float:
    """The largest, in any weight, between an unbroken run and one that was resumed."""
    run = functools.partial(train, ckpt_dir=scratch, data=splits, verbose=False)
    unbroken = run(epochs=2, save_every=1)
    shutil.rmtree(unbroken.path)
    pairs = jax.tree.map(
        lambda a, b: abs(a - b).max(), unbroken.variables, run(resume=True).variables
    )
    return float(max(jax.tree.leaves(pairs)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true", help="a few examples and one epoch")
    is_small, began = parser.parse_args().small, time.monotonic()
    devices.start()
    print(devices.describe(), "jax", jax.__version__, "PyTorch on", DEVICE)
    if (DEVICE == "cpu") != (jax.default_backend() == "cpu"):
        sys.exit("only one of JAX and PyTorch sees the GPU, so a race would mean nothing")
    recipe = Recipe()
    splits = load_splits(replace(recipe, train_examples=1280 * is_small))
    for name in ("lenet", "best-fashion"):
        with jax.default_matmul_precision("highest"):
            exact = difference_from_stock(RECIPES[name])
        usual = difference_from_stock(RECIPES[name])
        print(
            f"{name}: differs from stock layers by {exact:.1e}; at the usual precision {usual:.1e}"
        )
        assert exact < 1e-3 and usual < 0.1
    assert difference_from_twin(recipe) < 0.05, "the twin computes another function"
    with tempfile.TemporaryDirectory() as scratch:
        resumed = difference_after_resuming(splits, Path(scratch, "resumed"))
        print(f"a resumed run differs by {resumed:.1e}" + " (bit for bit)" * (resumed == 0))
        assert resumed < 0.05

        data, rivals = splits.train, {"ours": ours(recipe, splits.train)}
        for compiled in (False, True) if DEVICE == "cuda" else (False,):
            twin = Twin(recipe, data.images, data.labels, compiled)
            rivals["torch.compile" if compiled else "torch"] = twin.epoch
        times = race(rivals)
        report("an epoch", times, unit="ms")
        members = sweep.members(recipe, 1 if is_small else 5)
        each = race({"ours": sweep.epoch_of(members, splits)}, 2)["ours"] / len(members)
        report("a sweep, each run's epoch", times | {"ours": each}, unit="ms")

        env = os.environ | {"JAX_COMPILATION_CACHE_DIR": f"{scratch}/cache"}
        words = "train", "--epochs", 1 if is_small else 30, "--ckpt-dir", scratch
        whole = command(sys.executable, "-m", "lenet_jax", *words, env=env)
        rivals = {"first run": whole, "ours": whole}
        rivals |= (
            {} if is_small else {"torch": command(sys.executable, "-m", "benchmarks.twin", scratch)}
        )
        report("the whole command", race(rivals, rounds=1, warm=0))
    print(f"all this took {time.monotonic() - began:.0f} s")


if __name__ == "__main__":
    main()
