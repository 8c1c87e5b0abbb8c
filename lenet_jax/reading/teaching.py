"""Fine-tuning the line network on someone's own handwriting."""

import itertools
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np

from lenet_jax import devices
from lenet_jax.data.dataset import Dataset
from lenet_jax.data.fingerprints import fingerprints_of
from lenet_jax.data.splits import TEST_SHARE, Splits
from lenet_jax.data.tables import TextRow, listed_texts
from lenet_jax.errors import InputError, argument
from lenet_jax.evaluation import Classifier
from lenet_jax.output import terminal
from lenet_jax.overrides import override
from lenet_jax.pictures.photo import Photo, open_photo
from lenet_jax.pictures.strips import STRIP_HEIGHT, Strip, strip_width
from lenet_jax.reading.finding import (
    Stretch,
    evidence,
    filling,
    joined,
    rows_of,
    stretch_of,
    tilt_of,
)
from lenet_jax.reading.networks import NETWORKS, RECIPES, load_reader
from lenet_jax.reading.objectives import line_loss, muon
from lenet_jax.reading.orienting import set_upright
from lenet_jax.reading.text import read
from lenet_jax.runs.description import read_description
from lenet_jax.synthesis.alphabet import ALPHABET, OTHER, read_as
from lenet_jax.synthesis.hands import gather_hands
from lenet_jax.synthesis.lines import WINDOW, Example, synthetic_strips, windows_of
from lenet_jax.synthesis.paper import mottled
from lenet_jax.training.loop import train
from lenet_jax.training.resuming import run_to_resume

MAX_ROWS = 50_000
_LONGEST_TEXT, _WIDEST_STRIP = 60, 1024
_RECIPE = replace(
    RECIPES["line"],
    name="teach",
    learning_rate=1e-3,
    epochs=24,
    batch_size=32,
    warmup_steps=30,
    save_every=1,
)
_LEAST_EACH_EPOCH = 512
_REHEARSED = 4
"""One strip in so many is synthetic, so that what the user's rows lack is not forgotten."""


class Taught(NamedTuple):
    """The outcome of `teach`."""

    path: Path
    """The run, for `reader=`."""
    held_out: int
    right_before: int
    right_after: int


class _Sample(NamedTuple):
    row: TextRow
    photo: Photo
    stretch: Stretch
    fingerprint: int


def teach(
    rows: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    epochs: int | None = None,
    seed: int | None = None,
    resume: str | os.PathLike[str] | bool = False,
    verbose: bool = True,
) -> Taught:
    """Train on a list of `path,text`, each picture a line, in a new run under `out`.

    A tenth of the pictures, chosen by their pixels, is held out and read before and after.
    """
    devices.start()
    shipped = load_reader()
    with terminal.progress_bar(verbose) as progress:
        listed, samples = listed_texts(Path(rows), MAX_ROWS), []
        for row in listed:
            samples.append(_sample(row, shipped))
            progress("Finding the lines", len(samples), len(listed))
    samples.sort(key=lambda sample: (sample.fingerprint, sample.row.text))
    distinct = sorted({sample.fingerprint for sample in samples})
    if len(distinct) < 2:
        raise InputError(f"{rows} must list at least two different pictures, to hold one out")
    last_held = distinct[max(round(TEST_SHARE * len(distinct)), 1) - 1]
    held = [sample for sample in samples if sample.fingerprint <= last_held]
    changes = {name: v for name, v in {"epochs": epochs, "seed": seed}.items() if v is not None}
    arguments = _training(samples[len(held) :], held, out, resume, changes)
    run = train(ckpt_dir=out, resume=resume, verbose=verbose, **arguments)
    before, after = (_right(held, reader) for reader in (shipped, load_reader(run.path)))
    return Taught(run.path.parent, len(held), before, after)


def _training(
    samples: list[_Sample], held: list[_Sample], out: Any, resume: Any, changes: dict[str, int]
) -> dict[str, Any]:
    """`train`'s arguments."""
    # The optimiser's schedule and the examples of a resumed run follow its own settings.
    stored = resume and read_description(run_to_resume(resume, Path(out)).path).recipe
    recipe = override(stored or _RECIPE, **changes)
    if stored and recipe != stored:
        raise InputError(f"{argument('resume')} keeps a run's own epochs and seed")
    widest = max(strip_width(*sample.stretch[:2]) for sample in samples + held)
    widest = max(widest, *(8 * len(sample.row.text) for sample in samples + held))
    width = int(np.clip(-(-widest // 32) * 32, WINDOW, _WIDEST_STRIP))
    hands, count = gather_hands(), max(len(samples), _LEAST_EACH_EPOCH)

    def of_epoch(epoch: int) -> Dataset:
        rng = np.random.default_rng([recipe.seed, epoch])
        own, rehearsed = _varied(samples, width, rng), synthetic_strips(hands, rng)
        mixed = map(next, itertools.cycle([own] * (_REHEARSED - 1) + [rehearsed]))
        return Dataset(*windows_of(mixed, count, width, rng), tuple(ALPHABET))

    rng = np.random.default_rng(0)
    test = Dataset(*windows_of(_varied(held, width, rng), len(held), width, rng), tuple(ALPHABET))
    origins = {"training": "windows of several strips", "test": "from the held-out pictures"}
    return {
        "recipe": recipe,
        "data": Splits(of_epoch(1), test, origins=origins, fresh=of_epoch),
        "model": replace(NETWORKS["line"], input_shape=(STRIP_HEIGHT, width, 1)),
        "optimizer": muon(recipe, recipe.total_steps(count)),
        "loss": line_loss,
        "variables": load_reader().variables,
    }


def _sample(row: TextRow, network: Classifier) -> _Sample:
    """A picture's one line, and no more of the picture than that needs."""
    try:
        photo = open_photo(row.path)
        upright = set_upright(photo, network)
    except InputError as error:
        raise InputError(f"{row.place}: {error}") from None
    tilt = tilt_of(upright.bands)
    lines = [joined(bands) for bands in rows_of(upright.bands, tilt)]
    stretch = stretch_of(max(lines, key=evidence), tilt) if lines else filling(upright.photo)
    if sum(evidence(line) > 0.5 * max(map(evidence, lines)) > 3 for line in lines) > 1:
        raise InputError(f"{row.place}: {row.path} holds several lines; give a picture of each")
    if len(row.text) > _LONGEST_TEXT:
        raise InputError(f"{row.place}: a text may have at most {_LONGEST_TEXT} characters")
    fingerprint = int(fingerprints_of(photo.levels[0][None])[0])
    return _Sample(row, *_cropped(upright.photo, stretch), fingerprint)


def _cropped(photo: Photo, stretch: Stretch) -> tuple[Photo, Stretch]:
    level = photo.level_for(stretch.height)
    spine, height = (stretch.spine + 0.5) / 2**level - 0.5, stretch.height / 2**level
    left, top = (spine.min(0) - 2 * height).clip(0).astype(int)
    right, bottom = (spine.max(0) + 2 * height).astype(int)
    part = photo._replace(levels=[photo.levels[level][top:bottom, left:right].copy()])
    return part, stretch._replace(spine=spine - (left, top), height=height)


def _varied(samples: Sequence[_Sample], widest: int, rng: np.random.Generator) -> Iterator[Example]:
    """The samples over and over, cut a little differently each time."""
    while True:
        for index in rng.permutation(len(samples)).tolist():
            row, photo, (spine, height, light_ink, _), _ = samples[index]
            first, last = rng.normal(0, 0.08 * height, (2, 2))
            shifts = np.linspace(first, last, len(spine))
            tall, wide = np.exp(rng.normal(0, 0.1, 2))
            width = min(max(strip_width(spine, height, wide), 6 * len(row.text)), widest)
            strip, _ = photo.strip(spine + shifts, height * tall, width, light_ink)
            yield Example(_bent(strip, rng), " ".join(read_as(row.text).split()))


def _bent(strip: Strip, rng: np.random.Generator) -> Strip:
    """The writing with another slant, slightly other shapes, and a bolder or a finer pen."""
    shape = STRIP_HEIGHT, strip.shape[1]
    ys, xs = np.indices(shape, np.float32)
    across, down = (rng.uniform(0, 1.2) * mottled(shape, 12, rng) for _ in "xy")
    xs += rng.normal(0, 0.15) * (ys - STRIP_HEIGHT / 2) + across
    ink = cv2.remap(strip, xs, ys + down, cv2.INTER_LINEAR) / 255
    return (255 * ink ** np.exp(rng.normal(0, 0.2))).astype(np.uint8)


def _right(samples: list[_Sample], reader: Classifier) -> int:
    """How many of the pictures are read exactly, spaces aside."""

    def plain(text: str) -> str:
        return re.sub(r"\?+", OTHER, text.replace(" ", ""))

    readings = ("".join(read(sample.row.path, reader=reader).lines) for sample in samples)
    return sum(
        plain(text) == plain(read_as(s.row.text)) for text, s in zip(readings, samples, strict=True)
    )
