"""One call on a synthetic 12-megapixel JPEG, after start-up: a page, and a table."""

import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.timing import race, report
from lenet_jax import devices, read, read_table
from tests.scenes import ink_of, photo, table_of, written

SIZE = (4000, 3000)


def main() -> None:
    devices.start(cpu_devices=1)
    rng = np.random.default_rng(0)
    lines = "|".join("".join(map(str, row)) for row in rng.integers(10, size=(20, 30)))
    cells = (rng.integers(1000, size=(10, 10)) / 10).astype(str)
    table = table_of(cells, (140, 190), write=lambda text: written(text, rng, 36))
    jobs = {
        "a page of 600 digits": (read, ink_of(lines, rng, SIZE[::-1], 110)),
        "a table of 100 cells": (read_table, table),
    }
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "picture.jpg")
        for title, (call, ink) in jobs.items():
            photo(np.asarray(Image.fromarray(ink).resize(SIZE)), rng).save(path, quality=90)
            report(title, race({"ours": lambda call=call: call(path)}))


if __name__ == "__main__":
    main()
