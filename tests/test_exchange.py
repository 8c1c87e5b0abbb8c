"""Weights to and from PyTorch's layout. test_twin.py checks that against PyTorch itself."""

import json
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import safetensors.flax
from safetensors.numpy import load_file, save_file

from lenet_jax import load_run
from tests.checks import assert_close


def as_pytorch_computes(tensors, images):
    x = np.moveaxis(images, 3, 1)
    for name in ("conv1", "conv2"):
        x = jax.lax.conv(x, tensors[f"{name}.weight"], (1, 1), "VALID")
        x = np.maximum(x + tensors[f"{name}.bias"][None, :, None, None], 0)
        x = x.reshape(*x.shape[:2], -1, 2, x.shape[3] // 2, 2).max((3, 5))
    x = x.reshape(len(x), -1)
    for name in ("fc1", "fc2", "fc3"):
        x = (x if name == "fc1" else np.maximum(x, 0)) @ tensors[f"{name}.weight"].T
        x += tensors[f"{name}.bias"]
    return x


def test_out_and_back_in(cli, quick, mnist):
    assert ".onnx or .safetensors" in cli("export", quick.path, "m.pt", status=1).err
    cli("export", quick.path, "m.safetensors")
    images = mnist.test.images[:9] / np.float32(255)
    assert_close(as_pytorch_computes(load_file("m.safetensors"), images), quick(images), 1e-4)
    assert "dense3  fc3" in cli("import", "m.safetensors", "--name", "theirs").out
    jax.tree.map(np.testing.assert_array_equal, load_run("ckpt/theirs").variables, quick.variables)
    result = cli("evaluate", "--json")
    assert json.loads(result.out)["accuracy"] > 0.99 and not result.err
    assert "theirs" in cli("runs").out and "--init-from" in cli("train", "--resume", status=1).err
    cli("train", "--init-from", "ckpt/theirs", "--epochs", 1, "--train-examples", 50)


def layers(names, shapes):
    rng = np.random.default_rng(0)
    return {
        f"{n}.weight": rng.normal(size=s).astype("f4") for n, s in zip(names, shapes, strict=True)
    }


def test_layers_of_one_shape_go_in_natural_order_and_scaling_is_taken(cli):
    tensors = layers(["net.1", "net.9", "net.10", "head"], [(4, 784), (4, 4), (4, 4), (10, 4)])
    safetensors.flax.save_file({k: jnp.bfloat16(v) for k, v in tensors.items()}, "m.safetensors")
    words = "import", "m.safetensors", "--recipe", "mlp", "--features", 4, 4, 4
    assert "dense2  net.9\ndense3  net.10" in cli(*words, "--mean", 0.5, "--std", 2).out
    x = np.full((1, 784), (0.9 - 0.5) / 2)
    for weight in tensors.values():
        logits = x @ np.float32(jnp.bfloat16(weight)).T
        x = np.maximum(logits, 0)
    assert_close(load_run()(np.full((1, 28, 28, 1), 0.9)), logits, 1e-4)


@pytest.mark.parametrize(
    "names, shapes, message",
    [
        ("a left right z", [(4, 784), (4, 4), (4, 4), (10, 4)], "left and right have the same"),
        ("a b1 z", [(4, 784), (4, 4), (10, 4)], "but 1 of the file's layers"),
        ("a b1 b2 y z", [(4, 784), (4, 4), (4, 4), (3, 3), (10, 4)], "no place for y"),
        ("a b1 b2 z", [(4, 784), (4, 4), (4, 4), (7, 4)], "7 outputs"),
    ],
)
def test_what_does_not_match_is_refused(cli, names, shapes, message):
    save_file(layers(names.split(), shapes), "m.safetensors")
    words = "import", "m.safetensors", "--recipe", "mlp", "--features", 4, 4, 4
    assert message in cli(*words, status=1).err and not Path("ckpt").exists()


def test_a_pickle_is_not_loaded(cli):
    Path("m.safetensors").write_bytes(b"cos\nmkdir\n(S'ran'\ntR.")
    assert "as a safetensors file" in cli("import", "m.safetensors", status=1).err
    assert not Path("ran").exists()


def test_our_own_file_keeps_its_activation(cli, small, mnist):
    cli("train", "--data", small, "--activation", "tanh", "--epochs", 1, "--ckpt-dir", "first")
    cli("export", "first", "m.safetensors")
    cli("import", "m.safetensors", "--recipe", "lenet")
    assert_close(load_run()(mnist.test.images[:3]), load_run("first")(mnist.test.images[:3]))
    assert (
        "--data" in cli("evaluate", status=1).err
        and small.encode() not in Path("m.safetensors").read_bytes()
    )
