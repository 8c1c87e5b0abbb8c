"""Everything that the commands print. Users' text is never taken for markup or escape codes."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from lenet_jax.text import printable


def say(text: object = "") -> None:
    """A line on standard output."""
    print(printable(text))


def remark(text: object) -> None:
    """A line on standard error."""
    print(printable(text, keep="\n"), file=sys.stderr)


def complain(error: object) -> None:
    """An error message on standard error."""
    remark(f"error: {error}")


def table(header: Sequence[object], rows: Iterable[Sequence[object]], left: int = 1) -> None:
    """Aligned columns: the first `left` of them flush left, the rest flush right."""
    from rich.cells import cell_len

    lines = [[printable(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        spaces = [" " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True)]
        cells = (
            c + s if i < left else s + c for i, (c, s) in enumerate(zip(line, spaces, strict=True))
        )
        print("  ".join(cells).rstrip())


def draw(image: Any) -> None:
    """A (height, width, 1) `uint8` image in characters."""
    for row in image[..., 0].tolist():
        print("".join(" .:-=+*#%@"[value * 10 // 256] * 2 for value in row).rstrip())


@contextlib.contextmanager
def progress_bar() -> Iterator[Callable[[str, int, int], None]]:
    """A `Progress` that is a bar on a terminal, and elsewhere a line every five seconds."""
    if not (sys.stdout.isatty() and sys.stderr.isatty()):
        last = time.monotonic()

        def report(task: str, done: int, total: int) -> None:
            nonlocal last
            if time.monotonic() - last > 5:
                last = time.monotonic()
                remark(f"{task}: {done / total:.0%}")

        yield report
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
    with Progress(console=console, transient=True) as bar:
        task_id = bar.add_task("", visible=False)
        yield lambda task, done, total: bar.update(
            task_id, description=escape(printable(task)), completed=done, total=total, visible=True
        )
