"""Reading parsed JSON as one of the .proto's requests.

Protobuf's own JSON parser is far slower, and takes nothing but text for an id or for an
attribute's value.
"""

from collections.abc import Callable
from decimal import Decimal, InvalidOperation
from difflib import get_close_matches
from functools import cache, partial
from typing import Any, NamedTuple

import orjson
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message_factory import GetMessageClass

from trinity_tf.errors import InputError
from trinity_tf.schema.spelling import spell_attribute

Reader = Callable[[Any], Any]

_FLAGS = {"true": True, "1": True, "false": False, "0": False}
_LONGEST_NUMBER = 40  # Characters.


class _Mistake(Exception):
    """Gathers its place on the way out, so that a good request never pays for it."""

    def __init__(self, cause: str) -> None:
        self.cause, self.place = cause, ""

    def within(self, step: str) -> "_Mistake":
        self.place = step + self.place
        return self


class _Field(NamedTuple):
    name: str
    ready: type | None  # A value of this type needs no reading.
    read: Reader


def read_message(descriptor: Any, body: Any) -> Any:
    try:
        return _built(GetMessageClass(descriptor), _message_reader(descriptor), body)
    except _Mistake as mistake:
        raise InputError(f"{mistake.place.lstrip('.') or 'the body'} {mistake.cause}") from None


@cache
def _message_reader(descriptor: Any) -> Reader:
    """Fields also go by the camel-case names that protobuf's libraries write."""
    fields = {}
    for field in descriptor.fields:
        read = _field_reader(field)
        ready = _READY.get(read)
        fields[field.name] = fields[field.json_name] = _Field(field.name, ready, read)
    return partial(_message, fields)


def _field_reader(field: Any) -> Reader:
    nested = field.message_type
    if nested and nested.GetOptions().map_entry:
        member = nested.fields_by_name["value"]
        read = _field_reader(member)
        if member.message_type:  # In a map, protobuf takes no dict for a message.
            return partial(_map, partial(_built, GetMessageClass(member.message_type), read))
        return partial(_map, {_text: _attribute, _int64: _reaction}.get(read, read))
    read = _message_reader(nested) if nested else _SCALARS[field.type]
    return partial(_list, read) if _is_repeated(field) else read


def _is_repeated(field: Any) -> bool:
    """Newer releases of protobuf have no `label`, and older ones no `is_repeated`."""
    if hasattr(field, "is_repeated"):
        return field.is_repeated
    return field.label == FieldDescriptor.LABEL_REPEATED


def _message(fields: dict[str, _Field], given: Any) -> dict[str, Any]:
    if type(given) is not dict:
        raise _wrong("an object", given)
    values = {}
    for key, value in given.items():
        try:
            name, ready, read = fields[key]
        except KeyError:
            raise _unknown(key, fields) from None
        if type(value) is ready:
            values[name] = value
        elif value is not None:
            try:
                values[name] = read(value)
            except _Mistake as mistake:
                raise mistake.within(f".{key}") from None
    return values


def _built(kind: type, read: Reader, given: Any) -> Any:
    return kind(**read(given))


def _list(read: Reader, given: Any) -> list[Any]:
    if type(given) is not list:
        raise _wrong("a list", given)
    if read is _text and set(map(type, given)) <= {str, int}:
        return [*map(str, given)]
    values = []
    try:
        for member in given:
            values.append(read(member))
    except _Mistake as mistake:
        raise mistake.within(f"[{len(values)}]") from None
    return values


def _map(read: Reader, given: Any) -> dict[str, Any]:
    if type(given) is not dict:
        raise _wrong("an object", given)
    values = {}
    for key, member in given.items():
        try:
            if (value := read(member)) is not None:
                values[key] = value
        except _Mistake as mistake:
            raise mistake.within(f"[{key[:60]!r}]") from None
    return values


def _text(value: Any) -> str:
    """A number stays as it was written, so that one too large to be an exact id is refused."""
    if type(value) in (str, int, float):
        return str(value)
    if type(value) is bool:
        return str(value).lower()
    raise _wrong("text or a number", value)


def _attribute(value: Any) -> str:
    if type(value) is str:
        return value
    if value is None:
        return ""
    if type(value) is dict or (type(value) is list and {list, dict} & set(map(type, value))):
        raise _wrong("text, a number, a boolean or a flat list", value)
    return spell_attribute(value) if type(value) is list else _text(value)


def _reaction(value: Any) -> int | None:
    """Its time; or true, for one with no time of its own; or false, for one that didn't happen."""
    if value is None or value is False:
        return None
    return 0 if value is True else _int64(value)


def _flag(value: Any) -> bool:
    flag = _FLAGS.get(str(value).lower().removesuffix(".0"))
    if flag is None:
        raise _wrong("true or false", value)
    return flag


def _number(value: Any) -> float:
    try:
        if type(value) in (int, float, str):
            return float(value)
    except ValueError:
        pass
    raise _wrong("a number", value)


def _whole(lowest: int, highest: int, value: Any) -> int:
    number = value if type(value) is int else _exact(value)
    if number is None:
        raise _wrong("a whole number", value)
    if not lowest <= number <= highest:
        raise _wrong(f"from {lowest} to {highest}", value)
    return int(number)


def _exact(value: Any) -> Decimal | None:
    """A whole number that was written as text, or with a point or an exponent."""
    if type(value) not in (str, float) or len(str(value)) > _LONGEST_NUMBER:
        return None
    try:
        number = Decimal(str(value))
    except InvalidOperation:
        return None
    return number if number.is_finite() and number == number.to_integral_value() else None


def _wrong(wanted: str, value: Any) -> _Mistake:
    shown = orjson.dumps(value)[:60].decode(errors="ignore")
    return _Mistake(f"must be {wanted}, not {shown}")


def _unknown(key: str, fields: dict[str, _Field]) -> _Mistake:
    names = list(dict.fromkeys(field.name for field in fields.values()))
    close = get_close_matches(key[:60], names, 1, cutoff=0.75)
    hint = f" (did you mean {close[0]}?)" if close else ""
    return _Mistake(f"has the unknown field {key[:60]!r}{hint}; it takes {', '.join(names)}")


_int64 = partial(_whole, -(2**63), 2**63 - 1)
_READY: dict[Reader, type] = {_text: str, _flag: bool, _number: float}
_SCALARS: dict[int, Reader] = {
    FieldDescriptor.TYPE_STRING: _text,
    FieldDescriptor.TYPE_BOOL: _flag,
    FieldDescriptor.TYPE_DOUBLE: _number,
    FieldDescriptor.TYPE_INT64: _int64,
    FieldDescriptor.TYPE_UINT32: partial(_whole, 0, 2**32 - 1),
}
