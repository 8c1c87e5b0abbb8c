"""`lenet_jax.train` and the run that it gives, with users' arrays and code."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from PIL import Image

import lenet_jax
from lenet_jax.data.dataset import Dataset
from lenet_jax.data.splits import Splits
from lenet_jax.errors import InputError
from lenet_jax.runs.folder import find_runs
from lenet_jax.training.epoch import shuffled_batches
from tests.checks import assert_close, assert_same_run, random_images, write_labelled

pytestmark = pytest.mark.usefixtures("here")


class Mine(nn.Module):
    num_classes: int = 10
    dropout: float = 0.0
    activation: object = nn.relu

    @nn.compact
    def __call__(self, x, train):
        x = nn.Conv(4, (3, 3), strides=2, use_bias=False)(x)
        x = self.activation(nn.BatchNorm(use_running_average=not train, momentum=0.8)(x))
        x = nn.max_pool(nn.tanh(nn.Conv(6, (3, 3))(x)), (2, 2), (2, 2))
        x = nn.Dropout(self.dropout)(x.reshape(len(x), -1), deterministic=not train)
        return nn.Dense(self.num_classes)(x)


class Centred(nn.Module):
    """Mixes the examples of its batch in a way of its own, behind a layer that starts at zero."""

    @nn.compact
    def __call__(self, x):
        x = nn.Conv(2, (3, 3), kernel_dilation=2)(x).reshape(len(x), -1)
        return nn.Dense(10, kernel_init=nn.initializers.zeros)(x - x.mean(0, keepdims=True) / 2)


class Linear(nn.Module):
    num_classes: int = 10

    @nn.compact
    def __call__(self, x):
        return nn.Dense(self.num_classes)(x.reshape(len(x), -1))


def squared(logits, labels):
    return ((logits - jax.nn.one_hot(labels, logits.shape[-1])) ** 2).sum(-1)


@pytest.fixture
def arrays(mnist):
    train, test = mnist.train.take(slice(203)), mnist.test.take(slice(100))
    return {
        "data": (train.images[..., 0], train.labels),
        "test_data": (test.images[..., 0], test.labels),
    }


def test_five_lines(arrays, capsys):
    rows, (x, y) = [], arrays["test_data"]
    settings = {"epochs": np.int64(20), "learning_rate": np.float32(3e-3), "ckpt_dir": Path("out")}
    run = lenet_jax.train(**arrays, **settings, callback=rows.append, verbose=False)
    assert capsys.readouterr() == ("", "")
    assert rows == run.history and [row["epoch"] for row in rows] == [*range(1, 20, 2), 20]
    assert_close(rows[-1].variables, run.variables, 0)
    accuracy = rows[-1]["test_acc"]
    assert np.mean(run.predict(x) == y) == run.evaluate(x, y).accuracy == accuracy > 0.6
    assert len(repr(run).splitlines()) == 3 and f"{accuracy:.2%}" in repr(run)
    loaded = lenet_jax.load_run("out")
    assert loaded.history == rows
    Image.fromarray(x[3]).save("one.png")
    for form in (
        x[..., None],
        x / 255,
        x.reshape(100, -1),
        list(x),
        x.tolist(),
        jnp.array(x),
        (x, y),
    ):
        np.testing.assert_array_equal(loaded.predict(form), run.predict(x))
    for one in (x[3], x[3, ..., None], "one.png", Image.open("one.png")):
        assert loaded.predict(one) == run.predict(x)[3] and np.ndim(loaded.predict(one)) == 0
    with pytest.raises(InputError, match="given arrays"):
        loaded.evaluate()


@pytest.mark.parametrize(
    "names",
    [[7, -2], [0.5, 2.0], [True, False], ["b", "a"], ["7", "07"], np.array(["x", "y"], object)],
)
def test_labels_come_back_as_they_were_given(names):
    x, y = random_images(40) // 4, np.tile(names, 20)
    x[::2, :14] += 190
    x[1::2, 14:] += 190
    lenet_jax.train(
        data=(x, y), model=Linear, epochs=30, learning_rate=0.01, log_every=99, verbose=False
    )
    predicted = lenet_jax.load_run(model=Linear).predict(x)
    assert predicted.tolist() == y.tolist()
    assert type(predicted.tolist()[0]) is type(y.tolist()[0])


@pytest.mark.parametrize(
    "arguments, message",
    [
        ({"epochs": 0}, "`epochs=` must be"),
        ({"epoch": 3}, r"did you mean `epochs=`\?"),
        ({"recipe": "fast"}, "must be one of lenet"),
        ({"recipe": (1, 2)}, "as `data=`"),
        ({"data": random_images(9)}, "a pair"),
        ({"data": (random_images(9), np.arange(8))}, "labels of"),
        ({"data": (random_images(2), [[0.9, 0.1], [0.2, 0.8]])}, "soft"),
        ({"optimizer": optax.adam}, "such as optax"),
        ({"optimizer": optax.sgd(1), "learning_rate": 1}, "`learning_rate=` has no effect"),
        ({"loss": lambda *a: squared(*a).mean()}, "one value for each example"),
        ({"model": Linear(3)}, r"shape \(batch, 10\)"),
        ({"model": nn.Dense(10), "activation": "tanh"}, "`activation=` has no effect"),
        ({"model": Mine(activation=None)}, r"TypeError.*test_library.py, line"),
        ({"variables": {"params": {"conv1": {"bias": np.zeros(7)}}}}, "another shape"),
    ],
)
def test_errors_name_arguments(arrays, arguments, message):
    with pytest.raises(InputError, match=message) as caught:
        lenet_jax.train(**arrays | arguments, verbose=False)
    assert "--" not in str(caught.value) and not Path("ckpt").exists()


@pytest.mark.parametrize("model, switches", [(Mine(), {"train": True}), (Centred(), {})])
@pytest.mark.filterwarnings("ignore:Centred mixes")
def test_a_users_module_trains_as_in_a_textbook_loop(arrays, model, switches):
    """On four devices, with a batch that does not divide by four and a last one of 3 examples."""
    images, labels = arrays["data"][0][..., None], arrays["data"][1]
    data = Dataset(images, labels, tuple("0123456789"))
    optimizer = optax.chain(optax.clip_by_block_rms(0.5), optax.sgd(0.02, 0.9))
    variables = model.init(jax.random.key(5), images[:1] / 255, **switches)
    own = {"model": model, "optimizer": optimizer, "loss": squared, "variables": variables}
    run = lenet_jax.train(data=Splits(data, None), **own, epochs=1, batch_size=50, verbose=False)
    assert run.network.is_divisible == isinstance(model, Mine)

    @jax.jit
    def step(variables, opt_state, images, labels):
        def loss(params):
            given = variables | {"params": params}
            logits, changed = model.apply(given, images / 255, **switches, mutable="batch_stats")
            return squared(logits, labels).mean(), changed

        grads, changed = jax.grad(loss, has_aux=True)(variables["params"])
        updates, opt_state = optimizer.update(grads, opt_state)
        return changed | {"params": optax.apply_updates(variables["params"], updates)}, opt_state

    opt_state = optimizer.init(variables["params"])
    for batch in shuffled_batches(0, 1, np.arange(203), 50):
        batch = batch[batch >= 0]
        variables, opt_state = step(variables, opt_state, images[batch], labels[batch])
    assert_close(run.variables, variables, 2e-4)


def test_dropout_differs_between_examples_devices_and_steps():
    class Dropped(nn.Module):
        @nn.compact
        def __call__(self, x, training=False):
            kept = nn.Dropout(0.5, deterministic=not training)(jnp.ones((len(x), 64)))
            return kept * self.param("scale", nn.initializers.ones, (1, 1))

    masks = []

    def loss(logits, labels):
        jax.debug.callback(
            lambda rows: masks.extend(map(bytes, np.asarray(rows).reshape(-1, 64) > 0)), logits
        )
        return logits.sum(-1)

    data = Dataset(random_images(64, (8, 8, 1)), np.arange(64), tuple(map(str, range(64))))
    own = {"model": Dropped(), "loss": loss, "optimizer": optax.set_to_zero()}
    run = lenet_jax.train(data=Splits(data, None), **own, epochs=1, batch_size=32, verbose=False)
    dropped = [mask for mask in masks if 0 in mask]
    assert run.network.is_divisible and len(set(dropped)) == len(dropped) == 64


def test_any_optimiser_state_is_stored_whole_so_resuming_is_exact(arrays):
    def own():
        adam = optax.adamw(optax.linear_schedule(1e-2, 1e-3, 6), mu_dtype=jnp.bfloat16)
        parts = {
            "kernel": optax.MultiSteps(adam, 3).gradient_transformation(),
            "rest": optax.adafactor(1e-3),
        }
        kinds = lambda params: jax.tree.map(lambda p: "kernel" if p.ndim > 1 else "rest", params)  # noqa: E731
        optimizer = optax.chain(
            optax.add_noise(0.01, 0.5, jax.random.key(1)), optax.partition(parts, kinds)
        )
        return arrays | {"model": Mine(dropout=0.3), "optimizer": optimizer, "verbose": False}

    whole = lenet_jax.train(**own(), epochs=3, ckpt_dir="whole")
    lenet_jax.train(**own(), epochs=1)
    for changes, message in (
        ({"model": None}, "give it again with `model=`"),
        ({"optimizer": None}, "give it again with `optimizer=`"),
        ({"optimizer": optax.lion(1e-3)}, "not the optimiser"),
        ({"loss": squared}, "began without `loss=`"),
        ({"data": None}, "given arrays"),
    ):
        with pytest.raises(InputError, match=message):
            lenet_jax.train(**own() | changes, resume=True, epochs=3)
    assert lenet_jax.train(**own(), resume=True, epochs=3).history == whole.history
    assert_same_run("whole", "ckpt")


def test_loading_needs_the_very_module_again(arrays, quick):
    run = lenet_jax.train(**arrays, model=Mine(), epochs=1, verbose=False)
    x = arrays["test_data"][0]
    assert_close(lenet_jax.load_run("ckpt", model=Mine(dropout=0.5))(x), run(x))
    for model, message in (
        (None, "your module Mine.*`model=`"),
        (Linear(), "Linear is not the module"),
        (Mine(activation=nn.sigmoid), "computes something else"),
    ):
        with pytest.raises(InputError, match=message):
            lenet_jax.load_run("ckpt", model=model)
    with pytest.raises(InputError, match="takes no `model=`"):
        lenet_jax.load_run(quick.path, model=Mine())


def test_a_module_from_a_file_goes_through_every_command(cli, small, mnist):
    Path("neighbour.py").write_text("from tests.test_library import Mine")
    Path("net.py").write_text("from neighbour import Mine\nassert __name__ != '__main__'")
    model = ("--model", "net.py:Mine")
    assert "BatchNorm_0" in cli("train", "--data", small, *model, "--epochs", 1).out
    cli("train", "--resume", *model, "--epochs", 2)
    assert "again with --model" in cli("evaluate", status=1).err
    report = json.loads(cli("evaluate", *model, "--json").out)
    assert report["accuracy"] == find_runs(Path("ckpt"))[0].metrics()[-1]["test_acc"]
    assert cli("plot", *model).out.count("Wrote") == 9
    assert (
        "Mine" in cli("runs").out
        and "your own module" in cli("export", "ckpt", "m.onnx", *model, status=1).err
    )
    three = mnist.test.take(np.flatnonzero(mnist.test.labels < 3)[100:130])
    write_labelled(Path("three"), three.images[..., 0], three.labels)
    cli("train", "--init-from", "ckpt", "--data", "three", *model, "--epochs", 1)
    assert cli("predict", "three/0", "--ckpt", "ckpt", *model).out.count("%") == sum(
        three.labels == 0
    )


def test_labels_may_be_sequences(mnist):
    class Columns(nn.Module):
        @nn.compact
        def __call__(self, x):
            return nn.Dense(11)(x.swapaxes(1, 2).reshape(len(x), 4, -1))

    def ctc(logits, labels):
        return optax.ctc_loss(logits, jnp.zeros(logits.shape[:2]), labels, labels == 0)

    labels = np.column_stack([mnist.train.labels[:300] + 1, np.zeros(300, np.int32)])
    data = Dataset(mnist.train.images[:300], labels, ("blank", *"0123456789"))
    splits = Splits(data.take(slice(200)), data.take(slice(200, None)))
    run = lenet_jax.train(data=splits, model=Columns(), loss=ctc, epochs=5, verbose=False)
    assert run.history[-1]["test_loss"] < run.history[0]["test_loss"]


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_ctrl_c_in_a_program_saves_and_raises(arrays):
    script = """
import os, signal, warnings, lenet_jax
warnings.simplefilter("error", UserWarning)
try:
    lenet_jax.train(verbose=False, callback=lambda row: os.kill(os.getpid(), signal.SIGINT))
except KeyboardInterrupt as stopped:
    import jax, joblib
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    assert jax.device_count() == lenet_jax.devices.default_cpu_devices(joblib.cpu_count())
    print(stopped)
"""
    env = {name: value for name, value in os.environ.items() if name != "JAX_NUM_CPU_DEVICES"}
    default = lambda: signal.signal(signal.SIGINT, signal.default_int_handler)  # noqa: E731
    out = subprocess.check_output([sys.executable, "-c", script], env=env, preexec_fn=default)
    (run,) = find_runs(Path("ckpt"))
    assert f"resume='{run.path}'" in out.decode() and run.saved_epochs() == [1]


def test_it_says_so_when_jax_has_already_started(small):
    script = f"""
import jax, joblib, lenet_jax
joblib.cpu_count = lambda: 4
jax.numpy.zeros(1)
assert lenet_jax.train(data={small!r}, epochs=1).epoch == 1
"""
    env = {name: value for name, value in os.environ.items() if name != "JAX_NUM_CPU_DEVICES"}
    done = subprocess.run([sys.executable, "-c", script], env=env, check=True, capture_output=True)
    assert b"1 x cpu" in done.stdout and b"times as long" in done.stderr
