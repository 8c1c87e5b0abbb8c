"""The exceptions that stand for a fault in what the user gave us, and how they name settings."""

import difflib
import re
from collections.abc import Iterable

_ARGUMENT = re.compile(r"`([a-zA-Z_]+)='?([^`']*)'?`")


class InputError(ValueError):
    """Bad input. The message names the cause and is fit to show without a traceback."""


class DamageError(InputError):
    """A run's file is not as it was written."""


def argument(name: str, value: object = "") -> str:
    """How a message names a setting: as an argument in Python, until `with_flags` rewrites it."""
    return f"`{name}={'' if value == '' else repr(value)}`"


def flag(name: str) -> str:
    """The command-line name of a setting."""
    return "--" + name.replace("_", "-")


def with_flags(message: str) -> str:
    """The message for the shell: each `argument` in it becomes a flag."""
    return _ARGUMENT.sub(lambda found: f"{flag(found[1])} {found[2]}".strip(), message)


def as_keys(message: str) -> str:
    """The message for a file of settings: each `argument` in it becomes a key."""
    return _ARGUMENT.sub(lambda found: f"{found[1]} {found[2]}".strip(), message)


def suggestion(name: str, known: Iterable[str]) -> str:
    """The end of a message about a misspelt setting."""
    close = difflib.get_close_matches(name, list(known), 1)
    return "".join(f"; did you mean {argument(each)}?" for each in close)
