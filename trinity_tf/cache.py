"""A cache that is bounded in bytes."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import islice
from typing import Any, Generic, TypeVar

Value = TypeVar("Value")

_ENTRY_BYTES = 200  # Beside a value's own.
_EVICTED_SHARE = 1 / 128


class Cache(Generic[Value]):
    """When it is full, the values that were put longest ago go.

    So a hit costs one look-up, and no entry is an object that the garbage collector must visit.
    No value may be empty. Many threads may read while one writes.
    """

    def __init__(self, limit: int, size: Callable[[Value], int]) -> None:
        self._limit, self._size, self._bytes = limit, size, 0
        self._values: dict[Hashable, Value] = {}

    def get(self, keys: Iterable[Hashable]) -> tuple[list[Any], list[int]]:
        """The values, and the places of those that are None."""
        values = self.peek(keys)
        return values, [] if all(values) else [n for n, value in enumerate(values) if not value]

    def peek(self, keys: Iterable[Hashable]) -> list[Any]:
        """The values alone."""
        return list(map(self._values.get, keys))

    def put(self, key: Hashable, value: Value) -> None:
        self._drop(key)
        self._values[key] = value
        self.grow(self._size(value) + _ENTRY_BYTES)

    def pop_all(self, keys: Sequence[int]) -> dict[int, Value]:
        found = {key: self._values[key] for key in filter(self._values.__contains__, keys)}
        for key in found:
            self._drop(key)
        return found

    def grow(self, nbytes: int) -> None:
        """To be told when values have grown in place."""
        self._bytes += nbytes
        while self._bytes > self._limit and self._values:
            # Several at once, as finding a dict's first key slows down with each that has gone.
            for key in list(islice(self._values, 1 + int(len(self._values) * _EVICTED_SHARE))):
                self._drop(key)

    def _drop(self, key: Hashable) -> None:
        if (value := self._values.pop(key, None)) is not None:
            self._bytes -= self._size(value) + _ENTRY_BYTES
