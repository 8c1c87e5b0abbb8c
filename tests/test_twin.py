"""The benchmarks' PyTorch twin computes what we do. This needs the `bench` extra."""

import pytest

from lenet_jax.recipes import RECIPES

pytest.importorskip("torch")


@pytest.mark.parametrize("name", RECIPES)
def test_the_twin_has_our_loss_and_gradients(name):
    from benchmarks.twin_check import difference_from_twin

    assert difference_from_twin(RECIPES[name]) < 1e-3


def test_the_check_notices_another_network(monkeypatch):
    from torch import nn

    from benchmarks.twin_check import difference_from_twin

    monkeypatch.setattr(nn, "MaxPool2d", nn.AvgPool2d)
    assert difference_from_twin(RECIPES["lenet"]) > 0.1


@pytest.mark.parametrize("name", ["lenet", "lenet32-bn", "best-fashion", "mlp", "cifar"])
def test_weights_go_to_pytorch_and_back(name):
    from benchmarks.exchange import differences

    assert max(differences(RECIPES[name])) < 1e-4
