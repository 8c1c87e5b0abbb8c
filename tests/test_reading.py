import csv
import json
from pathlib import Path

import jax
import numpy as np
import pytest
from PIL import ExifTags, Image

from lenet_jax.evaluation import Classifier, evaluate
from lenet_jax.reading import predict, read
from lenet_jax.reading.networks import WEIGHTS, shipped
from lenet_jax.runs.trained import load_run
from tests.checks import write_pictures
from tests.scenes import SCENES, ink_of, photo, printed


@pytest.fixture
def rng():
    return np.random.default_rng(7)


def text_of(picture, run=None):
    return "|".join(read(picture, run).lines).replace(" ", "")


@pytest.mark.parametrize("scene", SCENES)
def test_digits_rows_and_blanks_in_every_scene(scene, rng):
    """A few synthetic digits are illegible, so each scene may lose one of each."""
    make = SCENES[scene]
    assert sum(predict(make(digit, rng)).label == digit for digit in "0123456789") >= 9
    assert sum(text_of(make(row, rng)) == row for row in ("007", "1915", "28", "346", "50")) >= 4
    assert predict(blank := make("", rng)).note == "no digit found"
    assert read(blank).lines == []


@pytest.mark.parametrize("size", [(1, 1), (2, 900), (300, 200)])
@pytest.mark.parametrize("colour", [(0, 0, 0, 0), (0, 0, 0, 255), (255,) * 4])
def test_empty_canvases(size, colour):
    picture = Image.new("RGBA", size, colour)
    assert (predict(picture).label, read(picture).lines) == (None, [])


def test_lines_come_in_order_with_spaces_at_wide_gaps(rng):
    page = np.vstack([
        np.hstack([ink_of(part, rng, (110, 260), 50) for part in ("012", "345")]),
        ink_of("6789", rng, (110, 520), 50),
    ])  # fmt: skip
    reading = read(photo(page, rng))
    assert reading.lines == ["012 345", "6789"]
    assert [digit.line for digit in reading.digits] == [0] * 6 + [1] * 4
    assert "lenet-jax read" in predict(photo(page, rng)).note


def test_a_faint_line_among_strong_ones_is_not_lost(rng):
    rows = {"2468": 1, "3057": 0.35, "82": 1}
    page = np.vstack([ink_of(text, rng, (110, 400), 50) * force for text, force in rows.items()])
    assert read(photo(page, rng)).lines == list(rows)


def test_small_writing_close_below_large_writing_in_a_large_picture(rng):
    ink = np.zeros((3000, 4000), np.float32)
    for top, own in ((1000, printed("12.5", 150, 4)), (1300, printed("4096", 24, 4))):
        ink[top:, 1500:][: len(own), : own.shape[1]] = own
    assert read(photo(ink, rng)).lines == ["12.5", "4096"]


def test_boxes_are_in_the_upright_originals_pixels(tmp_path, rng):
    ink, boxes = np.zeros((3000, 4000), np.float32), []
    for i, digit in enumerate("258"):
        one = ink_of(digit, rng, (160, 120), 70)
        ink[2100:2260, 2900 + 120 * i : 3020 + 120 * i] = one
        ys, xs = np.nonzero(one > 0.5)
        boxes.append(
            np.array([xs.min(), ys.min(), xs.max(), ys.max()]) + [2900 + 120 * i, 2100] * 2
        )
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(np.rot90(255 - 200 * ink).astype(np.uint8)).save(tmp_path / "a.jpg", exif=exif)
    reading = read(tmp_path / "a.jpg")
    assert [digit.label for digit in reading.digits] == list("258")
    np.testing.assert_allclose([digit.box for digit in reading.digits], boxes, atol=8)


def test_new_sizes_and_counts_compile_nothing(rng):
    read(photo(ink_of("12", rng), rng))
    compiled = []
    jax.monitoring.register_event_duration_secs_listener(
        lambda event, *_, **__: compiled.append(event)
    )
    row = "31415926535897932384"
    assert len(text_of(photo(ink_of(row, rng, (200, 1500), 50), rng))) == len(row)
    assert not [event for event in compiled if "compile" in event]


@pytest.mark.parametrize("name", ["digit", "line", "page"])
def test_one_image_alone_gives_what_training_computes(name, rng):
    network = shipped(name)
    images = rng.integers(256, size=(4, *network.network.input_shape), dtype=np.uint8)
    alone, usual = (jax.jit(Classifier.logits)(network, batch) for batch in (images[:1], images))
    np.testing.assert_allclose(alone, usual[:1], atol=1e-4 * np.abs(usual).max())


def test_mnist_as_pictures_scores_as_it_does_as_arrays(quick, mnist):
    data = mnist.test.take(slice(1000))
    labels = [predict(image, quick).label for image in data.images]
    accuracy = np.mean(np.array(labels) == data.labels.astype(str))
    assert accuracy == pytest.approx(evaluate(quick, data).accuracy, abs=0.003)


def test_predict_evaluate_and_fine_tuning_prepare_photos_alike(cli, quick, rng):
    for i in range(30):
        Path(f"photos/{i % 10}").mkdir(parents=True, exist_ok=True)
        SCENES["soft shadow"](str(i % 10), rng).save(f"photos/{i % 10}/{i}.jpg")
    answers = map(
        json.loads, cli("predict", "photos", "--ckpt", quick.path, "--json").out.splitlines()
    )
    cli("evaluate", quick.path, "--data", "photos", "--csv", "each.csv")
    each = list(csv.DictReader(Path("each.csv").read_text().splitlines()))
    assert {a["path"]: a["label"] for a in answers} == {
        row["path"]: row["predicted"] for row in each
    }
    assert sum(row["correct"] == "1" for row in each) >= 27
    cli("train", "--init-from", quick.path, "--data", "photos", "--epochs", 1)
    assert load_run("ckpt").description.preparation.kind == "digit"
    assert text_of(SCENES["pen"]("2034", rng), quick) == "2034"


def test_a_run_on_other_data_keeps_its_preparation_and_names(cli, rng):
    write_pictures(Path("own"), ["black", "grey"], each=20)
    cli("train", "--data", "own", "--epochs", 30, "--learning-rate", 0.01)
    assert "0.PNG: grey (" in cli("predict", "own/grey/0.PNG", "--ckpt", "ckpt").out
    assert [d.label for d in read(SCENES["pen"]("12", rng), load_run("ckpt")).digits] == [
        "grey"
    ] * 2


@pytest.mark.parametrize(
    "command, text, field", [("predict", "7", "label"), ("read", "007", "text")]
)
def test_a_bad_file_does_not_stop_a_batch(cli, rng, command, text, field):
    SCENES["pen"](text, rng).save("good.png")
    Path("bad.png").write_text("junk")
    result = cli(command, "bad.png", "good.png", "gone.png", "--json", "--csv", "out.csv", status=1)
    answer = json.loads(result.out)
    assert answer.get("lines", [answer.get("label")]) == [text]
    assert [line.split(":")[1] for line in result.err.splitlines()] == [" bad.png", " gone.png"]
    assert [row[field] for row in csv.DictReader(Path("out.csv").read_text().splitlines())] == [
        "",
        text,
        "",
    ]
    assert f"good.png: {text} (" in cli(command, "good.png", "--explain", "why.png").out
    assert Image.open("why.png").width > 1000


def test_the_shipped_weights_are_small():
    assert 1e6 < sum(path.stat().st_size for path in WEIGHTS.rglob("*") if path.is_file()) < 5e6
