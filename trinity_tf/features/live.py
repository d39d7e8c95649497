"""Marks: what impressions add to a key's counts, and when. They hold nothing of any one model."""

import hashlib
from collections.abc import Iterable
from typing import Any, NamedTuple

import numba
import numpy as np

from trinity_tf.features.kernel import NEVER, Ints
from trinity_tf.features.measures import Impressions, entries
from trinity_tf.schema.features import Measure

# Marks are [mark, column].
COLUMNS = 9
(
    TIME,
    MEASURE,  # A `measure_code`.
    AMOUNT,  # Negative where it undoes an earlier mark.
    LABEL,  # The key of the impression's scenario and card type,
    SET,  # and of its item with the attributes that it then had.
    DAY,  # The impression's, by which it may be withheld.
    STAY,  # For "satisfied", a `stay_of` the duration; in a summary, a `verdict`.
    CHUNK,  # Other than 0, the mark is a summary of some that are sealed under this key,
    SPAN,  # and the last of those is this much later than the first.
) = range(COLUMNS)
MARK_BYTES = 8 * COLUMNS

_CODES = ("view", "click", "timed", "dwell", "satisfied", "placed", "depth")
_ANY_DURATION = -1.0
_ODD = 0x9E3779B97F4A7C15 - 2**64


class Marks(NamedTuple):
    """The marks of several keys, or of several impressions, which `owner` numbers."""

    owner: Ints
    table: Ints

    @classmethod
    def joined(cls, parts: Iterable["Marks"]) -> "Marks":
        owners, tables = zip(NO_MARKS, *parts, strict=True)
        return cls(np.concatenate(owners), np.concatenate(tables))

    def take(self, which: Any) -> "Marks":
        rows = np.flatnonzero(which) if which.dtype == bool else which
        return Marks(self.owner.take(rows), self.table.take(rows, axis=0))

    def in_order(self, owners: int) -> "Marks":
        """By owner: its summaries as they came, and then its other marks by time."""
        return self.take(_order(self.owner, self.table, owners))

    def ends(self, owners: int) -> Ints:
        """Where each owner's marks end, if they are in order."""
        return np.bincount(self.owner, minlength=owners).cumsum()


NO_MARKS = Marks(np.zeros(0, np.int64), np.zeros((0, COLUMNS), np.int64))


def keys_of(texts: Iterable[str]) -> Ints:
    """A 64-bit number for each text, which is the same in every process and release."""
    blake = hashlib.blake2s
    digests = b"".join([blake(text.encode()).digest() for text in texts])
    return np.frombuffer(digests, "<i8")[::4].copy()


def key_of(text: str) -> int:
    return int.from_bytes(hashlib.blake2s(text.encode()).digest()[:8], "little", signed=True)


def measure_code(measure: Measure) -> int:
    return _CODES.index(measure) if measure in _CODES else key_of(measure)


def marks_of(measure: Measure, shown: Impressions) -> Marks:
    """Owned by the impressions. Every timed click has a "satisfied", for a model to judge."""
    time, amount = entries(measure, shown, _ANY_DURATION)
    rows = np.flatnonzero(time != NEVER)
    table = np.zeros((len(rows), COLUMNS), np.int64)
    table[:, TIME], table[:, AMOUNT] = time[rows], amount[rows]
    table[:, MEASURE] = measure_code(measure)
    if measure == "satisfied":
        table[:, STAY] = stay_of(shown.seconds[rows])
    return Marks(rows, table)


def stay_of(seconds: Any) -> Any:
    """Whole milliseconds, from 1."""
    return np.ceil(np.multiply(seconds, 1000)).astype(np.int64) + 1


def verdict(stay: Ints, edge: int) -> Ints:
    """What a summary keeps of a stay: the edge and whether it passed it, as a negative number."""
    return np.where(stay > 0, -2 * edge - (stay > edge), stay)


def falls_short(stay: Ints, edge: int) -> Any:
    """For stays and verdicts. A mark that has neither doesn't."""
    return np.where(stay > 0, stay <= edge, (stay < 0) & (stay % 2 == 0))


def is_of_another_edge(stay: Ints, edge: int) -> Any:
    return (stay < 0) & (-stay // 2 != edge)


def mixed(first: Ints, *others: Any) -> Ints:
    """One number for each row of some columns, which tells different rows apart."""
    for column in others:
        first = first * _ODD
        first = (first ^ (first >> 29)) * _ODD + column
    return first


def grown(array: np.ndarray, rows: int, filler: float = 0) -> np.ndarray:
    """`array`, or a copy with room for `rows` and half as many again."""
    if rows <= len(array):
        return array
    larger = np.full((rows + rows // 2, *array.shape[1:]), filler, array.dtype)
    larger[: len(array)] = array
    return larger


def numbered(values: Ints) -> tuple[Ints, Ints]:
    """Numbers the distinct values as they come. Also returns where each number first is."""
    return _numbered(np.require(values, np.int64, ("C", "W")))


@numba.njit(cache=True, inline="always")
def first_slot(value: int, slots: int) -> int:
    """Where to look for a value in a hash table, whose size is a power of two."""
    return ((value * _ODD) >> 32) & (slots - 1)


@numba.njit(cache=True, inline="always")
def table_size(values: int) -> int:
    size = 16
    while size < 2 * values:
        size *= 2
    return size


@numba.njit(cache=True)
def _numbered(values: Ints) -> tuple[Ints, Ints]:
    slots = np.full(table_size(len(values)), -1, np.int32)
    numbers, firsts, count = np.empty(len(values), np.int64), np.empty(len(values), np.int64), 0
    for row, value in enumerate(values):
        slot = first_slot(value, len(slots))
        while slots[slot] >= 0 and values[firsts[slots[slot]]] != value:
            slot = (slot + 1) & (len(slots) - 1)
        if slots[slot] < 0:
            slots[slot], firsts[count] = count, row
            count += 1
        numbers[row] = slots[slot]
    return numbers, firsts[:count]


@numba.njit(cache=True)
def _order(owner: Ints, table: Ints, owners: int) -> Ints:
    free = np.zeros(owners + 1, np.int64)
    for number in owner:
        free[number + 1] += 1
    for number in range(owners):
        free[number + 1] += free[number]
    order, time = np.empty(len(owner), np.int64), np.empty(len(owner), np.int64)
    for row, number in enumerate(owner):
        order[free[number]], time[free[number]] = row, -1 if table[row, CHUNK] else table[row, TIME]
        free[number] += 1
    start = 0
    for end in free[:owners]:
        for at in range(start + 1, end):
            if time[at] < time[at - 1]:
                own = order[start:end].copy()
                for place, source in enumerate(np.argsort(time[start:end], kind="mergesort")):
                    order[start + place] = own[source]
                break
        start = end
    return order
