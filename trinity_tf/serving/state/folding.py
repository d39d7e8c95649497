"""Moving one segment of the log into the keyed values, and dropping the blocks that it expires.

The result follows from the log alone, and a value that has the segment is left as it is. So a fold
may be killed at any point and done again, or be done by two replicas at once.
"""

from collections.abc import Iterator

import numpy as np

from trinity_tf.features.kernel import Ints
from trinity_tf.features.live import Marks, mixed, numbered
from trinity_tf.serving.state import ids
from trinity_tf.serving.state import rows as row
from trinity_tf.serving.state.changes import COUNTED
from trinity_tf.serving.state.chunks import pruned, sealed
from trinity_tf.serving.state.entities import Entity, join_head, split_head
from trinity_tf.serving.state.marking import owner_keys, space_of
from trinity_tf.serving.state.packing import pack_marks, unpack_marks
from trinity_tf.serving.state.rows import BLOCK_ROWS, DAY_NS, Rows
from trinity_tf.serving.state.store import STAMP_BYTES, Space, Store, position_of, stamp
from trinity_tf.serving.state.tail import Checkpoint, Segment
from trinity_tf.serving.state.view import BLOCK, LISTED, TEXT_DAY, View, raw_marks

_KEYS_AT_ONCE = 2048
_BYTES_AT_ONCE = 2**23  # Of the values in one write.


class Fold:
    def __init__(self, store: Store, checkpoint: Checkpoint, segment: Segment) -> None:
        """`segment` is the one that follows `checkpoint`."""
        self._store, self._checkpoint, self._segment = store, checkpoint, segment
        self._cut, self._meta = segment.end, segment.meta
        self._view = View(store, (), checkpoint.position, checkpoint.meta)

    def run(self) -> Checkpoint:
        """Whatever a value points to is written before it, and the dropped blocks go last."""
        segment, rows = self._segment, Rows.joined(self._segment.rows).latest()
        dropped = Rows.joined(self._view.blocks(segment.dropped_blocks))
        listed = self._write_rows(rows, dropped)
        sets = self._view.texts(np.unique(dropped.numbers[:, row.ITEM_SET]).tolist())
        touched = {space: {*segment.marks[space], *segment.entities[space]} for space in COUNTED}
        for column, keys in owner_keys(dropped, self._meta.rules, sets).items():
            touched[space_of(column)].update(keys.tolist())
        for space in COUNTED:
            self._write_heads(space, sorted(touched[space]))
        self._write_texts(rows)
        self._drop_texts(dropped)
        self._store.delete("blocks", segment.dropped_blocks, self._cut)
        days = self._write_days(listed)
        blocks = self._checkpoint.blocks + sum(map(len, listed.values()))
        checkpoint = Checkpoint(self._cut, segment.token, self._meta, blocks, days)
        checkpoint.write(self._store)
        return checkpoint

    def _write_rows(self, rows: Rows, dropped: Rows) -> dict[int, list[list[int]]]:
        """Writes the blocks and their index. Returns what to list with each day."""
        listed: dict[int, list[list[int]]] = {}
        blocks, places = {}, np.zeros(rows.size, np.int64)
        for number, part in enumerate(_in_blocks(rows), self._checkpoint.blocks):
            block = rows.take(part)
            blocks[number] = stamp(self._cut) + block.to_block()
            places[part] = (number << row.ROW_BITS) + np.arange(len(part))
            first, last = block.numbers[[0, -1]].tolist()
            origins = int(np.bitwise_or.reduce(1 << block.numbers[:, row.ORIGIN]))
            entry = [number, first[row.DAY], first[row.TIME], last[row.TIME], origins]
            listed.setdefault(first[row.FILED], []).append(entry)
        self._store.put("blocks", blocks)
        keys, gone = (one.numbers[:, [row.ID, row.TWIN]].ravel() for one in (rows, dropped))
        added = keys[keys != 0], places.repeat(2)[keys != 0]
        ids.fold(self._store, self._cut, *added, gone[gone != 0], self._segment.dropped_blocks)
        return listed

    def _write_heads(self, space: Space, keys: list[int]) -> None:
        heads: dict[int, bytes] = {}
        chunks: dict[int, bytes] = {}
        for start in range(0, len(keys), _KEYS_AT_ONCE):
            self._fold_heads(space, keys[start : start + _KEYS_AT_ONCE], heads, chunks)
            if start + _KEYS_AT_ONCE >= len(keys) or sum(map(len, heads.values())) > _BYTES_AT_ONCE:
                self._store.put("chunks", {k: stamp(self._cut) + v for k, v in chunks.items()})
                self._store.put(space, heads)
                heads, chunks = {}, {}

    def _fold_heads(
        self, space: Space, keys: list[int], heads: dict[int, bytes], chunks: dict[int, bytes]
    ) -> None:
        """Adds to `heads` and `chunks` what is to be written, and deletes what has expired."""
        store, cut, horizon = self._store, self._cut, (self._meta.expired + 1) * DAY_NS
        stored = zip(keys, map(split_head, store.get(space, keys)), strict=True)
        due = {key: head for key, head in stored if head[0] < cut}
        added, entities = self._segment.marks[space], self._segment.entities[space]
        old = unpack_marks([packed for _, _, packed in due.values()])
        new = raw_marks(range(len(due)), [added.get(key, b"") for key in due])
        marks, expired = pruned(store, Marks.joined([old, new]), horizon)
        salts = mixed(np.array(list(due), np.int64), COUNTED.index(space), cut)
        marks, made = sealed(marks.in_order(len(due)), salts, self._meta.edge)
        chunks.update(made)
        idle = []
        for (key, head), packed in zip(due.items(), pack_marks(marks, len(due)), strict=True):
            entity = entities.get(key, head[1])
            if packed or (entity and Entity.decode(entity).upserted_s):
                heads[key] = join_head(cut, entity, packed)
            else:
                idle.append(key)
        store.delete("chunks", expired, cut)
        store.delete(space, idle, cut)

    def _write_texts(self, rows: Rows) -> None:
        """Each is kept for as long as the last row that has it."""
        used = rows.text_keys()
        number, firsts = numbered(used.ravel())
        last = np.zeros(len(firsts), np.int64)
        np.maximum.at(last, number, rows.numbers[:, row.FILED].repeat(used.shape[1]))
        days = dict(zip(used.ravel()[firsts].tolist(), last.tolist(), strict=True))
        texts = self._segment.texts
        values = {
            key: stamp(self._cut) + TEXT_DAY.pack(days[key]) + texts[key].encode()
            for key, day in self._text_days([key for key in days if key in texts])
            if day < days[key]
        }
        self._store.put("sets", values)

    def _drop_texts(self, dropped: Rows) -> None:
        days = self._text_days(np.unique(dropped.text_keys()).tolist())
        self._store.delete(
            "sets", [key for key, day in days if day <= self._meta.expired], self._cut
        )

    def _text_days(self, keys: list[int]) -> Iterator[tuple[int, int]]:
        for start in range(0, len(keys), _KEYS_AT_ONCE):
            part = keys[start : start + _KEYS_AT_ONCE]
            for key, value in zip(part, self._store.get("sets", part), strict=True):
                yield key, TEXT_DAY.unpack_from(value, STAMP_BYTES)[0] if value else -1

    def _write_days(self, listed: dict[int, list[list[int]]]) -> list[int]:
        """Returns the days that now have blocks."""
        dropped, known = self._segment.dropped_blocks, self._checkpoint.days
        days = list({*listed, *(day for day in known if dropped and day <= self._meta.expired)})
        values, empty = {}, []
        for day, value in zip(days, self._store.get("days", days), strict=True):
            if value and position_of(value) >= self._cut:
                continue
            old = np.frombuffer((value or b"")[STAMP_BYTES:], np.int64).reshape(-1, LISTED)
            new = np.array(listed.get(day, []), np.int64)
            if data := old[~np.isin(old[:, BLOCK], dropped)].tobytes() + new.tobytes():
                values[day] = stamp(self._cut) + data
            else:
                empty.append(day)
        self._store.put("days", values)
        self._store.delete("days", empty, self._cut)
        return sorted({*known, *days}.difference(empty))


def _in_blocks(rows: Rows) -> Iterator[Ints]:
    """A block's rows are in time order, were shown on one day and expire on one day."""
    order = np.lexsort(rows.numbers.T[[row.TIME, row.DAY, row.FILED]])
    days = rows.numbers[:, [row.DAY, row.FILED]][order]
    for part in np.split(order, np.flatnonzero(np.diff(days, axis=0).any(axis=1)) + 1):
        for start in range(0, len(part), BLOCK_ROWS):
            yield part[start : start + BLOCK_ROWS]
