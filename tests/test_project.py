"""The manual's examples run, and imports point one way."""

import ast
import doctest
import re
import shlex
import shutil

import pytest

import lenet_jax.model
from tests.checks import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

# Each level may import from itself and from those after it.
LEVELS = [
    "__main__ cli", "demo export", "figures", "reading", "training", "evaluation", "runs",
    "data synthesis", "pictures", "scoring overrides", "recipes", "devices", "model", "layers",
    "folding", "convolution pooling",
    "winograd barrier architecture cores errors storage text __version__",
]  # fmt: skip


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.S | re.M)


@pytest.mark.parametrize(
    "page", [p for p in PAGES if blocks(p, "(?:python|console)")], ids=lambda p: p.name
)
def test_examples(page, cli, quick):
    """`console` blocks are run command by command, `python` blocks as one script."""
    shutil.copytree(quick.path.parent, "ckpt/first")
    shutil.copytree(ROOT / "docs", "docs")
    for block in blocks(page, "console"):
        for command, shown in re.findall(r"^\$ lenet-jax (.*)\n((?:[^$].*\n)*)", block, re.M):
            printed = cli(*shlex.split(command, comments=True)).out
            pattern = re.sub(r"\d+\\\.\d+", r"[\\d.]+", re.escape(shown.strip()))
            assert re.search(pattern, printed), printed
    exec("\n".join(blocks(page, "python")), {})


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
