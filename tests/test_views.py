"""Figures and ONNX export."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

from lenet_jax import figures
from lenet_jax.architecture import ACTIVATIONS
from lenet_jax.data.dataset import Dataset
from lenet_jax.evaluation import Scores
from lenet_jax.exchange.onnx import to_onnx
from lenet_jax.figures.canvas import save_figure
from lenet_jax.modules.network import network_of
from lenet_jax.overrides import override
from lenet_jax.pictures.listing import FIGURES
from lenet_jax.pictures.prepare import Preparation
from lenet_jax.recipes import RECIPES
from lenet_jax.runs.folder import Run
from tests.checks import assert_close
from tests.test_model import random_variables

NAMES = ("$5 or $\\nope", "_" + "very long " * 9, "猫", *(f"class {i}" for i in range(44)))


def untrained(quick, name):
    recipe = RECIPES[name]
    network = network_of(recipe.network, len(NAMES))
    variables = random_variables(network.module, (1, *network.input_shape))
    preparation = Preparation("plain", recipe.network.size, recipe.network.input_channels)
    description = replace(quick.description, recipe=recipe, classes=NAMES, preparation=preparation)
    return replace(quick, description=description, variables=variables, network=network)


@pytest.mark.parametrize("name", RECIPES)
def test_onnx_gives_the_same_logits(quick, name):
    trained = untrained(quick, name)
    session = onnxruntime.InferenceSession(to_onnx(trained).SerializeToString())
    images = np.random.default_rng(0).random((5, *trained.network.input_shape), np.float32)
    for count in (1, 5):
        (logits,) = session.run(["logits"], {"images": images[:count]})
        np.testing.assert_allclose(logits, trained(images)[:count], atol=1e-4)
    assert json.loads(session.get_modelmeta().custom_metadata_map["classes"]) == list(NAMES)


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_onnx_has_the_same_activations(quick, activation):
    recipe = override(quick.recipe, activation=activation)
    description = replace(quick.description, recipe=recipe)
    trained = replace(quick, description=description, network=network_of(recipe.network, 10))
    session = onnxruntime.InferenceSession(to_onnx(trained).SerializeToString())
    images = np.random.default_rng(0).random((2, 28, 28, 1), np.float32)
    assert_close(session.run(["logits"], {"images": images})[0], trained(images), 1e-4)


def test_export_overwrites_only_when_asked(cli, quick):
    Path("model.onnx").write_text("mine")
    cli("export", quick.path, "model.onnx", status=1)
    assert Path("model.onnx").read_text() == "mine"
    cli("export", quick.path, "model.onnx", "--force")
    assert onnxruntime.InferenceSession("model.onnx").get_inputs()[0].shape == ["batch", 28, 28, 1]


def test_plot_writes_every_figure_and_the_curves_are_the_logged_ones(cli, quick):
    run = Run(quick.path.parent)
    cli("plot", run.path, "--out", "out")
    assert {path.stem for path in Path("out").glob("*.png")} == set(FIGURES)
    training, test = figures.curves([run.path]).axes[1].lines
    assert list(test.get_ydata()) == [row["test_acc"] for row in run.metrics()]
    assert list(training.get_xdata()) == [1, 3]
    assert len(figures.step_loss(run.path).axes[0].lines[0].get_ydata()) == 3 * 469


@pytest.mark.parametrize("name", ["mlp", "lenet32-bn", "convnet", "cifar"])
def test_network_figures_show_every_layer(quick, tmp_path, name):
    trained = untrained(quick, name)
    layout = trained.recipe.network
    stages = figures.activations(trained, np.full(layout.input_shape, 99, np.uint8))
    assert len(stages.axes) == len(layout.layers(47)) + 1
    for figure in (stages, figures.filters(trained), figures.diagram(layout, 47)):
        save_figure(figure, tmp_path / "figure.png")


def test_mistakes_are_picked_and_awkward_names_are_drawn(tmp_path):
    labels = np.arange(47)
    dataset = Dataset(np.zeros((47, 28, 28, 1), np.uint8), labels, NAMES)
    scores = Scores(labels, labels, np.where(labels % 23 == 0, 1, labels), labels / 50)
    wrong, matrix = figures.confidently_wrong(dataset, scores), figures.confusion(dataset, scores)
    truths = [axes.texts[0].get_text().partition("true: ")[2] for axes in wrong.axes]
    assert truths == ["class 43", "class 20", "\\$5 or \\$\\nope"]
    assert matrix.axes[0].images[0].get_array()[23].nonzero()[0].tolist() == [1]
    for figure in (wrong, matrix, figures.samples(dataset), figures.least_certain(dataset, scores)):
        save_figure(figure, tmp_path / "figure.svg")
