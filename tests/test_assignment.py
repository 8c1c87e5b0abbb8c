"""Changing the network, training on less, keeping the best epoch, and comparing runs."""

import json
import shutil
import tomllib
from pathlib import Path

import jax
import numpy as np
import pytest
from tensorboardX.proto.event_pb2 import Event

import lenet_jax
from lenet_jax import figures
from lenet_jax.architecture import ACTIVATIONS, Conv, Dense
from lenet_jax.configs import configured
from lenet_jax.data.sources import load_splits
from lenet_jax.overrides import override
from lenet_jax.recipes import RECIPES, Recipe
from lenet_jax.runs.folder import find_runs
from lenet_jax.training.job import Job
from lenet_jax.training.signals import StoppedError
from tests.checks import assert_same_run

TINY = {"channels": 2, "features": (), "verbose": False}


def test_flags_change_the_network(cli):
    flags = "--channels 16 32 64 --kernel 3 --padding --features 128 --dropout 0.3".split()  # noqa: SIM905
    out = cli("summary", *flags, "--activation", "mish").out
    assert "7x7x64 > 3x3x64" in out and "dense, mish, dropout 0.3" in out
    counts = [9 * 16 + 16, 9 * 16 * 32 + 32, 9 * 32 * 64 + 64, 576 * 128 + 128, 1290]
    assert out.split()[-1] == f"{sum(counts):,}"
    assert "conv3 gets 4x4" in cli("summary", "--channels", 16, 32, 64, status=1).err
    assert override(RECIPES["best-fashion"], kernel=5).network.convs[0].pad == 2


def test_what_is_claimed_of_each_activation():
    x = np.linspace(-9, 9, 999, dtype=np.float32)
    for name, traits in ACTIVATIONS.items():
        assert (np.diff(getattr(jax.nn, name)(x)) > -1e-6).all() == traits.rising, name


@pytest.mark.parametrize("name", RECIPES)
def test_a_printed_recipe_is_that_recipe(cli, name):
    text = cli("recipes", name).out
    Path("own.toml").write_text(text, "utf-16")  # as PowerShell redirects
    base, changes = configured("own.toml", None, {})
    assert override(base, **changes) == RECIPES[name] and tomllib.loads(text)["recipe"] == name


def test_a_config_gives_layers_one_by_one_and_flags_override_it(cli, small):
    Path("in").mkdir()
    shutil.copy(small, "in/digits.npz")
    Path("in/own.toml").write_text(
        'data = "digits.npz"\nepochs = 9\nbatch-size = 64\n'
        'optimizer = "adam"\nlearning_rate = 0.02\n'
        '[[convs]]\nchannels = 3\nkernel = 7\npooling = "none"\n[[hidden]]\nfeatures = 9\n'
    )
    words = "train", "--config", "in/own.toml", "--optimizer", "sgd", "--dropout", 0.1
    cli(*words, "--epochs", 1)
    recipe = lenet_jax.load_run().recipe
    assert (recipe.epochs, recipe.batch_size, recipe.learning_rate) == (1, 64, 0.02)
    assert recipe.network.convs + recipe.network.hidden == (
        Conv(3, 7, pooling=None),
        Dense(9, dropout=0.1),
    )
    assert "epoch   2" in cli(*words, "--epochs", 2, "--resume").out
    assert "cannot change" in cli("train", "--config", "in/own.toml", "--resume", status=1).err


@pytest.mark.parametrize(
    "text, message",
    [
        ("epocs = 3", "no setting epocs; did you mean epochs?"),
        ("[[convs]]\nchanels = 3", "number 1 has no setting chanels; did you mean channels?"),
        ("[[convs]]\nchannels = 3", "lacks kernel"),
        ("[[hidden]]\nfeatures = 3\ndropout = 2", "dropout in [[hidden]] number 1 must be"),
        ('epochs = "many"', "epochs must be int"),
        ("epochs = ", "Invalid value"),
        ("[optimizer]\nname = 3", "[optimizer] is no section"),
        ("convs = 3", "[[convs]]"),
    ],
)
def test_a_bad_config_gets_one_line(cli, text, message):
    Path("own.toml").write_text(text)
    (line,) = cli("train", "--config", "own.toml", status=1).err.splitlines()
    assert line.startswith("error: own.toml: ") and message in line


def test_subsets_are_stratified_seeded_and_nested(mnist):
    few, more, other = (mnist.with_fewer(n, s).train for n, s in ((103, 0), (1000, 0), (103, 1)))
    for subset in (few, more):
        assert np.abs(subset.counts - mnist.train.counts * len(subset) / 60_000).max() < 1
    assert len(few) == 103 and np.isin(few.fingerprints, more.fingerprints).all()
    assert np.isin(few.fingerprints, other.fingerprints).sum() < 5
    assert len(load_splits(Recipe(train_examples=10)).train.counts.nonzero()[0]) == 10


def test_what_a_subset_leaves_out_does_not_join_the_test_set(here, mnist):
    np.savez("one.npz", x=mnist.test.images[:500], y=mnist.test.labels[:500])
    run = lenet_jax.train(data="one.npz", train_examples=50, epochs=1, **TINY)
    assert run.description.examples == 50 and len(run.evaluate().label) < 60
    assert run.evaluate().accuracy == run.history[-1]["test_acc"]


@pytest.fixture
def scripted(monkeypatch):
    """Validation accuracy is best at epoch 3, and as good at 4; the test set's never falls."""
    measure, scores = Job.measure, [0, 0.5, 0.6, 0.9, 0.9, 0.7, 0.8, 0.6, 0.5, 0.4]

    def replaced(job, *arguments):
        return measure(job, *arguments) | {"val_acc": scores[job.epoch], "test_acc": job.epoch / 10}

    monkeypatch.setattr(Job, "measure", replaced)


def test_the_best_epoch_is_kept_used_and_announced(cli, small, scripted):
    run = lenet_jax.train(data=small, validation=0.1, epochs=7, **TINY)
    assert (run.epoch, [row["epoch"] for row in run.history]) == (3, [*range(1, 8)])
    assert find_runs(Path("ckpt"))[0].saved_epochs() == [3, 5, 7]
    jax.tree.map(np.testing.assert_array_equal, run.variables, lenet_jax.load_run().variables)
    result = cli("evaluate", "--json")
    assert json.loads(result.out)["epoch"] == 3 and "Using epoch 3" in result.err
    assert json.loads(cli("evaluate", "--json", "--epoch", "last").out)["epoch"] == 7
    assert lenet_jax.load_run(epoch=5).epoch == 5
    assert "one of 3, 5, 7" in cli("evaluate", "--epoch", 2, status=1).err
    assert "after epoch 7" in cli("train", "--resume", "--epochs", 8).out


def stop_after(epoch):
    def callback(row):
        if row["epoch"] == epoch:
            raise StoppedError(130)

    return callback


@pytest.mark.parametrize("stop", [2, 4])
def test_patience_and_tensorboard_are_exact_across_a_resume(here, small, scripted, stop):
    settings = {"data": small, "validation": 0.1, "patience": 3, "tensorboard": True, **TINY}
    whole = lenet_jax.train(ckpt_dir="whole", **settings)
    with pytest.raises(StoppedError):
        lenet_jax.train(callback=stop_after(stop), **settings)
    for _ in range(2):
        resumed = lenet_jax.train(resume=True, verbose=False)
        assert resumed.history == whole.history and len(whole.history) == 6
    assert_same_run(resumed.path.parent / "epoch-0006", whole.path.parent / "epoch-0006")
    points = []
    for file in (resumed.path.parent / "tensorboard").iterdir():
        records = file.read_bytes()
        while records:  # a length and its checksum, an event, and that one's checksum
            end = 12 + int.from_bytes(records[:8], "little")
            event, records = Event.FromString(records[12:end]), records[end + 4 :]
            points += [(v.tag, event.step, v.simple_value) for v in event.summary.value]
    assert len({point[:2] for point in points}) == len(points)
    logged = [value for tag, _, value in points if tag == "loss/validation"]
    assert logged == pytest.approx([row["val_loss"] for row in whole.history])


def test_patience_needs_a_validation_set(cli, small):
    assert "--validation 0.1" in cli("train", "--data", small, "--patience", 2, status=1).err


def test_runs_and_legends_show_names_and_what_differs(cli, small):
    for name, rate in (("slow/one", 1e-4), ("_quick $x$", 1e-2)):
        lenet_jax.train(data=small, validation=0.1, epochs=2, name=name, learning_rate=rate, **TINY)
    header, slow, _ = (line.split() for line in cli("runs").out.splitlines())
    assert header[:2] == ["name", "learning_rate"] and slow[:2] == ["slow/one", "0.0001"]
    best = lenet_jax.load_run("ckpt/_quick $x$")
    accuracy = max(row["val_acc"] for row in best.history)
    legend = figures.curves(find_runs(Path("ckpt"))).legends[0]
    assert (
        legend.texts[1].get_text()
        == rf" _quick \$x\$, learning_rate 0.01: validation {accuracy:.2%}"
    )
    alone = figures.curves("ckpt")
    assert len({line.get_color() for line in alone.axes[0].lines}) == 3
    alone.draw_without_rendering()
    assert all(float(tick.get_text()) > 0 for tick in alone.axes[0].get_yticklabels())
    assert "one of conv1" in cli("plot", "--layer", "conv9", status=1).err


def test_figures_of_the_layers(quick):
    texts = [text.get_text() for text in figures.diagram(quick.recipe.network).axes[0].texts]
    assert {"conv1\n24x24x6", "pool1\n12x12x6"} <= {t.replace("\xd7", "x") for t in texts}
    drawn = figures.filters(quick, layer="conv2").axes[0].images[0].get_array()
    kernel = quick.variables["params"]["conv2"]["kernel"]
    np.testing.assert_allclose(drawn[6 * 2 :, 6 * 9 :][:5, :5], kernel[..., 2, 9])


def test_an_interrupted_sweep_is_finished(cli, small, monkeypatch):
    arrays = dict(np.load(small))
    np.savez("own.npz", **arrays)
    words = "sweep", "--data", "own.npz", "--epochs", 3, "--train-examples", 100, 300, "--features"
    words += "--channels", 2, "--channels", 2, 3, "--name", "curve"
    whole = cli(*words, "--ckpt-dir", "whole").out
    finish, epochs = Job.finish_epoch, []

    def interrupted(job, *arguments):
        epochs.append(job.epoch)
        if len(epochs) == 6:
            raise StoppedError(130)
        finish(job, *arguments)

    monkeypatch.setattr(Job, "finish_epoch", interrupted)
    assert "lenet-jax sweep --resume ckpt/" in cli(*words, status=130).out
    np.savez("own.npz", **arrays | {"y_train": arrays["y_train"][::-1]})
    assert "the data has changed" in cli("sweep", "--resume", status=1).err
    np.savez("own.npz", **arrays)
    assert cli("sweep", "--resume").out.splitlines()[-5:] == whole.splitlines()[-5:]
    assert len(epochs) == 13
    for one, other in zip(
        find_runs(Path("ckpt/curve")), find_runs(Path("whole/curve")), strict=True
    ):
        assert_same_run(one.checkpoint(3), other.checkpoint(3))
