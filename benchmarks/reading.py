"""Accuracy and speed on labelled pictures, beside RapidOCR (PP-OCR) if that is installed."""

import argparse
import collections
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import joblib
import numpy as np

from benchmarks.timing import race, report
from benchmarks.truth import Example, cells_compared, examples, is_right
from lenet_jax import devices, read, read_table
from lenet_jax.reading import predict
from lenet_jax.reading.networks import Reader, load_reader

_LOOK_ALIKES = str.maketrans("OoDQIl|iZzSsGbBgqT\xd7X*\xf7\xb7", "000011112255668997xxx/.")


class Answer(NamedTuple):
    text: str
    marked: bool = False
    confidence: float = 1.0


def ours(example: Example, reader: Reader) -> Answer:
    """An answer that is withheld counts as marked."""
    if example.kind == "single":
        found = predict(example.path, reader=reader)
        return Answer(found.label or "", found.doubtful or not found.label, found.confidence)
    reading = read(example.path, reader=reader)
    is_marked = reading.doubtful or not reading.lines
    return Answer("|".join(reading.lines), is_marked, reading.confidence * bool(reading.lines))


def rapid_ocr(with_detector: bool) -> Callable[[Example], Answer]:
    """Letters that look like digits or signs are forgiven."""
    from rapidocr import RapidOCR

    engine = RapidOCR(params={"Global.log_level": "critical"})

    def answer(example: Example) -> Answer:
        result = engine(example.path, use_det=with_detector, use_cls=False, use_rec=True)
        texts = [text.translate(_LOOK_ALIKES) for text in getattr(result, "txts", None) or ()]
        lines = _in_lines(texts, result.boxes) if with_detector and texts else texts
        text = "|".join(lines)
        is_digits = example.kind in ("single", "row")
        return Answer(re.sub(r"[^\d|]", "", text.replace("/", "1")) if is_digits else text)

    return answer


def _in_lines(texts: list[str], boxes: np.ndarray) -> list[str]:
    middles, lines = boxes.mean(1), []
    for i in np.argsort(middles[:, 1]):
        if not lines or middles[i, 1] - middles[lines[-1][-1], 1] > np.ptp(boxes[i, :, 1]) / 2:
            lines.append([])
        lines[-1].append(i)
    return ["".join(texts[i] for i in sorted(line, key=lambda i: middles[i, 0])) for line in lines]


def tally(title: str, outcomes: list[tuple[bool, bool]]) -> None:
    right, marked = np.array(outcomes, bool).reshape(-1, 2).T
    print(
        f"{title:<40}{right.sum()} of {len(right)} ({right.mean():.1%})  "
        f"wrong and unmarked {(~right & ~marked).sum()}  right but marked {(right & marked).sum()}"
    )


def lines_report(kind: str, chosen: list[Example], answers: list[Answer]) -> None:
    pairs = list(zip(chosen, answers, strict=True))
    tally(kind, [(is_right(e, a.text), a.marked) for e, a in pairs])
    if aside := [(is_right(e, a.text), a.marked) for e, a in pairs if e.is_set_aside]:
        tally(f"{kind}, sources set aside", aside)
    right = [(e.truth, a.text) for e, a in pairs if is_right(e, a.text)]
    if kind in ("number", "page"):
        dots = sum(truth.replace(" ", "") != text.replace(" ", "") for truth, text in right)
        spaces = sum(truth.replace(",", ".") != text.replace(",", ".") for truth, text in right)
        print(f"  of the right ones, {dots} differ in point or comma, and {spaces} in spaces")


def tables_report(chosen: list[Example], tables: list[list]) -> None:
    each = []
    for example, found in zip(chosen, tables, strict=True):
        tried = [cells_compared(example.truth, table.rows, table.doubtful) for table in found]
        tried = tried or [[(False, True)] * len(cells_compared(example.truth, [], []))]
        each.append(max(tried, key=lambda cells: sum(right for right, _ in cells)))
    tally("cells", [cell for cells in each for cell in cells])
    if aside := [
        cell for e, cells in zip(chosen, each, strict=True) if e.is_set_aside for cell in cells
    ]:
        tally("cells, sources set aside", aside)
    print(f"{'whole grids':<40}{sum(all(r for r, _ in cells) for cells in each)} of {len(each)}")


def calibration(outcomes: list[tuple[bool, float]]) -> None:
    bins = collections.defaultdict(list)
    for right, confidence in outcomes:
        bins[int(np.searchsorted([0.5, 0.8, 0.95], confidence))].append((confidence, right))
    for _, own in sorted(bins.items()):
        print("mean confidence {:.1%}: {:.1%} right, of {}".format(*np.mean(own, 0), len(own)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("places", nargs="+", type=Path, help="see `truth.examples`")
    parser.add_argument("--reader", type=Path, help="what `teach` made")
    parser.add_argument("--peer", action="store_true", help="also run RapidOCR, in both its modes")
    args = parser.parse_args()
    devices.start(cpu_devices=1)
    pool, reader, outcomes = (
        ThreadPoolExecutor(min(joblib.cpu_count(), 4)),
        load_reader(args.reader),
        [],
    )
    peers = {"rapidocr with detector": True, "recogniser alone": False} if args.peer else {}
    peers = {name: rapid_ocr(with_detector) for name, with_detector in peers.items()}
    by_kind = collections.defaultdict(list)
    for example in (example for place in args.places for example in examples(place)):
        by_kind[example.kind].append(example)
    for kind, chosen in by_kind.items():
        answers: dict[str, list] = collections.defaultdict(list)
        own = (
            (lambda e: read_table(e.path, reader=reader))
            if kind == "table"
            else lambda e: ours(e, reader)
        )
        readers = {"ours": (pool.map, own)}
        readers |= {name: (map, peer) for name, peer in peers.items() if kind != "table"}
        for _, answer in readers.values():
            answer(chosen[0])  # so that loading and compiling are not timed
        rivals = {
            n: lambda n=n, r=r, c=chosen, a=answers: a[n].extend(r[0](r[1], c))
            for n, r in readers.items()
        }
        times = race(rivals, rounds=1, warm=0)
        if kind == "table":
            tables_report(chosen, answers.pop("ours"))
        else:
            pairs = zip(chosen, answers["ours"], strict=True)
            outcomes += [(is_right(e, a.text), a.confidence) for e, a in pairs]
            lines_report(kind, chosen, answers.pop("ours"))
        rights = {
            n: [is_right(e, a.text) for e, a in zip(chosen, each, strict=True)]
            for n, each in answers.items()
        }
        for name, right in rights.items():
            print(f"  {name}: {sum(right)}; in either mode {np.any([*rights.values()], 0).sum()}")
        report("  each", {name: t / len(chosen) for name, t in times.items()}, "rapidocr", "ms")
    calibration(outcomes)


if __name__ == "__main__":
    main()
