"""What Ctrl-C and SIGTERM do."""

import _thread
import contextlib
import signal
import threading
import traceback
from collections.abc import Iterator
from types import FrameType


def interrupt(number: int, frame: FrameType | None) -> None:
    """Raise `KeyboardInterrupt`, but not where it would be lost: imports turn it into other errors,
    and Python ignores it in JAX's callback from the garbage collector."""
    stack = [caller.f_code for caller, _ in traceback.walk_stack(frame)]
    if not any(code.co_name in ("_find_and_load", "_xla_gc_callback") for code in stack):
        raise KeyboardInterrupt
    retry = threading.Timer(0.05, _thread.interrupt_main)
    retry.daemon = True
    retry.start()


class Stop(threading.Event):
    """Set by a signal. `status` is then the exit status that shells expect for it."""

    status = 130


@contextlib.contextmanager
def stop_on_signal() -> Iterator[Stop]:
    """The first signal sets the event; a second ends the process at once."""
    stop = Stop()

    def request(number: int, frame: object) -> None:
        stop.status = 128 + number
        stop.set()
        signal.signal(number, signal.SIG_DFL)

    before = {number: signal.signal(number, request) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
