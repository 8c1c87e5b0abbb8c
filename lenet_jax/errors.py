"""The exceptions that stand for a fault in what the user gave us."""


class InputError(ValueError):
    """Bad input. The message names the cause and is fit to show without a traceback."""


class DamageError(InputError):
    """A run's file is not as it was written."""
