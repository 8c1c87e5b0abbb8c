"""The exceptions that stand for a fault in what the user gave us, and how they name settings."""

import re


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
    return re.sub(r"`([a-z_]+)='?([^`']*)'?`", lambda m: f"{flag(m[1])} {m[2]}".strip(), message)
