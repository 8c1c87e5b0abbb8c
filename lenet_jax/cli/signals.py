"""Turning Ctrl-C and SIGTERM into a request to stop."""

import contextlib
import signal
import threading
from collections.abc import Iterator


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
