"""The entries of the log that are not yet folded into the values, arranged by key."""

from typing import NamedTuple

import numpy as np
import orjson

from trinity_tf.features.live import MARK_BYTES
from trinity_tf.serving.state.batches import FORMAT_VERSION
from trinity_tf.serving.state.changes import COUNTED, Change, Meta, check_format
from trinity_tf.serving.state.packing import split
from trinity_tf.serving.state.rows import FILED, ID, TWIN, Rows
from trinity_tf.serving.state.store import STAMP_BYTES, Space, Store, position_of, stamp

OPEN = 2**63  # The end of the segment that is still growing.
ENTRY_ROW_BITS = 32

_CHECKPOINT = 0


class Checkpoint(NamedTuple):
    """Written last by each fold. A replica starts from it."""

    position: int = 0
    token: int = 0
    meta: Meta = Meta()
    blocks: int = 0  # How many were ever written.
    days: list[int] = []  # Those that have blocks.

    @classmethod
    def read(cls, store: Store) -> "Checkpoint":
        (value,) = store.get("meta", [_CHECKPOINT])
        if not value:
            return cls()
        version, token, meta, blocks, days = orjson.loads(value[STAMP_BYTES:])
        check_format(version)
        return cls(position_of(value), token, Meta(**meta), blocks, days)

    def write(self, store: Store) -> None:
        fields = FORMAT_VERSION, self.token, self.meta._asdict(), self.blocks, self.days
        store.put("meta", {_CHECKPOINT: stamp(self.position) + orjson.dumps(fields)})


class Segment:
    """The entries from one cut to the next. Other threads may read it while it grows."""

    def __init__(self) -> None:
        self.end, self.token, self.meta = OPEN, 0, Meta()
        self.marks: dict[Space, dict[int, bytearray]] = {space: {} for space in COUNTED}
        self.entities: dict[Space, dict[int, bytes]] = {space: {} for space in COUNTED}
        self.texts: dict[int, str] = {}
        self.rows: list[Rows] = []
        self.ids: dict[int, int] = {}  # The place in `rows`, and in its low bits the row.
        self.days: set[int] = set()  # With which the rows expire.
        self.dropped_blocks: list[int] = []
        self.entries = self.nbytes = 0

    def add(self, change: Change, nbytes: int) -> None:
        self.entries += 1
        self.nbytes += nbytes
        self.texts.update(change.texts)
        if change.rows.size:
            places = np.arange(change.rows.size) + (len(self.rows) << ENTRY_ROW_BITS)
            self.rows.append(change.rows)
            self.days.update(np.unique(change.rows.numbers[:, FILED]).tolist())
            for ids in (change.rows.numbers[:, ID], change.rows.numbers[:, TWIN]):
                self.ids.update(zip(ids[ids != 0].tolist(), places[ids != 0].tolist(), strict=True))
        for space, (keys, marks, entities) in change.deltas.items():
            self.entities[space].update(entities)
            known, bounds = self.marks[space], marks.ends(len(keys)) * MARK_BYTES
            parts = split(marks.table.tobytes(), [0, *bounds.tolist()])
            for key, part in zip(keys.tolist(), parts, strict=True):
                if key in known:
                    known[key] += part
                else:
                    known[key] = bytearray(part)


class Tail:
    """Not thread-safe, but `segments` is replaced and never changed, so a reader may keep it."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self.position, self.token = checkpoint.position, checkpoint.token
        self.meta = checkpoint.meta._replace(folded=checkpoint.position)
        self.segments: tuple[Segment, ...] = (Segment(),)

    def add(self, change: Change, nbytes: int) -> None:
        self.position, self.token = self.position + 1, change.token
        folded = max(self.meta.folded, change.notes.get("folded", 0))
        self.meta = self.meta._replace(**change.notes)._replace(folded=folded)
        segments = self.segments
        (last := segments[-1]).add(change, nbytes)
        if change.is_cut:
            last.token, last.meta, last.dropped_blocks = (
                self.token,
                self.meta,
                change.dropped_blocks,
            )
            last.end, segments = self.position, (*segments, Segment())
        self.segments = tuple(segment for segment in segments if segment.end > folded)
