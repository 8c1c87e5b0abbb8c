import csv
import json
import shutil
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import optax
import pytest

from lenet_jax.cli import COMMANDS
from lenet_jax.evaluation import evaluate
from lenet_jax.recipes import RECIPES
from lenet_jax.runs.folder import find_runs
from lenet_jax.runs.trained import load_run
from tests.checks import assert_close, assert_same_run, write_pictures
from tests.stock import Stock


def test_quick_passes_99_percent_and_evaluation_is_the_stock_networks(quick, mnist):
    scores = evaluate(quick, mnist.test)
    logits = jax.jit(Stock().apply)(quick.variables, mnist.test.images / np.float32(255))
    losses = optax.softmax_cross_entropy_with_integer_labels(logits, mnist.test.labels)
    assert scores.accuracy > 0.99
    assert_close(scores.loss, losses)
    assert_close(scores.confidence, jax.nn.softmax(logits).max(1))
    np.testing.assert_array_equal(scores.predicted, logits.argmax(1))


def test_train_then_evaluate_in_an_awkward_folder(cli, small):
    root = Path("my runs [1]/数字")
    out = cli("train", "--data", small, "--epochs", 6, "--ckpt-dir", root).out
    assert all(part in out for part in ("4 x cpu", "44,426", "untrained", "epoch   6"))
    (run,) = find_runs(root)
    rows = [json.loads(line) for line in (run.path / "metrics.jsonl").read_text().splitlines()]
    assert [row["epoch"] for row in rows] == [1, 3, 5, 6]
    assert list(rows[0]) == ["epoch", "loss", "acc", "test_loss", "test_acc"]
    assert (run.saved_epochs(), len(run.step_losses())) == ([5, 6], 6 * 8)
    for path, row in ((root, rows[3]), (run.path, rows[3]), (run.checkpoint(5), rows[2])):
        report = json.loads(cli("evaluate", path, "--json").out)
        assert (report["epoch"], report["examples"]) == (row["epoch"], 301)
        assert (report["accuracy"], report["loss"]) == (row["test_acc"], row["test_loss"])
    out = cli("evaluate", root, "--csv", "each.csv").out
    assert str(run.checkpoint(6)) in out and "Confusion" in out and "least certain" in out
    each = list(csv.DictReader(Path("each.csv").read_text().splitlines()))
    assert np.mean([row["label"] == row["predicted"] for row in each]) == rows[3]["test_acc"]
    assert "--force" in cli("evaluate", root, "--csv", "each.csv", status=1).err
    assert cli("runs", root).out.split()[-5:-1] == ["6/6", "-", "-", f"{rows[3]['test_acc']:.2%}"]
    assert "Image 2, whose true class is 1" in cli("inspect", root, "--index", 2).out


@pytest.mark.parametrize("recipe", ["lenet", "lenet32-bn"])
def test_resuming_and_logging_change_no_bit(cli, small, recipe):
    common = ("train", "--recipe", recipe, "--data", small, "--distortions", "handwriting")
    cli(*common, "--epochs", 3, "--ckpt-dir", "whole", "--log-every", 1, "--save-every", 1)
    cli(*common, "--epochs", 1)
    cli("train", "--resume", "--epochs", 3)
    assert_same_run("whole", "ckpt")
    np.testing.assert_array_equal(*(find_runs(Path(p))[0].step_losses() for p in ("whole", "ckpt")))
    assert "has finished" in cli("train", "--resume").out


def test_a_blow_up_in_the_very_last_step_is_not_saved(cli, small):
    words = ("--epochs", 1, "--batch-size", 2000, "--learning-rate", 1e20)
    assert "diverged" in cli("train", "--data", small, *words, status=1).err
    assert "no checkpoint" in cli("evaluate", status=1).err


def test_what_resume_refuses(cli, small):
    shutil.copy(small, "data.npz")
    cli("train", "--data", "data.npz", "--epochs", 2, "--schedule", "cosine")
    assert "schedule" in cli("train", "--resume", "--epochs", 4, status=1).err
    assert "--seed cannot change" in cli("train", "--resume", "--seed", 4, status=1).err
    assert "has finished" in cli("train", "--resume", "--data", small).out
    cli("train", "--resume", "--data", "data.npz")
    arrays = dict(np.load("data.npz"))
    arrays["x_train"][5, 5, 5] += 1
    np.savez("data.npz", **arrays)
    assert "data has changed" in cli("train", "--resume", status=1).err


def test_moved_data_is_remembered_and_a_backup_is_not_resumed(cli, small):
    shutil.copy(small, "old.npz")
    cli("train", "--data", "old.npz", "--epochs", 1)
    (run,) = find_runs(Path("ckpt"))
    for name in ("backup", f"{run.path.name} copy", "0"):
        shutil.copytree(run.path, Path("ckpt", name))
    Path("old.npz").rename("new.npz")
    assert "--data" in cli("evaluate", status=1).err
    cli("train", "--resume", "--data", "new.npz")
    cli("evaluate")
    cli("train", "--resume", "--epochs", 2)
    assert run.saved_epochs() == [1, 2]


def test_the_newest_run_with_a_checkpoint_is_chosen_and_sweeps_are_skipped(cli, small):
    for seed in (1, 2):
        cli("train", "--data", small, "--epochs", 1, "--seed", seed)
    assert (
        "diverged in epoch 1"
        in cli("train", "--data", small, "--learning-rate", 1e20, status=1).err
    )
    grid = ("--learning-rate", 1e20, 1e-5, 3e-3, "--seeds", 2, "--csv", "ranks.csv")
    cli("sweep", "--data", small, "--epochs", 2, *grid)
    assert (len(find_runs(Path("ckpt"))), load_run("ckpt").recipe.seed) == (3, 2)
    ranks = list(csv.DictReader(Path("ranks.csv").read_text().splitlines()))
    assert [(r["learning_rate"], r["diverged"]) for r in ranks] == [
        ("0.003", "0"),
        ("1e-05", "0"),
        ("1e+20", "2"),
    ]
    alone = ("--learning-rate", 3e-3, "--seed", 1, "--validation", 0.1, "--ckpt-dir", "alone")
    cli("train", "--data", small, "--epochs", 2, *alone)
    assert_same_run("alone", next(Path("ckpt").glob("*sweep/learning_rate=0.003,seed=1")))


def test_a_sweep_refuses_a_warm_up_that_would_be_cut_short(cli, small):
    own = ("--recipe", "quick", "--data", small, "--warmup-steps", 100)  # the recipe's own value
    assert all("quarter" in cli(command, *own, status=1).err for command in ("sweep", "train"))
    assert "quarter" in cli("sweep", "--recipe", "quick", "--warmup-steps", 9, 900, status=1).err


def test_fine_tuning_keeps_the_body_and_names_stay_text(cli, quick):
    names = (
        ["=1+1", "[bold]\x1b[2J", "plain"]
        if sys.platform != "win32"
        else ["=1+1", "[bold]", "plain"]
    )
    write_pictures(Path("own"), names, each=10)
    out = cli("train", "--init-from", quick.path, "--data", "own", "--learning-rate", 1e-9).out
    assert "tenth" in out
    tuned = load_run("ckpt")
    assert (tuned.classes, tuned.description.preparation.kind) == (tuple(names), "plain")
    assert tuned.variables["params"]["dense3"]["bias"].shape == (3,)
    assert_close(tuned.variables["params"]["dense2"], quick.variables["params"]["dense2"])
    assert len(tuned.evaluate().label) == 3
    out = cli("evaluate", "--data", "own", "--part", "training", "--csv", "each.csv").out
    assert "27 examples" in out and "[bold]" in out and "\x1b" not in out
    assert ",'=1+1," in Path("each.csv").read_text() and "\x1b" not in Path("each.csv").read_text()
    assert (
        "another shape" in cli("train", "--init-from", quick.path, "--recipe", "mlp", status=1).err
    )


@pytest.mark.parametrize(
    "words, message",
    [
        ("train --epochs 0", "--epochs"),
        ("train --batch-size -4", "--batch-size"),
        ("train --learning-rate nan", "--learning-rate"),
        ("train --seed -1", "--seed"),
        ("train --epochs many", "--epochs"),
        ("train --momentum 0.9", "no effect"),
        ("train --momentum 0", "no effect"),
        ("train --recipe mlp --pooling avg", "no effect"),
        ("train --size 8 8", "too small"),
        ("train --size 0 9", "--size"),
        ("train --model net.py", "FILE.py:NAME"),
        ("train --model net.py:Net", "net.py does not exist"),
        ("train --data nowhere", "nowhere"),
        ("train --data ~$lock.csv", "lock.csv"),
        ("train --recipe quick --warmup-steps 900", "quarter"),
        ("train --data empty", "neither"),
        ("train --ckpt-dir file/below", "file/below"),
        ("train --resume", "does not exist"),
        ("train --processes 2", "--coordinator"),
        ("train --resume ckpt/typo", "error: ckpt/typo does not"),
        ("sweep --validation 0", "validation"),
        ("evaluate nowhere", "does not exist"),
        ("evaluate empty", "no runs"),
        ("predict empty", "no pictures"),
    ],
)
def test_bad_input_gets_one_line(cli, words, message):
    Path("empty").mkdir()
    Path("file").touch()
    (line,) = cli(*words.split(), status=2 if "many" in words else 1).err.splitlines()
    assert line.startswith("error: ") and message in line
    assert not Path("ckpt").exists()


def test_a_misspelt_choice_is_answered_with_the_nearest(cli):
    assert "maybe you meant 'train'?" in cli("trian", status=2).err
    assert "maybe you meant 'adamw'?" in cli("train", "--optimizer", "admw", status=2).err


def test_listings(cli):
    assert [line.split()[0] for line in cli("recipes").out.splitlines()[1:]] == list(RECIPES)
    assert (
        "batch norm, tanh, avg pool"
        in cli("summary", "--activation", "tanh", "--pooling", "avg", "--batch-norm").out
    )


def test_help_loads_nothing_heavy():
    script = f"""
import contextlib, sys
from lenet_jax.cli import main
for command in {COMMANDS}:
    with contextlib.suppress(SystemExit):
        main([command, "--help"])
assert not {{"jax", "numpy", "rich", "PIL"}} & sys.modules.keys()
"""
    assert subprocess.check_output([sys.executable, "-c", script]).count(b"usage:") == len(COMMANDS)
