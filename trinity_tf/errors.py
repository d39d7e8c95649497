"""The exceptions that users are meant to see."""


class InputError(ValueError):
    """Bad usage, config or data. The CLI prints the message alone and exits with status 2."""


class LimitError(InputError):
    """A request that is well formed but too large."""


class UnavailableError(OSError):
    """The state's store or the model server cannot be reached; a retry may succeed."""
