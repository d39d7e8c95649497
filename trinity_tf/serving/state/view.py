"""The state at one moment: the store's values, with the later entries of the log laid over them."""

import struct
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass
from itertools import filterfalse, islice
from typing import NamedTuple

import numpy as np

from trinity_tf.features.kernel import Ints
from trinity_tf.features.live import COLUMNS, MARK_BYTES, Marks
from trinity_tf.serving.state import ids
from trinity_tf.serving.state.changes import Meta
from trinity_tf.serving.state.entities import split_head
from trinity_tf.serving.state.packing import unpack_marks
from trinity_tf.serving.state.rows import ROW_BITS, Rows
from trinity_tf.serving.state.store import STAMP_BYTES, Space, Store
from trinity_tf.serving.state.tail import ENTRY_ROW_BITS, Checkpoint, Segment

# A day's value lists the blocks that expire with it, as [block, column].
LISTED = 5
BLOCK, SHOWN_DAY, FIRST_TIME, LAST_TIME, ORIGINS = range(LISTED)  # One bit for each origin.

TEXT_DAY = struct.Struct("<i")  # A text's value has the day with which it expires, and then itself.

_BLOCKS_READ = 32
_PAGE = 1000


class Heads(NamedTuple):
    """For each of some keys. A big key's marks include summaries."""

    positions: Sequence[int]  # Through which the stored value was complete.
    entities: list[bytes]  # Empty for none.
    marks: Marks


@dataclass(frozen=True)
class View:
    """Needs no lock. It shows every entry up to `position`, and for some keys later ones too."""

    store: Store
    segments: tuple[Segment, ...]
    position: int
    meta: Meta

    def entities(self, space: Space, keys: Sequence[int]) -> list[bytes]:
        found = self._in_tail([segment.entities[space] for segment in self.segments], keys)
        missing = [key for key in keys if key not in found]
        values = self.store.get(space, missing)
        found.update(zip(missing, [split_head(value)[1] for value in values], strict=True))
        return [found[key] for key in keys]

    def heads(self, space: Space, keys: Sequence[int]) -> Heads:
        return self._overlaid(space, keys, self.store.get(space, keys))

    def scan_entities(self, space: Space) -> Iterator[dict[int, bytes]]:
        """Without their marks. A key may come twice, and then its first entity is the newer."""
        for segment in reversed(self.segments):
            yield dict(segment.entities[space])
        for page in self.store.scan(space):
            entities = ((key, split_head(value)[1]) for key, value in page.items())
            yield {key: entity for key, entity in entities if entity}

    def scan(self, space: Space, but: Set[int] = frozenset()) -> Iterator[Heads]:
        """Every key once, in no order that means anything."""
        unfolded = {key for segment in self.segments for key in list(segment.entities[space])}
        for page in self.store.scan(space):
            unfolded.difference_update(page)
            if keys := [key for key in page if key not in but]:
                yield self._overlaid(space, keys, [page[key] for key in keys])
        rest = iter(unfolded - but)
        while keys := list(islice(rest, _PAGE)):
            yield self.heads(space, keys)

    def texts(self, keys: Sequence[int]) -> dict[int, str]:
        """Labels and sets of attributes. Those that have expired are left out."""
        found = self._in_tail([segment.texts for segment in self.segments], keys)
        missing = [key for key in keys if key not in found]
        for key, value in zip(missing, self.store.get("sets", missing), strict=True):
            if value:
                found[key] = value[STAMP_BYTES + TEXT_DAY.size :].decode()
        return found

    def find(self, keys: Sequence[int]) -> Rows:
        """The latest version of each row that has one of these keys as its id or its twin."""
        parts, missing = [], keys
        for segment in reversed(self.segments):
            if places := [segment.ids[key] for key in filter(segment.ids.__contains__, missing)]:
                missing = list(filterfalse(segment.ids.__contains__, missing))
                by_entry = _grouped(places, ENTRY_ROW_BITS)
                parts += [segment.rows[entry].take(rows) for entry, rows in by_entry.items()]
        by_block = _grouped(ids.find(self.store, missing), ROW_BITS)
        for block, value in self._values("blocks", list(by_block)):
            parts.append(Rows.from_block(value, by_block[block]))
        return Rows.joined(parts[::-1]).latest()

    def listed(self, days: Sequence[int] | None = None, since: int = 0) -> Ints:
        """The blocks that expire with these days, or with any `since` one, oldest first."""
        if days is None:
            days = [day for day in Checkpoint.read(self.store).days if day >= since]
        joined = b"".join(value for _, value in self._values("days", days))
        listed = np.frombuffer(joined, np.int64).reshape(-1, LISTED)
        return listed[np.argsort(listed[:, BLOCK])]

    def blocks(self, numbers: Sequence[int]) -> Iterator[Rows]:
        return (Rows.from_block(value) for _, value in self._values("blocks", numbers))

    def newest_blocks(self) -> Iterator[Rows]:
        listed = self.listed()
        return self.blocks(listed[(-listed[:, LAST_TIME]).argsort(), BLOCK].tolist())

    def unfolded_rows(self) -> list[Rows]:
        return [rows for segment in self.segments for rows in segment.rows]

    def _values(self, space: Space, keys: Sequence[int]) -> Iterator[tuple[int, bytes]]:
        for start in range(0, len(keys), _BLOCKS_READ):
            part = keys[start : start + _BLOCKS_READ]
            for key, value in zip(part, self.store.get(space, part), strict=True):
                if value:
                    yield key, value[STAMP_BYTES:]

    def _overlaid(self, space: Space, keys: Sequence[int], values: Sequence[bytes | None]) -> Heads:
        positions, stored, packed = zip(*map(split_head, values), strict=True)
        entities, owners, parts = list(stored), [], []
        for segment in self.segments:
            marks, named, end = segment.marks[space], segment.entities[space], segment.end
            for number, key in enumerate(keys):
                if positions[number] < end:
                    if key in marks:
                        owners.append(number)
                        parts.append(bytes(marks[key]))
                    if key in named:
                        entities[number] = named[key]
        found = unpack_marks(packed)
        if parts:
            found = Marks.joined([found, raw_marks(owners, parts)])
        return Heads(positions, entities, found)

    @staticmethod
    def _in_tail(layers: list[dict], keys: Sequence[int]) -> dict:
        return {key: layer[key] for layer in layers for key in filter(layer.__contains__, keys)}


def raw_marks(owners: Sequence[int], parts: Sequence[bytes | bytearray]) -> Marks:
    """Marks as a segment keeps them."""
    sizes = np.fromiter(map(len, parts), np.int64) // MARK_BYTES
    table = np.frombuffer(b"".join(parts), np.int64).reshape(-1, COLUMNS)
    return Marks(np.repeat(np.array(owners, np.int64), sizes), table)


def _grouped(places: Sequence[int], row_bits: int) -> dict[int, list[int]]:
    groups: dict[int, list[int]] = {}
    for place in places:
        groups.setdefault(place >> row_bits, []).append(place & ((1 << row_bits) - 1))
    return groups
