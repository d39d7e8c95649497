"""Counting the values in a request without parsing it.

A parser can take fifty times a request's size in memory before anything is checked. These scans
allocate nothing, and are compiled so that they take a fraction of a second on the largest request.
They leave it to the parser to say what is malformed.
"""

from functools import cache
from typing import Any, NamedTuple

import numba
import numpy as np
from google.protobuf.descriptor import FieldDescriptor
from numpy.typing import NDArray

_QUOTE, _BACKSLASH, _COMMA, _COLON = b'"\\,:'
_OPEN_LIST, _CLOSE_LIST, _OPEN_OBJECT, _CLOSE_OBJECT = b"[]{}"

_VARINT, _FIXED_64, _DELIMITED, _FIXED_32 = 0, 1, 2, 5  # Protobuf's wire types.
_MAX_NESTING = 128  # Protobuf's parser stops before this.

# What a delimited field holds. A message is given by its type's number, from 0.
_TEXT, _PACKED_FLOATS, _PACKED_OTHERS = -1, -2, -3
_CONTENTS = {
    FieldDescriptor.TYPE_STRING: _TEXT,
    FieldDescriptor.TYPE_BYTES: _TEXT,
    FieldDescriptor.TYPE_FLOAT: _PACKED_FLOATS,
}


class JsonSize(NamedTuple):
    values: int  # Keys, lists and objects count too.
    containers: int
    depth: int


def json_size(body: bytes | bytearray) -> JsonSize:
    return JsonSize(*_scan_json(_as_array(body)))


def message_values(data: bytes, descriptor: Any) -> int:
    """One for each value sent, and one for each field that a nested message has room for."""
    return _scan_message(_as_array(data), *_schema(descriptor))


def compile_scans() -> None:
    """So that no request waits for the compiler."""
    json_size(b"")
    _scan_message(_as_array(b""), np.zeros((1, 1), np.int64), np.zeros(1, np.int64))


def _as_array(data: bytes | bytearray) -> NDArray[np.uint8]:
    return np.frombuffer(memoryview(data).toreadonly(), np.uint8)


@numba.njit(nogil=True, cache=True)
def _scan_json(body: NDArray[np.uint8]) -> tuple[int, int, int]:
    separators = containers = depth = deepest = 0
    in_text = escaped = False
    for byte in body:
        if in_text:
            in_text = escaped or byte != _QUOTE
            escaped = not escaped and byte == _BACKSLASH
        elif byte == _QUOTE:
            in_text = True
        elif byte in (_COMMA, _COLON):
            separators += 1
        elif byte in (_OPEN_LIST, _OPEN_OBJECT):
            containers += 1
            depth += 1
            deepest = max(deepest, depth)
        elif byte in (_CLOSE_LIST, _CLOSE_OBJECT):
            depth -= 1
    # Every value but the outermost follows a separator or an opening bracket.
    return 1 + separators + containers, containers, deepest


@cache
def _schema(root: Any) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """What each field holds, as [message type, field number], and each type's number of fields."""
    types = [root]
    for message in types:
        for field in message.fields:
            if field.message_type and field.message_type not in types:
                types.append(field.message_type)
    highest = max((field.number for message in types for field in message.fields), default=0)
    contents = np.full((len(types), highest + 1), _TEXT, np.int64)
    for number, message in enumerate(types):
        for field in message.fields:
            if field.message_type:
                contents[number, field.number] = types.index(field.message_type)
            else:
                contents[number, field.number] = _CONTENTS.get(field.type, _PACKED_OTHERS)
    return contents, np.array([len(message.fields) for message in types], np.int64)


@numba.njit(nogil=True, cache=True)
def _scan_message(
    data: NDArray[np.uint8], contents: NDArray[np.int64], fields: NDArray[np.int64]
) -> int:
    ends = np.full(_MAX_NESTING, len(data))  # Of each message that is open, with its type.
    types = np.zeros(_MAX_NESTING, np.int64)
    values = position = depth = 0
    while depth >= 0:
        end = ends[depth]
        if position >= end:
            position = end
            depth -= 1
            continue
        tag, position = _varint(data, position, end)
        number, wire_type = tag >> 3, tag & 7
        values += 1
        if wire_type == _VARINT:
            _, position = _varint(data, position, end)
        elif wire_type == _FIXED_64:
            position += 8
        elif wire_type == _FIXED_32:
            position += 4
        elif wire_type == _DELIMITED:
            length, position = _varint(data, position, end)
            length = min(length, end - position)
            held = contents[types[depth], number] if number < contents.shape[1] else _TEXT
            if held >= 0 and depth + 1 < _MAX_NESTING:
                depth += 1
                ends[depth], types[depth] = position + length, held
                values += fields[held]
                continue
            if held == _PACKED_FLOATS:
                values += length // 4
            elif held == _PACKED_OTHERS:
                values += length
            position += length
    return values


@numba.njit(nogil=True, cache=True, inline="always")
def _varint(data: NDArray[np.uint8], position: int, end: int) -> tuple[int, int]:
    """The number's low 35 bits, which hold any tag or length, and the position after it."""
    value = shift = 0
    while position < end:
        byte = int(data[position])
        position += 1
        if shift < 35:
            value |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            break
    return value, position
