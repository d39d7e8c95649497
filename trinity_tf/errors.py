"""The exceptions that users are meant to see."""

import errno
import os


class InputError(ValueError):
    """Bad usage, config or data. The CLI prints the message alone and exits with status 2."""


class LimitError(InputError):
    """A request that is well formed but too large."""


class UnavailableError(OSError):
    """An outage: a retry may succeed. The CLI prints the message alone and exits with status 4."""


class BusyError(UnavailableError):
    """Another command is writing to the run folder."""


_OUTAGES = (errno.ENOSPC, errno.EDQUOT, errno.EIO, errno.ESTALE)


def is_outage(error: BaseException) -> bool:
    """Whether the cause lies with a disk, a network or another service, and not with the user."""
    if isinstance(error, UnavailableError | ConnectionError | TimeoutError):
        return True
    # Each library reports a full or failing disk with an exception of its own.
    return any(os.strerror(number) in str(error) for number in _OUTAGES)
