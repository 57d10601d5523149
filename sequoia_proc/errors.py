"""The errors that mean bad input. Each message names the file, the cause and the remedy."""


class InputError(ValueError):
    """The user's files or arguments cannot be used."""


class FrameError(InputError):
    """One image cannot be read or processed. A batch leaves it out and goes on."""


class CalibrationError(InputError):
    """A flight cannot be calibrated in the way that was asked for."""


class OutputError(InputError):
    """Results cannot be written where they were asked for."""


class ProtectedError(OutputError):
    """A result that the user has changed, or that cannot be made again, is in the way."""


class StageOrderError(InputError):
    """A stage was applied twice, or after one that it must come before."""
