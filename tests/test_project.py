"""The manual's examples run, and imports point one way."""

import ast
import doctest
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import lenet_jax.model
from tests.checks import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

# Each level may import from itself and from those after it.
LEVELS = [
    "__init__ __main__ cli", "demo exchange", "figures", "tables", "reading", "training", "runs",
    "evaluation", "data synthesis", "pictures", "configs", "scoring overrides",
    "recipes redesigning", "devices", "modules", "model", "layers", "kernels", "output",
    "architecture", "errors __version__",
]  # fmt: skip


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.S | re.M)


@pytest.mark.parametrize(
    "page", [p for p in PAGES if blocks(p, "(?:python|console)")], ids=lambda p: p.name
)
def test_examples(page, cli, quick):
    """`console` blocks are run command by command, `python` blocks as one script."""
    if page.name != "assignment.md":
        shutil.copytree(quick.path.parent, "ckpt/first")
    shutil.copytree(ROOT / "docs", "docs")
    for block in blocks(page, "console"):
        for command, shown in re.findall(r"^\$ lenet-jax (.*)\n((?:[^$].*\n)*)", block, re.M):
            command, _, file = command.partition(" > ")
            printed = cli(*shlex.split(command, comments=True)).out
            if file:
                Path(file).write_text(printed)
            pattern = re.sub(r"\d+\\\.\d+", r"[\\d.]+", re.escape(shown.strip()))
            assert re.search(pattern, printed), printed
    exec("\n".join(blocks(page, "python")), {})


def run_example(capsys, monkeypatch, name, *arguments):
    monkeypatch.setattr(sys, "argv", [name, *arguments])
    return runpy.run_path(
        str(ROOT / "examples" / name), run_name="__main__"
    ), capsys.readouterr().out


def test_the_notebook_example(here, capsys, monkeypatch):
    names, out = run_example(capsys, monkeypatch, "notebook.py")
    assert min(names[run].history[-1]["test_acc"] for run in ("run", "mine")) > 0.95
    assert out.endswith("odd\n")


def test_the_pruning_example(here, capsys, monkeypatch):
    names, _ = run_example(capsys, monkeypatch, "pruning.py")
    assert names["kept"] == pytest.approx(0.1, abs=1e-3)
    assert names["run"].history[-1]["test_acc"] > 0.95


def test_the_lenet5_of_1998(here, capsys, monkeypatch):
    names, out = run_example(capsys, monkeypatch, "lenet5.py", "1")
    sizes = dict(re.findall(r"^(\w\d|total) +([\d,]+)$", out, re.M))
    papers = {"C1": "156", "S2": "12", "C3": "1,516", "S4": "32", "C5": "48,120", "F6": "10,164"}
    assert sizes == papers | {"total": "60,000"}
    assert names["run"].history[-1]["test_acc"] > 0.95


def test_importing_the_package_loads_nothing():
    script = "import sys, lenet_jax; assert not {'jax', 'numpy'} & sys.modules.keys()"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_the_models_docstring():
    assert doctest.testmod(lenet_jax.model)[:2] == (0, 4)


def test_imports_point_one_way():
    level = {name: i for i, names in enumerate(LEVELS) for name in names.split()}
    for path in (ROOT / "lenet_jax").rglob("*.py"):
        own = path.relative_to(ROOT / "lenet_jax").with_suffix("").parts[0]
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("lenet_jax"):
                for name in node.module.split(".")[1:2] or [alias.name for alias in node.names]:
                    assert level[name] >= level[own], f"{path} imports {name}"
