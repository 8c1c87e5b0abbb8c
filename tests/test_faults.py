"""Faults, on real processes where that matters. KILLS=50 and PAUSE=120 give the long forms."""

import json
import os
import random
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
from hashlib import sha256
from pathlib import Path

import pytest

from lenet_jax.errors import InputError
from lenet_jax.runs.folder import Run, find_runs
from lenet_jax.runs.trained import load_run
from tests.checks import ROOT, assert_close, assert_same_run, saved_arrays

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
EPOCHS = 40
SLOW_MODULE = """
import time
import flax.linen as nn

class Slow(nn.Module):
    @nn.compact
    def __call__(self, x):
        if len(x) > 8:
            print("busy", flush=True)
            time.sleep(60)
        return nn.Dense(10)(x.reshape(len(x), -1))
"""


@pytest.fixture
def start():
    """Start a script. Whatever still runs when the test ends is killed."""
    processes = []

    def start(*words, script="train", prefix=(), **env):
        command = [*prefix, sys.executable, ROOT / f"scripts/{script}.py", *words]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        processes.append(subprocess.Popen(list(map(str, command)), env=os.environ | env, **pipes))
        return processes[-1]

    yield start
    for process in processes:
        process.kill()


def finish(process, status=0):
    out = process.communicate(timeout=100)[0]
    assert process.returncode == status and "Traceback" not in out, out
    return out


def wait_for(process, text):
    assert any(text in line for line in process.stdout), f"ended before printing {text!r}"
    return process


@pytest.fixture(scope="module")
def job(small):
    return "--data", small, "--epochs", EPOCHS, "--log-every", 1


@pytest.fixture(scope="module")
def unbroken(job, tmp_path_factory):
    root = tmp_path_factory.mktemp("unbroken")
    words = [sys.executable, ROOT / "scripts/train.py", *job, "--ckpt-dir", root]
    subprocess.run(list(map(str, words)), check=True, capture_output=True)
    return find_runs(root)[0]


def assert_as_if_unbroken(root, unbroken):
    (run,) = find_runs(root)
    assert_same_run(run.path, unbroken.path)
    for name in ("metrics.jsonl", "losses.f32"):
        assert (run.path / name).read_bytes() == (unbroken.path / name).read_bytes()


@pytest.mark.parametrize("seed", range(int(os.environ.get("KILLS", 3))))
def test_kill_9_at_a_random_moment(start, job, unbroken, tmp_path, seed):
    process = wait_for(start(*job, "--save-every", 1, "--ckpt-dir", tmp_path), "Run:")
    rng = random.Random(seed)
    wait_for(process, f"epoch {rng.randrange(1, EPOCHS - 8):3d}" if seed else "total")
    time.sleep(rng.uniform(0, 0.15))  # most of which is spent saving
    process.kill()
    finish(process, -signal.SIGKILL)
    finish(start("--resume", "--ckpt-dir", tmp_path, JAX_NUM_CPU_DEVICES="3"))
    assert_as_if_unbroken(tmp_path, unbroken)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_the_last_epoch_and_says_how_to_resume(
    start, job, unbroken, tmp_path, number
):
    process = wait_for(start(*job, "--save-every", 99, "--ckpt-dir", tmp_path), "epoch   2")
    process.send_signal(number)
    out = finish(process, 128 + number)
    (run,) = find_runs(tmp_path)
    assert f"--resume {run.path}" in out and 2 <= run.saved_epochs()[0] < EPOCHS
    finish(start("--resume", run.path))
    assert_as_if_unbroken(tmp_path, unbroken)


def test_a_second_signal_ends_the_command_at_once(start, small, tmp_path):
    (tmp_path / "slow.py").write_text(SLOW_MODULE)
    process = start("--data", small, "--model", f"{tmp_path}/slow.py:Slow", "--ckpt-dir", tmp_path)
    wait_for(process, "busy")
    for _ in range(2):
        process.send_signal(signal.SIGINT)
        time.sleep(0.5)
    assert "Stopped" not in finish(process, -signal.SIGINT)


@pytest.mark.parametrize("library", ["numpy", "jaxlib", "flax"])
def test_ctrl_c_while_libraries_load(start, job, tmp_path, library):
    process = wait_for(start(*job, "--ckpt-dir", tmp_path, PYTHONPROFILEIMPORTTIME="1"), library)
    process.send_signal(signal.SIGINT)
    assert "Finished" not in finish(process, 130)


def test_a_suspended_run_keeps_its_lock_can_be_evaluated_and_carries_on(
    start, job, unbroken, tmp_path
):
    process = wait_for(start(*job, "--ckpt-dir", tmp_path), "epoch   7")
    process.send_signal(signal.SIGSTOP)
    assert "another process" in finish(start("--resume", "--ckpt-dir", tmp_path), 1)
    report = finish(start(tmp_path, "--json", script="evaluate", JAX_NUM_CPU_DEVICES="1"))
    assert json.loads(report)["epoch"] % 5 == 0
    time.sleep(float(os.environ.get("PAUSE", 0)))
    process.send_signal(signal.SIGCONT)
    finish(process)
    assert_as_if_unbroken(tmp_path, unbroken)


def test_a_save_that_fails_leaves_earlier_checkpoints_usable(start, unbroken, tmp_path):
    shutil.copytree(unbroken.path, tmp_path / "run")
    limit = ("sh", "-c", 'ulimit -f 100; exec "$@"', "sh")  # writes fail midway
    process = start("--resume", tmp_path / "run", "--epochs", EPOCHS + 1, prefix=limit)
    assert "error: cannot save" in finish(process, 1).splitlines()[-1]
    assert_same_run(tmp_path / "run", unbroken.path)


@pytest.mark.parametrize("limit", ["size=1700k", "nr_inodes=200"])
def test_a_file_system_that_fills_up(start, job, unbroken, tmp_path, limit):
    disk, rescued = tmp_path / "disk", tmp_path / "rescued"
    disk.mkdir()
    mount = f"mount -t tmpfs -o {limit} none {disk}"
    private = ("unshare", "--map-root-user", "--mount", "sh", "-c")
    if not shutil.which("unshare") or subprocess.run([*private, mount]).returncode:
        pytest.skip("cannot mount a file system of its own")
    script = f'{mount}; "$@"; status=$?; cp -r {disk} {rescued}; exit $status'
    out = finish(start(*job, "--ckpt-dir", disk, prefix=(*private, script, "sh")), 1)
    assert re.search(r"\nepoch .*\nerror: cannot save .*No space left.*\n$", out), out
    assert load_run(rescued).epoch >= 5
    finish(start("--resume", "--ckpt-dir", rescued))
    assert_as_if_unbroken(rescued, unbroken)


def test_any_damaged_file_is_noticed(unbroken, tmp_path):
    folder = shutil.copytree(unbroken.checkpoint(5), tmp_path / "copy")
    files = [path for path in folder.rglob("*") if path.is_file() and path.stat().st_size]
    assert len(files) > 20
    for path in files:
        good = path.read_bytes()
        middle = len(good) // 2
        for bad in (
            good[:middle],
            good[:middle] + bytes([good[middle] ^ 1]) + good[middle + 1 :],
            None,
        ):
            path.unlink() if bad is None else path.write_bytes(bad)
            with pytest.raises(InputError, match="damaged"):
                load_run(folder)
        path.write_bytes(good)
    assert load_run(folder).epoch == 5


def test_resume_falls_back_to_a_sound_checkpoint(start, unbroken, tmp_path):
    run = Run(shutil.copytree(unbroken.path, tmp_path / "moved"))
    next(run.checkpoint(EPOCHS).rglob("zarr.json")).unlink()
    (run.path / "run.json").write_text("{")
    assert "damaged" in finish(start(tmp_path, script="evaluate"), 1)
    assert f"falling back to epoch {EPOCHS - 5}" in finish(start("--resume", run.path))
    assert_as_if_unbroken(tmp_path, unbroken)


def test_loading_writes_nothing_so_a_read_only_run_will_do(unbroken):
    def state():
        return {path: path.stat().st_mtime_ns for path in unbroken.path.rglob("*")}

    before = state()
    assert load_run(unbroken.path).epoch == EPOCHS
    assert state() == before


@pytest.mark.parametrize(
    "old, new, message",
    [
        ('"format": 2', '"format": 3', "newer"),
        ('"relu"', '"__loader__"', "activations"),
        ('"seed"', '"clip": 1, "seed"', "another version"),
    ],
)
def test_an_intact_but_strange_checkpoint_is_refused_and_left_alone(
    cli, unbroken, old, new, message
):
    run = Run(Path(shutil.copytree(unbroken.path, "ckpt/run")))
    path, sums = (run.checkpoint(EPOCHS) / name for name in ("run.json", "SHA256SUMS"))
    before = sha256(path.read_bytes()).hexdigest()
    path.write_text(path.read_text().replace(old, new))
    sums.write_text(sums.read_text().replace(before, sha256(path.read_bytes()).hexdigest()))
    for words in (["evaluate"], ["train", "--resume"]):
        assert message in cli(*words, status=1).err
    assert (run.saved_epochs(), run.metrics()) == (unbroken.saved_epochs(), unbroken.metrics())


def test_a_run_from_a_later_release_is_refused(cli, unbroken):
    path = Path(shutil.copytree(unbroken.path, "ckpt/later"), "run.json")
    path.write_text('{"format": 3}')
    for words in (["evaluate"], ["train", "--resume"]):
        assert "upgrade" in cli(*words, status=1).err


def test_a_damaged_or_unwritable_compilation_cache_costs_only_time(start, unbroken, tmp_path):
    def report(cache):
        return finish(
            start(unbroken.path, "--json", script="evaluate", JAX_COMPILATION_CACHE_DIR=str(cache))
        )

    expected, entries = report(tmp_path), list(tmp_path.iterdir())
    assert entries
    for entry in entries:
        entry.write_bytes(entry.read_bytes()[:100])
    assert report(entries[0] / "below a file") == report(tmp_path) == expected
    assert all(entry.stat().st_size > 100 for entry in tmp_path.iterdir())


def test_two_hosts_equal_one_and_resume_on_one(start, small, tmp_path):
    job = (
        "--data",
        small,
        "--batch-size",
        101,
        "--optimizer",
        "sgd",
        "--batch-norm",
        "--epochs",
        8,
        "--save-every",
        1,
    )

    def on_two_hosts(*words):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            address = f"127.0.0.1:{probe.getsockname()[1]}"
        words += ("--coordinator", address, "--processes", 2, "--ckpt-dir", tmp_path / "two")
        hosts = [start(*words, "--process-id", rank, JAX_NUM_CPU_DEVICES="1") for rank in (0, 1)]
        return list(map(finish, hosts))

    first, second = on_two_hosts(*job)
    assert "on 2 hosts" in first and "epoch" not in second
    finish(start(*job, "--ckpt-dir", tmp_path / "one", JAX_NUM_CPU_DEVICES="1"))
    (one,), (two,) = find_runs(tmp_path / "one"), find_runs(tmp_path / "two")
    after_ten_steps = [saved_arrays(run.checkpoint(1))["params"] for run in (one, two)]
    for params in after_ten_steps:  # batch norm cancels these, so they hold only rounding errors
        assert all(abs(params[name].pop("bias")).max() < 1e-6 for name in ("conv1", "conv2"))
    assert_close(*after_ten_steps, 1e-3)
    assert two.metrics()[-1]["test_acc"] == pytest.approx(one.metrics()[-1]["test_acc"], abs=0.02)
    finish(start("--resume", two.path, "--epochs", 9))
    on_two_hosts("--resume", "--epochs", 10)
    assert two.saved_epochs()[-2:] == [9, 10]
