"""Answers for unlabelled data, and the files and streams that commands write to."""

import csv
import json
import os
import stat
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from lenet_jax.output import files
from lenet_jax.output.text import to_csv

pytestmark = pytest.mark.usefixtures("here")
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX files and a shell")
HEADER = ",".join(f"pixel{i}" for i in range(784))


@pytest.fixture
def unlabelled(here, mnist):
    images = mnist.test.images[:5].reshape(5, -1)
    np.savetxt("test.csv", images, "%d", ",", header=HEADER, comments="")
    np.savetxt("bare.csv", images, "%d", ";")
    np.savetxt(
        "ids.csv",
        np.column_stack([range(5), images]),
        "%d",
        ",",
        header=f"id,{HEADER}",
        comments="",
    )
    np.savetxt("labelled.csv", np.column_stack([[3, 1, 4, 1, 5], images]), "%d", ",")
    np.save("test.npy", images.reshape(5, 28, 28) / 255)
    np.savez("test.npz", images)
    return list("72104")


@pytest.mark.parametrize(
    "name", ["test.csv", "bare.csv", "ids.csv", "labelled.csv", "test.npy", "test.npz"]
)
def test_predict_answers_each_row(cli, quick, unlabelled, name):
    for run in ([], ["--ckpt", quick.path]):
        out = cli("predict", name, *run, "--json", "--csv", "out.csv", "--force").out
        assert [(r["row"], r["label"]) for r in map(json.loads, out.splitlines())] == list(
            enumerate(unlabelled, 1)
        )
        assert [
            row["label"] for row in csv.DictReader(Path("out.csv").read_text().splitlines())
        ] == unlabelled
    assert f"{name}, row 2: 2 (" in cli("predict", name).out


def test_kaggles_digit_recognizer_in_two_commands(cli, mnist, unlabelled):
    rows = np.column_stack([mnist.train.labels[:3000], mnist.train.images[:3000].reshape(3000, -1)])
    np.savetxt("train.csv", rows, "%d", ",", header=f"label,{HEADER}", comments="")
    cli("train", "--recipe", "quick", "--data", "train.csv")
    cli("predict", "test.csv", "--ckpt", "ckpt", "--submission", "submission.csv")
    assert Path("submission.csv").read_text() == "ImageId,Label\n1,7\n2,2\n3,1\n4,0\n5,4\n"
    assert "`predict` takes" in cli("train", "--data", "test.csv", status=1).err


@pytest.mark.parametrize(
    "words",
    [
        "predict bad.png --csv",
        "read bad.png --csv",
        "predict bad.csv --submission",
        "evaluate --csv",
    ],
)
def test_a_command_that_fails_altogether_writes_nothing(cli, words):
    for name in ("bad.png", "bad.csv"):
        Path(name).write_text("junk")
    assert not cli(*words.split(), "new/out.csv", status=1).out
    assert not Path("new").exists()


@posix
def test_force_keeps_the_mode_and_writes_through_a_link(cli, unlabelled):
    Path("private.csv").touch(0o600)
    Path("link.csv").symlink_to("private.csv")
    cli("predict", "test.csv", "--csv", "link.csv", "--force")
    assert Path("link.csv").is_symlink() and Path("private.csv").read_text().count("\n") == 6
    assert stat.S_IMODE(Path("private.csv").stat().st_mode) == 0o600


@posix
def test_closed_streams_lose_nothing_and_keep_errors_out_of_json(unlabelled):
    def shell(words, stdout=subprocess.PIPE):
        command = f'"{sys.executable}" -m lenet_jax predict test.csv --json {words}'
        return subprocess.run(command, shell=True, stdout=stdout, stderr=subprocess.PIPE, text=True)

    reader, writer = os.pipe()
    os.close(reader)
    for done, status in (
        (shell("--csv piped.csv", writer), 141),
        (shell("--csv closed.csv >&-"), 0),
    ):
        assert (done.returncode, done.stderr) == (status, "")
    os.close(writer)
    assert Path("piped.csv").read_text() == Path("closed.csv").read_text()
    assert Path("piped.csv").read_text().count("\n") == 6
    done = subprocess.run(
        f'"{sys.executable}" -m lenet_jax predict gone.png test.csv --json 2>&-',
        shell=True,
        stdout=subprocess.PIPE,
    )
    assert done.returncode == 1 and len(list(map(json.loads, done.stdout.splitlines()))) == 5


def test_no_control_character_or_formula_reaches_a_cell():
    assert to_csv(["a\x1b[2J"], [["\t=1"], ["=1\n"], ["-7"]]) == b"a\\x1b[2J\n\\t=1\n'=1\\n\n-7\n"


def test_a_folder_is_replaced_whole_or_not_at_all():
    Path("weights").mkdir()
    Path("weights/old").touch()
    with pytest.raises(RuntimeError), files.replacing(Path("weights")) as partial:
        partial.mkdir()
        raise RuntimeError
    assert [str(path) for path in Path().rglob("*")] == ["weights", str(Path("weights/old"))]
    with files.replacing(Path("weights")) as partial:
        partial.mkdir()
        (partial / "new").touch()
    assert [path.name for path in Path().rglob("*")] == ["weights", "new"]
