"""Whole commands, start-up included, with an empty and with a warm compilation cache."""

import argparse
import os
import resource
import sys
import tempfile
from pathlib import Path

from benchmarks.timing import command, race, report

PICTURE = Path(__file__).parent.parent / "docs" / "row.jpg"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--without-torch", action="store_true")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        runs = Path(scratch, "runs")
        jobs = {
            "train --epochs 30": ("train", "--epochs", 30, "--ckpt-dir", runs),
            "evaluate": ("evaluate", runs),
            "train --recipe quick": ("train", "--recipe", "quick", "--ckpt-dir", runs),
            "inspect": ("inspect", runs),
            "plot": ("plot", runs, "--out", scratch, "--force"),
            "export": ("export", runs, Path(scratch, "model.onnx"), "--force"),
            "predict": ("predict", PICTURE),
            "read": ("read", PICTURE),
            "table": ("table", PICTURE.with_name("table.jpg")),
            "export safetensors": ("export", runs, Path(scratch, "m.safetensors"), "--force"),
            "import": ("import", Path(scratch, "m.safetensors"), "--ckpt-dir", runs),
            "runs": ("runs", runs),
            "summary": ("summary",),
            "train --help": ("train", "--help"),
        }
        for number, (title, words) in enumerate(jobs.items()):
            env = os.environ | {"JAX_COMPILATION_CACHE_DIR": f"{scratch}/cache{number}"}
            rivals = {"ours": command(sys.executable, "-m", "lenet_jax", *words, env=env)}
            cold = race(rivals, rounds=1, warm=0)["ours"]
            if number == 0:
                peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
                print(f"peak memory of train: {peak / 1024:.0f} MB")
            if number == 0 and not args.without_torch:
                rivals["torch"] = command(sys.executable, "-m", "benchmarks.twin", scratch)
            report(title, {"cold": cold} | race(rivals, args.rounds, warm=0))


if __name__ == "__main__":
    main()
