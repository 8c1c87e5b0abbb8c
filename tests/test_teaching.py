"""Training the reader: on the user's rows, and from nothing."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import lenet_jax
from lenet_jax.data.tables import listed_texts
from lenet_jax.reading import networks, teaching
from lenet_jax.runs.folder import find_runs
from lenet_jax.synthesis import lines
from lenet_jax.synthesis.alphabet import ALPHABET, BLANK
from lenet_jax.synthesis.hands import gather_hands
from tests.checks import assert_same_run
from tests.scenes import photo, printed


def test_teaching_a_new_way_to_write_a_digit_and_resuming_it(cli, monkeypatch):
    monkeypatch.setattr(teaching, "_LEAST_EACH_EPOCH", 192)
    monkeypatch.setattr(teaching, "_RECIPE", replace(teaching._RECIPE, batch_size=8, save_every=1))
    rng, rows = np.random.default_rng(0), ["path;text"]
    for i in range(40):
        text = "".join(rng.permutation(["7", *map(str, rng.integers(7, size=3))]))
        photo(printed(text.replace("7", "Y")), rng).save(f"{i}.png")
        rows.append(f"{i}.png;{text}")
    Path("rows.csv").write_text("\n".join(rows))
    out = cli("teach", "rows.csv", "--out", "mine", "--epochs", 3).out
    assert "Of 4 held-out pictures, right before: 0 (0.0%); after: 4 (100.0%)" in out
    photo(printed("-Y.5"), rng).save("new.png")  # its signs were in none of the rows
    assert "new.png: -7.5 (" in cli("read", "new.png", "--reader", "mine").out
    shutil.copytree("mine", "broken")
    shutil.rmtree(find_runs(Path("broken"))[0].checkpoint(3))
    cli("teach", "rows.csv", "--out", "broken", "--resume")
    assert_same_run("broken", "mine")


def test_texts_are_kept_as_they_were_typed(here):
    Path("rows.csv").write_text(
        'My rows\n\nID,Text,Path\n1,007,a.png\n2,"1,50",b.png\n3,\'=2+3,c.png'
    )
    assert [row.text for row in listed_texts(Path("rows.csv"), 9)] == ["007", "1,50", "=2+3"]


def test_refusals(cli, quick):
    photo(printed("12345\n67890"), np.random.default_rng(0)).save("two.png")
    for name, message in {
        "two.png": "several lines",
        "gone.png": "gone.png: cannot be read",
    }.items():
        Path("rows.csv").write_text(f"{name},12")
        assert message in cli("teach", "rows.csv", "--out", "mine", status=1).err
    assert "what `teach` made" in cli("read", "two.png", "--reader", quick.path, status=1).err
    assert not Path("mine").exists()


def test_the_synthesisers_labels_are_what_its_strips_show():
    images, labels = lines.line_examples(gather_hands(), 120, [1])
    again, _ = lines.line_examples(gather_hands(), 120, [1])
    np.testing.assert_array_equal(images, again)
    best = np.asarray(networks.shipped("line").logits(images))[..., : BLANK + 1].argmax(-1)
    right = []
    for own, label in zip(best, labels, strict=True):
        if not label[0, lines.UPSIDE_DOWN]:
            found = own[np.diff(own, prepend=-1) != 0]
            right.append([*found[found < 10]] == [c for c in label[:, lines.TEXT] if c < 10])
    assert np.mean(right) > 0.6 and len(np.unique(labels[..., lines.TEXT])) == len(ALPHABET) + 1


@pytest.mark.parametrize("name", ["line", "page", "digit"])
def test_each_shipped_network_can_be_trained_again(cli, monkeypatch, name):
    recipe = replace(networks.RECIPES[name], epochs=2, batch_size=16, log_every=1, save_every=1)
    monkeypatch.setitem(networks.RECIPES, name, recipe)
    words = "train-reader", name, "out", "--share", {"digit": 0.0002}.get(name, 0.005), "--force"
    cli(*words)
    new, old = (
        safetensors.numpy.load_file(f"{f}/{name}.safetensors") for f in ("out", networks.WEIGHTS)
    )
    assert {key: x.shape for key, x in new.items()} == {key: x.shape for key, x in old.items()}
    (run,) = find_runs(Path("ckpt/reader"))
    assert np.diff(run.step_losses().reshape(2, -1).mean(1)) < 0
    if name == "page":
        unbroken = Path("out/page.safetensors").read_bytes()
        shutil.rmtree(run.checkpoint(2))
        cli(*words, "--resume", run.path)
        assert Path("out/page.safetensors").read_bytes() == unbroken
        cli(*words, "--from-shipped", "--ckpt-dir", "further")
        assert find_runs(Path("further"))[0].step_losses()[0] < run.step_losses()[0] / 4


def test_a_run_with_swept_dense_layers_as_format_1_stored_its_line_network(here):
    from lenet_jax.architecture import Architecture, Conv, Dense
    from lenet_jax.data.dataset import Dataset
    from lenet_jax.data.splits import Splits

    data = Dataset(np.zeros((8, 32, 16, 1), np.uint8), np.zeros((8, 8), np.int32), ("a", "b"))
    network = Architecture((Conv(2, 3, 1),), (Dense(4, span=3),))
    lenet_jax.train(network=network, data=Splits(data, None), epochs=1, verbose=False)
    assert lenet_jax.load_run()(data.images).shape == (8, 8, 2)
