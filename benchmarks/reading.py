"""Accuracy and speed on labelled handwriting, beside RapidOCR's recogniser if that is installed.

The folder holds either a subfolder of pictures for each label, or `labels.csv` with the columns
`path`, `label` ("|" between lines) and, if you like, `source`.
"""

import argparse
import collections
import csv
import importlib.util
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import joblib

from benchmarks.timing import race, report
from lenet_jax import devices
from lenet_jax.pictures.listing import pictures_in
from lenet_jax.reading import predict, read

_LOOK_ALIKES = str.maketrans("OoDQIl|i/ZzSsGbBgqT", "0000111112255668997")


def examples(folder: Path) -> list[dict[str, str]]:
    if not (folder / "labels.csv").exists():
        return [{"path": path, "label": Path(path).parent.name} for path in pictures_in(folder)]
    with (folder / "labels.csv").open(encoding="utf-8-sig", newline="") as file:
        return [row | {"path": str(folder / row["path"])} for row in csv.DictReader(file)]


def ours(example: dict[str, str]) -> tuple[str, bool]:
    """The text, and whether it is marked as doubtful or withheld."""
    if len(example["label"]) == 1:
        found = predict(example["path"])
        return found.label or "", found.doubtful or not found.label
    reading = read(example["path"])
    return "|".join(reading.lines).replace(" ", ""), any(d.doubtful for d in reading.digits)


def rapid_ocr() -> Callable[[dict[str, str]], tuple[str, bool]]:
    from rapidocr import RapidOCR

    engine = RapidOCR(params={"Global.log_level": "error"})

    def recognise(example: dict[str, str]) -> tuple[str, bool]:
        text = "".join(engine(example["path"], use_det=False, use_cls=False).txts or ())
        return "".join(filter(str.isdigit, text.translate(_LOOK_ALIKES))), False

    return recognise


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    rows = examples(parser.parse_args().folder)
    devices.start(cpu_devices=1)
    pool = ThreadPoolExecutor(min(joblib.cpu_count(), 4))
    readers = {"ours": lambda rows: list(pool.map(ours, rows))}
    if importlib.util.find_spec("rapidocr"):
        recognise = rapid_ocr()
        readers["rapidocr"] = lambda rows: list(map(recognise, rows))
    for kind in ("single digits", "rows"):
        chosen = [row for row in rows if (len(row["label"]) == 1) == (kind == "single digits")]
        if not chosen:
            continue
        for name, reader in readers.items():
            tally = collections.defaultdict(list)
            for row, (text, marked) in zip(chosen, reader(chosen), strict=True):
                keys = (
                    "all",
                    "marked" if marked else "unmarked",
                    row.get("kind"),
                    row.get("source"),
                )
                for key in filter(None, keys if name == "ours" else keys[:1]):
                    tally[key].append(text == row["label"])
            for key, right in tally.items():
                print(f"{kind}, {name}, {key}: {sum(right)} of {len(right)}")
        times = race({name: lambda r=r, c=chosen: r(c) for name, r in readers.items()}, 3, warm=0)
        report(f"{kind}, each", {n: t / len(chosen) for n, t in times.items()}, "rapidocr", "ms")


if __name__ == "__main__":
    main()
