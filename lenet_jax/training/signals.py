"""What Ctrl-C and SIGTERM do."""

import _thread
import contextlib
import signal
import threading
import traceback
from collections.abc import Iterator
from pathlib import Path
from types import FrameType


class StoppedError(KeyboardInterrupt):
    """A signal has stopped training. Its last finished epoch is saved."""

    def __init__(self, status: int) -> None:
        self.status = status
        """The exit status that shells expect for that signal."""
        self.folder: Path | None = None

    def __str__(self) -> str:
        return f"train(resume={str(self.folder)!r}) continues the run" if self.folder else ""


class Stop:
    """Whether a signal has asked training to stop, which it does only where that loses nothing."""

    number = 0

    def check(self) -> None:
        """Raise `StoppedError` if so, unless other hosts would have to be told."""
        import jax

        if self.number and jax.process_count() == 1:
            raise StoppedError(128 + self.number)

    def check_together(self) -> None:
        """The same at a point that all hosts reach, where a signal to any of them stops all."""
        import jax
        from jax.experimental import multihost_utils

        number = self.number
        if jax.process_count() > 1:
            number = int(multihost_utils.process_allgather(jax.numpy.int32(number)).max())
        if number:
            raise StoppedError(128 + number)


def interrupt(number: int, frame: FrameType | None) -> None:
    """The commands' handler of Ctrl-C. It raises `KeyboardInterrupt`, but not where that would be
    lost: imports turn it into other errors, and Python ignores it in the garbage collector."""
    stack = [caller.f_code for caller, _ in traceback.walk_stack(frame)]
    if not any(code.co_name in ("_find_and_load", "_xla_gc_callback") for code in stack):
        raise KeyboardInterrupt
    retry = threading.Timer(0.05, _thread.interrupt_main)
    retry.daemon = True
    retry.start()


@contextlib.contextmanager
def stop_on_signal() -> Iterator[Stop]:
    """The first signal asks for a stop. A second ends a command at once, and in a program or a
    notebook does whatever it would have done there."""
    stop = Stop()

    def request(number: int, frame: object) -> None:
        stop.number = number
        signal.signal(number, signal.SIG_DFL if before[number] is interrupt else before[number])

    can_handle = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if can_handle else ()
    before = {int(number): signal.signal(number, request) for number in numbers}
    try:
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
