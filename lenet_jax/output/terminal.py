"""Everything that is printed. Users' text is never taken for markup or escape codes."""

import contextlib
import importlib
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TextIO

from lenet_jax.output.text import printable

type Progress = Callable[[str, int, int], None]
"""Called with what is being done, how much of it is done, and the total."""

_closed: set[TextIO] = set()


def no_progress(task: str, done: int, total: int) -> None:
    """A `Progress` that shows nothing."""


def say(text: object = "") -> None:
    """A line on standard output."""
    _print(printable(text), sys.stdout)


def remark(text: object) -> None:
    """A line on standard error."""
    _print(printable(text, keep="\n"), sys.stderr)


def nobody_listens() -> bool:
    """Whether standard output has been closed, as `head` closes it. Work goes on regardless."""
    return sys.stdout in _closed


def table(
    header: Sequence[object], rows: Iterable[Sequence[object]], left: int = 1, gap: int = 2
) -> None:
    """Aligned columns: the first `left` of them flush left, the rest flush right."""
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    columns = (Column(justify="left" if i < left else "right") for i in range(len(header)))
    grid = Table.grid(*columns, padding=(0, gap))
    for row in (header, *rows):
        grid.add_row(*(Text(printable(cell)) for cell in row))
    for line in Console(width=100_000).render_lines(grid, pad=False):
        say("".join(segment.text for segment in line).rstrip())


def draw(image: Any) -> None:
    """A (height, width, channels) `uint8` image in characters."""
    for row in image.mean(-1).astype(int).tolist():
        say("".join(" .:-=+*#%@"[value * 10 // 256] * 2 for value in row).rstrip())


def is_watched() -> bool:
    """Whether output goes to a terminal or a notebook, and not to a log."""
    return _in_notebook() or all(stream and stream.isatty() for stream in (sys.stdout, sys.stderr))


def progress_bar(verbose: bool = True) -> contextlib.AbstractContextManager[Progress]:
    """A bar in a terminal or a notebook, and elsewhere a line every five seconds."""
    if not verbose:
        return contextlib.nullcontext(no_progress)
    if _in_notebook():
        return _notebook_bar()
    if is_watched():
        return _terminal_bar()
    return contextlib.nullcontext(
        _at_intervals(5, lambda task, done, total: remark(f"{task}: {done / total:.0%}"))
    )


def _print(line: str, stream: TextIO | None) -> None:
    try:
        if stream is not None:
            print(line, file=stream, flush=True)
    except BrokenPipeError:
        assert stream
        _closed.add(stream)
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _in_notebook() -> bool:
    return type(sys.stdout).__module__.startswith(("ipykernel", "google.colab"))


def _at_intervals(seconds: float, show: Progress) -> Progress:
    last = time.monotonic()

    def report(task: str, done: int, total: int) -> None:
        nonlocal last
        if time.monotonic() - last > seconds:
            last = time.monotonic()
            show(task, done, total)

    return report


@contextlib.contextmanager
def _terminal_bar() -> Iterator[Progress]:
    from rich import progress
    from rich.console import Console
    from rich.markup import escape

    console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
    with progress.Progress(console=console, transient=True) as bar:
        task_id = bar.add_task("", visible=False)
        yield lambda task, done, total: bar.update(
            task_id, description=escape(printable(task)), completed=done, total=total, visible=True
        )


@contextlib.contextmanager
def _notebook_bar() -> Iterator[Progress]:
    """Rich's bar would need ipywidgets here, so this one is plain text that replaces itself."""
    display = importlib.import_module("IPython.display").display
    handle = display({"text/plain": ""}, raw=True, display_id=True)

    def show(task: str, done: int, total: int) -> None:
        bar = ("█" * (30 * done // total)).ljust(30, "░")
        handle.update({"text/plain": f"{printable(task)} {bar} {done / total:.0%}"}, raw=True)

    try:
        yield _at_intervals(0.1, show)
    finally:
        handle.update({"text/plain": ""}, raw=True)
