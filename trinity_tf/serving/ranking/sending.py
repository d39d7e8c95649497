"""A caller's Python values, as the client puts them into a request."""

import datetime as dt
from collections.abc import Mapping
from typing import Any

from trinity_tf.schema.spelling import is_list, spell, spell_attribute
from trinity_tf.schema.tasks import time_column

Name = Any  # An id or a label: text, a number, a UUID or bytes. None is a guest's `user_id`.
Time = dt.datetime | int  # With a time zone, or nanoseconds since 1970.

_EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)
_FLAGS = {"1": True, "true": True, "0": False, "false": False, "": False}


def nanoseconds(time: Time | None) -> int:
    if not isinstance(time, dt.datetime):
        return time or 0
    if time.tzinfo is None:
        raise ValueError(f"{time} has no time zone")
    # A pandas Timestamp is a datetime with nanoseconds too.
    return (time - _EPOCH) // dt.timedelta(microseconds=1) * 1000 + getattr(time, "nanosecond", 0)


def label(value: Name) -> str:
    """Text goes as it is, so that an answer names items as the caller did."""
    if isinstance(value, str):
        return value
    return str(value) if type(value) is int else spell(value)


def texts(values: Mapping[str, object]) -> dict[str, str]:
    return {
        name: value if isinstance(value, str) else _attribute(name, value)
        for name, value in values.items()
    }


def _attribute(name: str, value: Any) -> str:
    if type(value) is int:
        return str(value)
    if isinstance(value, float) or not is_list(value) or getattr(value, "ndim", 1) == 0:
        return spell(value)
    values = value.tolist() if hasattr(value, "tolist") else list(value)
    if values and is_list(values[0]):
        raise ValueError(f"{name} must be a flat list, of tags or of numbers")
    return spell_attribute(values)


def slot(position: object) -> int | None:
    """As in a log, NaN or a negative number is an unknown slot."""
    if type(position) is int and position >= 0:
        return position
    text = spell(position)
    return int(text) if text and int(text) >= 0 else None


def reactions(given: Mapping[str, Any]) -> dict[str, int]:
    """Those that happened, with their times."""
    happened = {}
    for name in {key.removesuffix(time_column("")) for key in given}:
        time = given.get(time_column(name))
        time = nanoseconds(time) if spell(time) else 0
        flag = _FLAGS.get(spell(given.get(name, time > 0)))
        if flag is None:
            raise ValueError(f"the reaction {name} must be True or False, not {given[name]!r}")
        if flag:
            happened[name] = time
    return happened


def details(item: Mapping[str, object]) -> dict[str, Any]:
    attributes = texts(item)
    return {"card_type": attributes.pop("card_type", ""), "attributes": attributes}
