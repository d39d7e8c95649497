"""The exception for mistakes that the user can fix."""


class InputError(ValueError):
    """Bad usage, config or data. The CLI prints the message alone and exits with status 2."""
