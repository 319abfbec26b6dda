"""The error that stands for a user's mistake rather than a bug."""


class InputError(ValueError):
    """A file, flag or setting cannot be used. The message is one line that says why."""


class DirectionError(InputError):
    """A model does not translate the languages that it was asked to, at least in that order."""


class Terminated(KeyboardInterrupt):
    """SIGTERM, which a scheduler sends before it kills a job. It unwinds as Ctrl-C does."""
