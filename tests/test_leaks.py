"""A test score is only ever of examples that the network did not train on."""

import hashlib
import json
import math
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import lenet_jax
from lenet_jax.data.dataset import Dataset
from lenet_jax.data.fingerprints import NONE, fingerprints_of
from lenet_jax.data.sources import load_splits
from lenet_jax.data.splits import hold_out
from lenet_jax.errors import InputError
from tests.checks import assert_same_run, random_images, write_labelled, write_pictures

pytestmark = pytest.mark.usefixtures("here")
NOISE, LABELS = random_images(140), np.tile(["a", "b"], 70)


def scored(cli, *words):
    """The pixels of every picture that `evaluate` scores."""
    result = cli("evaluate", *words, "--csv", "each.csv", "--force", "--json")
    paths = [line.split(",")[1] for line in Path("each.csv").read_text().splitlines()[1:]]
    return {Image.open(path).convert("L").tobytes() for path in paths}, result


def test_the_held_out_tenth_survives_moving_growing_copying_and_fine_tuning(cli):
    write_labelled(Path("first"), NOISE[:100], LABELS[:100])
    cli("train", "--data", "first", "--epochs", 1)
    held_out, result = scored(cli)
    assert len(held_out) == 10 and not result.err
    trained_on = {image.tobytes() for image in NOISE[:100]} - held_out
    training, result = scored(cli, "--part", "training")
    assert training == trained_on and json.loads(result.out)["part"] == "training"
    assert "no test score" in cli("evaluate", "--part", "training").out

    Path("first").rename("moved")
    for number, path in enumerate(sorted(Path("moved").glob("*/*.png"), reverse=True)):
        Image.open(path).convert("RGB").save(path.with_name(f"renamed-{number}.bmp"))
        path.unlink()
    moved, result = scored(cli, "--data", "moved")
    assert moved == held_out and "90 of the 100" in result.err
    cli("train", "--resume", "--data", "moved", "--epochs", 2)
    write_labelled(Path("moved"), NOISE[100:], LABELS[100:])
    grown, result = scored(cli)
    assert len(grown) == 50 and not grown & trained_on and "test set has changed" in result.err

    for generation in range(2):
        cli("train", "--init-from", "ckpt", "--epochs", 1, "--seed", generation)
        assert len(tuned := scored(cli)[0]) == 14 and not tuned & trained_on
    cli("train", "--resume", "--epochs", 2)
    # A run on other pictures still knows what its ancestors trained on.
    write_labelled(Path("other"), random_images(20, seed=1), LABELS[:20])
    cli("train", "--init-from", "ckpt", "--data", "other", "--epochs", 1)
    assert scored(cli, "--data", "moved")[0] == tuned


def test_a_test_set_that_overlaps_is_scored_without_the_overlap_or_not_at_all(cli):
    write_labelled(Path("data/train"), NOISE[:20], LABELS[:20])
    write_labelled(Path("data/test"), NOISE[14:20], LABELS[14:20])
    out = cli("train", "--data", "data", "--epochs", 1).out
    assert "6 of the 6 test examples" in out and "test_acc" not in out
    assert "--part training" in cli("evaluate", status=1).err
    assert cli("runs").out.split()[-2] == "-" and "curves" in cli("plot", "--part", "training").out
    shutil.rmtree("data/test")
    write_labelled(Path("data/test"), NOISE[14:24], LABELS[14:24])
    out = cli("train", "--data", "data", "--epochs", 1).out
    assert "6 of the 10 test examples" in out and "Data: 4 test" in out
    assert scored(cli)[0] == {image.tobytes() for image in NOISE[20:24]}


def test_the_library_warns_of_overlap_even_when_told_to_be_quiet():
    data, test_data = (NOISE[:20], LABELS[:20]), (NOISE[15:30] / 255, LABELS[15:30])
    with pytest.warns(UserWarning, match="5 of the 15"):
        run = lenet_jax.train(data=data, test_data=test_data, epochs=1, verbose=False)
    with pytest.warns(UserWarning, match="5 of the 15"):
        assert len(run.evaluate(*test_data).label) == 10
    with pytest.raises(InputError, match="`part='training'`"):
        run.evaluate(*data)
    assert run.evaluate(*data, part="training").accuracy == run.history[-1]["acc"]


def test_a_named_dataset_is_scored_whole_with_its_overlap_stated(cli, mnist):
    np.savez("part.npz", x=mnist.test.images[:100], y=mnist.test.labels[:100])
    cli("train", "--data", "part.npz", "--epochs", 1)
    result = cli("evaluate", "--data", "mnist", "--json")
    assert json.loads(result.out)["examples"] == 10_000 and "scored whole" in result.err


def test_a_validation_set_is_used_and_kept_out_of_the_test_score(cli):
    for part, chosen in {"train": slice(20), "val": slice(20, 26), "test": slice(26, 34)}.items():
        write_labelled(Path("data", part), NOISE[chosen], LABELS[chosen])
    out = cli("train", "--data", "data", "--epochs", 1).out
    assert all(text in out for text in ("20 training", "6 validation", "8 test", "val_acc"))
    assert len(scored(cli, "--part", "validation")[0]) == 6
    assert "--part validation" in cli("evaluate", "--data", "data/val", status=1).err
    cli("train", "--data", "data/train", "--validation", 0.2, "--epochs", 1)
    parts = [scored(cli, "--part", part)[0] for part in ("training", "validation", "test")]
    assert list(map(len, parts)) == [14, 4, 2] and len(set.union(*parts)) == 20


@given(st.lists(st.integers(0, 29), min_size=2, max_size=80), st.randoms())
def test_a_split_depends_on_content_alone_and_keeps_copies_together(chosen, random):
    def split(chosen):
        dataset = Dataset(NOISE[chosen, ..., None], np.array(chosen) % 3, ("a", "b", "c"))
        parts = hold_out(dataset, 0.3, NONE)
        return [sorted(map(bytes, part.images)) if part else [] for part in parts]

    rest, held = split(chosen)
    assert [rest, held] == split(random.sample(chosen, len(chosen)))
    assert not set(rest) & set(held) and len(rest) + len(held) == len(chosen)
    assert bool(held) == (len(set(chosen)) > len({i % 3 for i in chosen}))


def test_fingerprints_never_change_and_tell_any_two_images_apart(mnist):
    image = np.arange(30, dtype=np.uint8).reshape(1, 2, 5, 3)
    stream, padded = hashlib.shake_128(b"lenet-jax").digest(72), image.tobytes() + bytes(2)
    factors = [int.from_bytes(stream[i : i + 8], "little") for i in range(0, 72, 8)]
    words = [1, *(int.from_bytes(padded[i : i + 4], "little") for i in range(0, 32, 4))]
    assert fingerprints_of(image).tolist() == [math.sumprod(factors, words) % 2**64]
    one_bit = np.concatenate([np.eye(784, dtype=np.uint8) << bit for bit in range(8)])
    images = np.concatenate([one_bit, mnist.train.images.reshape(-1, 784)])
    assert len(np.unique(fingerprints_of(images))) == len(images)


@pytest.mark.parametrize("kind", ["mnist", "colour"])
def test_the_same_pixels_give_the_same_run_as_arrays_and_as_pictures(cli, mnist, kind):
    images = (
        mnist.train.images[:400, ..., 0] if kind == "mnist" else random_images(400, (70, 40, 3))
    )
    labels = mnist.train.labels[:400]
    write_labelled(Path("pictures"), images, labels)
    np.savez("arrays.npz", x=images[::-1] / 255, y=labels[::-1])
    for source in ("pictures", "arrays.npz"):
        cli("train", "--data", source, "--epochs", 1, "--ckpt-dir", f"of-{source}")
    assert_same_run("of-pictures", "of-arrays.npz")
    preparation = lenet_jax.load_run("of-pictures").description.preparation
    assert preparation == lenet_jax.load_run("of-arrays.npz").description.preparation
    assert preparation.kind == ("digit" if kind == "mnist" else "plain")


def test_fine_tuning_refuses_floats_that_would_hide_the_parents_examples(cli):
    x, y = random_images(40) / 16, np.arange(40) % 2
    lenet_jax.train(data=(x, y), epochs=1, verbose=False)
    np.savez("more.npz", x=np.append(x, x[:1] * 1.5, 0), y=np.append(y, 0))
    assert (
        "as in training" in cli("train", "--data", "more.npz", "--init-from", "ckpt", status=1).err
    )


@pytest.mark.parametrize("folders", [("mnisttrain", "mnisttest"), ("", "other")])
def test_a_folder_that_may_be_a_part_is_no_class(cli, folders):
    for folder in folders:
        write_pictures(Path("data", folder), "ab")
    assert "--test-data" in cli("train", "--data", "data", status=1).err


def test_a_split_column_is_not_overlooked(cli):
    write_pictures(Path("data"), "ab")
    rows = [f"data/{c}/{i}.PNG,{c},{'train' if i else 'eval'}" for c in "ab" for i in range(4)]
    Path("list.csv").write_text("\n".join(["path,label,Split Name", *rows]))
    assert "line 2: 'eval' is not" in cli("train", "--data", "list.csv", status=1).err


def test_a_held_out_validation_set_beside_a_val_folder_and_a_subset_beside_an_overlap(here):
    for part in ("train", "val"):
        write_pictures(Path("data", part), "ab", each=10)
    shutil.copytree("data/train/a", "data/val/a/copies")
    with pytest.warns(UserWarning, match="also in the training set"):
        run = lenet_jax.train(
            data="data", validation=0.2, train_examples=4, epochs=1, verbose=False
        )
    assert len(run.evaluate(part="validation").label) == 2  # the other two are in the test set
    selection = run.examples(None, "test")
    assert len(selection.dataset) == 22 and "changed" not in str(selection.remarks)


def test_class_names_that_differ_only_in_case_are_pointed_out():
    data = random_images(40), np.tile(["cat", "Cat.", "a", "A"], 10)
    remarks = load_splits(lenet_jax.Recipe(), in_memory={"data": data}).remarks
    assert remarks == ["'Cat.' and 'cat' are separate classes."]
