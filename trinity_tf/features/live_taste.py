"""One taste's cells for one request, from the user's events. It keeps nothing but a cache."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from trinity_tf.features.kernel import Ints
from trinity_tf.features.taste import MAX_CLICKS, MAX_VIEWS, Contents, Trail, taste_cells
from trinity_tf.logs.packed import unpack_into
from trinity_tf.schema.features import Taste

CACHE_BYTES = 256 * 2**20

_ENTRY_BYTES = 150  # Of a value in the cache, beside its text and its weights.
_SET_BYTES = 80


class History(NamedTuple):
    """A user's views or clicks within the longest window, oldest first."""

    time: Ints
    sets: Ints  # The item's attributes at each impression.


Values = Callable[[Ints], Sequence[bytes]]  # The attribute's text in each of some sets, in UTF-8.


class LiveTaste:
    """Reads a value when it is first needed, and starts afresh once full. Not thread-safe."""

    def __init__(self, taste: Taste, cache_bytes: int = CACHE_BYTES) -> None:
        self.taste, self._cache_bytes = taste, cache_bytes
        self._forget()

    @property
    def nbytes(self) -> int:
        return self._key_bytes + self._contents.nbytes

    def cells(
        self, seen: History, clicked: History, values: Values, candidates: Sequence[bytes]
    ) -> Ints:
        """[candidate, cell], in the order of `Taste.cells`."""
        size = len(candidates)
        if not (len(seen.time) and len(clicked.time)):
            return np.zeros((size, len(self.taste.cells)), np.int32)
        if self.nbytes > self._cache_bytes:
            self._forget()
        numbers = self._read(seen.sets[-MAX_VIEWS - 1 :].tolist(), values, candidates)
        views = self._trail(seen, values, MAX_VIEWS, size)
        clicks = self._trail(clicked, values, MAX_CLICKS, size)
        return taste_cells(self._contents, views, clicks, numbers).T

    def _trail(self, history: History, values: Values, limit: int, candidates: int) -> Trail:
        """Goes back only until `limit` events have content, and the oldest's instant is whole."""
        reach = limit + 1
        while True:
            sets = history.sets[-reach:].tolist()
            self._read(sets, values)
            content = np.fromiter(map(self._by_set.__getitem__, sets), np.int64, len(sets))
            time = history.time[-reach:][content > 0]
            if reach >= len(history.time):
                break
            if len(time) >= limit and time[-limit] > history.time[-reach]:
                break
            reach *= 2
        first = np.zeros(candidates, np.int64)
        return Trail(time, content[content > 0], first, first + len(time))

    def _read(self, sets: list[int], values: Values, others: Sequence[bytes] = ()) -> Ints:
        """Reads what is new of both in one go, which has a fixed cost. Numbers the `others`."""
        new_sets = list(set(sets).difference(self._by_set))
        texts = [*values(np.array(new_sets, np.int64)), *others]
        if new := list(set(texts).difference(self._numbers)):
            self._numbers.update(zip(new, self._add(new).tolist(), strict=True))
        self._key_bytes += sum(map(len, new)) + _ENTRY_BYTES * len(new) + _SET_BYTES * len(new_sets)
        numbers = list(map(self._numbers.__getitem__, texts))
        self._by_set.update(zip(new_sets, numbers, strict=False))
        return np.array(numbers[len(new_sets) :], np.int64)

    def _add(self, texts: list[bytes]) -> Ints:
        if self.taste.kind != "vector":
            return self._contents.add(pl.Series(texts).cast(pl.String))
        vectors = np.empty((len(texts), self.taste.size), np.float32)
        unpack_into(vectors, texts)
        return self._contents.add_vectors(vectors)

    def _forget(self) -> None:
        self._contents, self._key_bytes = Contents(self.taste), 0
        self._numbers = {b"": 0}
        self._by_set: dict[int, int] = {}


def warm_up(taste: Taste) -> None:
    """Loads the compiled kernels, which only a user with a click would reach."""
    one = History(np.zeros(1, np.int64), np.zeros(1, np.int64))
    LiveTaste(taste).cells(one, one, lambda sets: [b"1"] * len(sets), [b"1"])
