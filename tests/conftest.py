import os
import tempfile
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import settings

# Workers and the commands that tests start inherit these, and so share one compilation cache.
os.environ["JAX_PLATFORMS"] = "cpu"
os.environ["JAX_NUM_CPU_DEVICES"] = "2"
if "PYTEST_XDIST_WORKER" not in os.environ:
    _cache = tempfile.TemporaryDirectory(prefix="lenet-jax-tests-")
    os.environ["JAX_COMPILATION_CACHE_DIR"] = _cache.name

import jax

from lenet_jax import devices
from lenet_jax.cli import main
from lenet_jax.data.sources import load_splits
from lenet_jax.devices.cache import make_room
from lenet_jax.recipes import RECIPES, Recipe
from lenet_jax.training.loop import train

devices.start(cpu_devices=4)
jax.devices()  # so that nothing a test starts can change their number
jax.config.update("jax_numpy_rank_promotion", "raise")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def room_for_compiled_programs():
    make_room()


@pytest.fixture(scope="session")
def mnist():
    return load_splits(Recipe())


@pytest.fixture(scope="session")
def small(mnist, tmp_path_factory):
    """A Keras-style file of 1,003 training and 301 test digits."""
    path = tmp_path_factory.mktemp("data") / "small.npz"
    train_set, test_set = mnist.train.take(slice(1003)), mnist.test.take(slice(301))
    arrays = {"x_train": train_set.images[..., 0], "y_train": train_set.labels}
    np.savez(path, **arrays, x_test=test_set.images[..., 0], y_test=test_set.labels)
    return str(path)


@pytest.fixture(scope="session")
def quick(tmp_path_factory):
    """A run of the `quick` recipe on all of MNIST."""
    return train(RECIPES["quick"], tmp_path_factory.mktemp("quick"), verbose=False)


@pytest.fixture
def here(monkeypatch, tmp_path):
    """Work in a temporary folder."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def cli(capsys, monkeypatch, here):
    """Run a command in this process, in a temporary folder, and expect a status."""
    monkeypatch.setattr(devices, "start", lambda *args, **kwargs: None)

    def run(*words, status=0):
        try:
            actual = main(list(map(str, words)))
        except SystemExit as leaving:
            actual = leaving.code
        out, err = capsys.readouterr()
        assert actual == status, err
        return SimpleNamespace(out=out, err=err)

    return run
