"""The one exception that stands for a mistake in what the user gave us."""


class InputError(ValueError):
    """Bad input. The message names the cause and is fit to show without a traceback."""
