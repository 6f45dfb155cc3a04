"""The errors that users are meant to read."""


class InputError(ValueError):
    """Bad input. The message names the place, the cause and the cure; commands exit with 2."""


class RunError(RuntimeError):
    """The input was good but the work failed. Commands exit with 1."""
