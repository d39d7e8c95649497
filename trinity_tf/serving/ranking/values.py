"""Checking one id, time or attribute of a request, and spelling it as the log's reader does."""

import re
from collections.abc import Mapping
from functools import lru_cache

from trinity_tf.errors import InputError, LimitError
from trinity_tf.schema import spelling
from trinity_tf.schema.columns import is_attribute

MAX_ATTRIBUTES = 200
MAX_TEXT = 1024  # Characters in an id or a name,
MAX_VALUE = 2**17  # and in an attribute's value, which may be the longest vector in digits.

EARLIEST_NS = 10**17  # 1973. Seconds, milliseconds or microseconds all fall short of it.

_IRREGULAR = re.compile(spelling.IRREGULAR)
# Tries the pattern at the start of each line alone, and not at every character.
_IRREGULAR_LINE = re.compile(f"\n(?:{spelling.IRREGULAR})", re.MULTILINE)
_ZEROED = bytes.maketrans(b"123456789", b"0" * 9)
_REMEMBERED = 2**16  # Spellings: requests repeat the same ids and values.
_LONGEST_REMEMBERED = 256  # Of an attribute's value, which bounds the memory that they take.


def at_most(size: int, limit: int, what: str) -> None:
    if size > limit:
        raise LimitError(f"{size:,} {what}; the limit is {limit:,}")


@lru_cache(_REMEMBERED)
def text(value: str, name: str) -> str:
    """An id or a label, which may be empty."""
    if not _IRREGULAR.search(_checked(value, name)):
        return value
    if why := spelling.why_not_an_id(value):
        raise InputError(f"{name} {value[:60]!r} {why}")
    return spelling.spell(value)


def required(value: str, name: str) -> str:
    if not (value := text(value, name)):
        raise InputError(f"{name} is empty")
    return value


def are_plain(values: list[str]) -> bool:
    """If so, `text` would return each of them as it is. Nearly every request is of this kind."""
    joined = "\n".join(values)
    if not joined.isascii() or joined.count("\n") > max(len(values) - 1, 0):
        return False
    # Wherever the pattern takes a digit, it takes a zero. With zeros, most ids have a few shapes.
    shapes = set(joined.encode().translate(_ZEROED).decode().split("\n")) - {""}
    lines = "\n".join(["", *shapes])
    return (
        "".join(shapes).isprintable()
        and max(map(len, shapes), default=0) <= MAX_TEXT
        and not (" \n" in lines or lines.endswith(" ") or _IRREGULAR_LINE.search(lines))
    )


def time(value: int, name: str, latest: int = 7 * 10**18) -> int:
    if value < EARLIEST_NS:
        raise InputError(
            f"{name} must be nanoseconds since 1970, and {value} is too small for that"
        )
    if value > latest:
        raise InputError(f"{name} lies in the future")
    return value


def attributes(given: Mapping[str, str], prefix: str | tuple[str, ...]) -> dict[str, str]:
    at_most(len(given), MAX_ATTRIBUTES, "attributes")
    values = {}
    for name in given:
        value = given[name]
        spell = _remembered_attribute if len(value) <= _LONGEST_REMEMBERED else _attribute
        values[name] = spell(value, name, prefix)
    return values


def _attribute(value: str, name: str, prefix: str | tuple[str, ...]) -> str:
    if not (name.startswith(prefix) and is_attribute(_checked(name, "an attribute's name"))):
        wanted = prefix if isinstance(prefix, str) else " or ".join(prefix)
        raise InputError(f"attribute {name[:60]!r} must start with {wanted}, and not be an id")
    value = spelling.spell_attribute(_checked(value, name, MAX_VALUE))
    if value.lower().lstrip("+-") in ("inf", "infinity"):
        raise InputError(f"attribute {name} is not finite")
    return value


_remembered_attribute = lru_cache(_REMEMBERED)(_attribute)


def _checked(value: str, name: str, limit: int = MAX_TEXT) -> str:
    if len(value) > limit:
        at_most(len(value), limit, f"characters in {name}")
    if "\0" in value:
        raise InputError(f"{name} holds a NUL character")
    return value
