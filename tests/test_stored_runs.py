"""Never rewrite these fixtures: they stand for the runs that people have stored."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import lenet_jax
from lenet_jax.runs.folder import find_runs
from tests.checks import ROOT, saved_arrays, write_labelled


def stored_run(name):
    shutil.copytree(ROOT / "tests/fixtures" / name, "old")
    return find_runs(Path("old"))[0]


def examples(count):
    """What the small fixtures were trained on. No generator is used, since NumPy may change its."""
    values = np.arange(count * 32 * 40 * 3, dtype=np.int64)
    images = (values**2 % 65_521 % 256).astype(np.uint8).reshape(count, 32, 40, 3)
    return images, np.tile(["a", "b"], count // 2)


def assert_scores_as_logged(cli, row, *words):
    result = cli("evaluate", "old", "--json", *words)
    report = json.loads(result.out)
    assert report["accuracy"] == pytest.approx(row["test_acc"], abs=3e-4)
    assert report["loss"] == pytest.approx(row["test_loss"], rel=1e-4)
    assert report["part"] == "test" and not result.err


def test_a_run_in_format_1_opens_whole(cli):
    run = stored_run("format-1")
    stored = run.metrics()[-1]
    assert_scores_as_logged(cli, stored)
    cli("train", "--resume", "old", "--epochs", 2)
    assert saved_arrays("old")["optimizer"]["count"] == len(run.step_losses()) == 2 * 469
    assert run.metrics()[-1]["test_loss"] < stored["test_loss"]
    assert_scores_as_logged(cli, run.metrics()[-1])


def test_a_run_in_format_1_keeps_its_own_tenth_in_grey(cli):
    """The fixture has logged a second epoch but not saved it, so resuming must give that row."""
    run = stored_run("format-1-pictures")
    first, second = run.metrics()
    write_labelled(Path("pictures"), *examples(60))
    assert_scores_as_logged(cli, first)
    Path("pictures").rename("moved")
    assert_scores_as_logged(cli, first, "--data", "moved")
    write_labelled(Path("pictures"), *examples(62))
    assert "does not record" in cli("evaluate", "old", status=1).err
    result = cli("evaluate", "old", "--data", "pictures", "--json")
    assert json.loads(result.out)["part"] == "unchecked" and "may be in it" in result.err
    cli("train", "--resume", "old", "--data", "moved")
    assert run.metrics()[-1] == pytest.approx(second, rel=1e-4)
    # Now that it has been resumed, it has a list of what it trained on.
    assert json.loads(cli("evaluate", "old", "--data", "pictures", "--json").out)["examples"] == 8


def test_fine_tuning_a_run_in_format_1_tests_on_nothing_that_it_trained_on(cli):
    stored_run("format-1-pictures")
    write_labelled(Path("pictures"), *examples(60))
    parents = lenet_jax.load_run("old").examples(None, "test").dataset
    cli("train", "--init-from", "old", "--epochs", 1)
    ours = lenet_jax.load_run().examples(None, "test").dataset
    assert sorted(Path(p).name for p in ours.paths) == sorted(Path(p).name for p in parents.paths)


def test_a_run_in_format_2_opens_whole(cli):
    """It has colour, a recorded range and a validation set, and is stored as the one above."""
    run = stored_run("format-2")
    first, second = run.metrics()
    images, labels = examples(60)
    np.savez("arrays.npz", x=images / 16, y=labels == "a")
    assert_scores_as_logged(cli, first)
    assert lenet_jax.load_run("old").predict(images / 16).dtype == bool
    cli("train", "--resume", "old")
    assert run.metrics()[-1] == pytest.approx(second, rel=1e-4)
