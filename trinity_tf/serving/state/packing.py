"""Marks and lists of byte strings, as bytes.

A packed mark starts with one bit for each column that differs from the mark before it. Those
columns follow: a time or a number as its difference, and a key as the distance to a recent mark
that has it, or else in full.
"""

import struct
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

import numba
import numpy as np

from trinity_tf.features import live
from trinity_tf.features.kernel import Ints
from trinity_tf.features.live import COLUMNS, DAY, TIME, Marks

_KEYS = sum(1 << c for c in (live.MEASURE, live.LABEL, live.SET, live.CHUNK))
_RECENT = 127  # A key's first byte is 0 if it follows in full, its distance up to this,
_SMALL = 128  # or this plus the key itself.
_DAY_NS = 86_400 * 10**9
_LONGEST_MARK = 2 + 10 * COLUMNS


def pack_parts(parts: Sequence[bytes]) -> bytes:
    return b"".join([struct.pack(f"<{len(parts) + 1}I", len(parts), *map(len, parts)), *parts])


def unpack_parts(data: bytes) -> list[bytes]:
    (count,) = struct.unpack_from("<I", data)
    return split(
        data, [*accumulate(struct.unpack_from(f"<{count}I", data, 4), initial=4 + 4 * count)]
    )


def split(data: bytes, bounds: Sequence[int]) -> list[bytes]:
    return [data[start:end] for start, end in pairwise(bounds)]


def pack_marks(marks: Marks, owners: int) -> list[bytes]:
    """Each owner's marks, which must be in order."""
    data, bounds = _pack(marks.table, marks.ends(owners))
    return split(data.tobytes(), bounds.tolist())


def unpack_marks(packed: Sequence[bytes]) -> Marks:
    """Owned by their places in `packed`."""
    data, lengths = np.frombuffer(b"".join(packed), np.uint8), np.fromiter(map(len, packed), int)
    return Marks(*_unpack(data, lengths))


@numba.njit(cache=True, inline="always")
def _write(data: Ints, at: int, value: int) -> int:
    """Seven bits to a byte, for a value that isn't negative."""
    while value >= 128:
        data[at], at, value = (value & 127) | 128, at + 1, value >> 7
    data[at] = value
    return at + 1


@numba.njit(cache=True, inline="always")
def _read(data: Ints, at: int) -> tuple[Any, int]:
    value: Any = 0
    shift = 0
    while data[at] >= 128:
        value, shift, at = value | (np.int64(data[at] & 127) << shift), shift + 7, at + 1
    return value | (np.int64(data[at]) << shift), at + 1


@numba.njit(cache=True, inline="always")
def _expected(table: Ints, start: int, row: int, column: int) -> int:
    """As in the mark before, but that the day moves on with the time."""
    value = table[row - 1, column] if row > start else 0
    if column == DAY:
        before = table[row - 1, TIME] if row > start else 0
        value += table[row, TIME] // _DAY_NS - before // _DAY_NS
    return value


@numba.njit(cache=True, nogil=True)
def _pack(table: Ints, ends: Ints) -> tuple[Ints, Ints]:
    data = np.empty(len(table) * _LONGEST_MARK + 10 * len(ends), np.uint8)
    bounds, start, at = np.zeros(len(ends) + 1, np.int64), 0, 0
    for owner, end in enumerate(ends):
        if end > start:
            at = _write(data, at, end - start)
        for row in range(start, end):
            changed = 0
            for column in range(COLUMNS):
                changed |= (table[row, column] != _expected(table, start, row, column)) << column
            at = _write(data, at, changed)
            for column in range(COLUMNS):
                value = table[row, column]
                if not changed >> column & 1:
                    continue
                if _KEYS >> column & 1:
                    at = _write_key(data, at, table, start, row, column)
                    continue
                step = value - _expected(table, start, row, column)
                size, thousands = abs(step), 0
                while column == TIME and thousands < 3 and size % 1000 == 0:
                    size, thousands = size // 1000, thousands + 1
                # The sign and the unit share the first byte with the lowest four bits.
                data[at] = (size & 15) | (thousands << 4) | (step < 0) << 6 | (size > 15) << 7
                at = _write(data, at + 1, size >> 4) if size > 15 else at + 1
        start, bounds[owner + 1] = end, at
    return data[:at], bounds


@numba.njit(cache=True, inline="always")
def _write_key(data: Ints, at: int, table: Ints, start: int, row: int, column: int) -> int:
    key = table[row, column]
    if 0 <= key < _SMALL:
        data[at] = _SMALL + key
        return at + 1
    for distance in range(2, min(row - start, _RECENT) + 1):
        if table[row - distance, column] == key:
            data[at] = distance
            return at + 1
    data[at] = 0
    for byte in range(8):
        data[at + 1 + byte] = (key >> (8 * byte)) & 255
    return at + 9


@numba.njit(cache=True)
def _unpack(data: Ints, lengths: Ints) -> tuple[Ints, Ints]:
    total = at = 0
    for length in lengths:
        total, at = total + (_read(data, at)[0] if length else 0), at + length
    owners, table = np.empty(total, np.int64), np.empty((total, COLUMNS), np.int64)
    start = at = 0
    for owner, length in enumerate(lengths):
        if not length:
            continue
        count, at = _read(data, at)
        for row in range(start, start + count):
            changed, at = _read(data, at)
            owners[row] = owner
            for column in range(COLUMNS):
                value: Any = _expected(table, start, row, column)
                if changed >> column & 1:
                    first, at = np.int64(data[at]), at + 1
                    if not _KEYS >> column & 1:
                        size: Any = 0
                        if first >> 7:
                            size, at = _read(data, at)
                        size = size << 4 | first & 15
                        for _ in range(first >> 4 & 3):
                            size *= 1000
                        value += -size if first >> 6 & 1 else size
                    elif first >= _SMALL:
                        value = first - _SMALL
                    elif first:
                        value = table[row - first, column]
                    else:
                        value = 0
                        for byte in range(8):
                            value |= np.int64(data[at + byte]) << (8 * byte)
                        at += 8
                table[row, column] = value
        start += count
    return owners, table
