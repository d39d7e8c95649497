"""Telling which store `--state` means. It may hold a password, so no message repeats it."""

import re
from pathlib import Path
from urllib.parse import urlsplit

from trinity_tf.errors import InputError

_SCHEMES = ("redis://", "rediss://", "unix://")
_FILE_SUFFIXES = (".sqlite", ".sqlite3", ".db")
# A scheme however it is spelt, a password, or a port.
_LIKE_A_URL = re.compile(
    r"^\W*[\w+-]+[:;]|^\W*(redis|valkey)s?//|:[^/]*@|:\d+(/\d*)?$", re.IGNORECASE
)
_FORMS = "redis://[:PASSWORD@]HOST[:PORT][/DB], or the path of a file such as state.sqlite"


def read_address(address: str | Path) -> str | Path:
    """A Redis URL, or the path of an SQLite file."""
    text = str(address)
    if text.startswith(_SCHEMES):
        _check_url(text)
        return text
    path = Path(text).expanduser()
    is_a_file = "/" in text or path.suffix in _FILE_SUFFIXES or path.is_file()
    if _LIKE_A_URL.search(text) or not is_a_file or path.is_dir():
        raise InputError(f"--state must be {_FORMS}")
    return path


def _check_url(url: str) -> None:
    try:
        parts = urlsplit(url)
        has_place = bool(parts.hostname) and parts.port != 0
    except ValueError:
        has_place = False
    if url.startswith("unix://") or (has_place and re.fullmatch(r"/?\d*", parts.path)):
        return
    raise InputError(
        f"--state must be {_FORMS}; in a password, write / as %2F, # as %23 and ? as %3F"
    )
