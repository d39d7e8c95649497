"""An entry of the log: all that one call changes, worked out by the replica that took the call."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import orjson

from trinity_tf.errors import InputError
from trinity_tf.features.kernel import Ints
from trinity_tf.features.live import NO_MARKS, Marks
from trinity_tf.serving.state.batches import FORMAT_VERSION
from trinity_tf.serving.state.packing import pack_marks, pack_parts, unpack_marks, unpack_parts
from trinity_tf.serving.state.rows import NO_ROWS, Rows
from trinity_tf.serving.state.store import Space

# The spaces whose keys have marks. A group is a scenario, or one value of an item attribute.
COUNTED: tuple[Space, ...] = ("users", "items", "groups")


class Meta(NamedTuple):
    """What every replica knows of the whole state. An entry's `notes` replace some of it."""

    newest: int = 0
    rules: list[list[str]] = []  # Further columns and measures that some model has counted.
    recounted: int = 0  # How many of those every row has been counted by.
    seeded: dict[str, str] = {}  # The run folder's days that are in, each with its artifact.
    recorded_from: int = 2**63 - 1  # The time of the oldest recorded impression,
    anonymous_until: int = 0  # and of the newest seeded one that has no event id.
    expired: int = -1  # The last day in UTC that has gone, or is going.
    folded: int = 0  # The position through which the values are complete.
    edge: int = 1  # The stay that satisfies, by which chunks are summarised.
    erasures: int = 0  # With each, replicas drop their caches.


class Delta(NamedTuple):
    """What an entry changes in one space. Marks are in order, and owned by places in `keys`."""

    keys: Ints = NO_MARKS.owner
    marks: Marks = NO_MARKS
    entities: dict[int, bytes] = {}


@dataclass
class Change:
    rows: Rows = NO_ROWS
    deltas: dict[Space, Delta] = field(default_factory=dict)
    texts: dict[int, str] = field(default_factory=dict)  # Labels and sets of attributes, by key.
    notes: dict[str, Any] = field(default_factory=dict)
    is_cut: bool = False  # It ends a segment, and a segment is folded as one.
    dropped_blocks: list[int] = field(default_factory=list)  # Only a cut has any.
    # An entry names the one before it, so that a replica can tell if the store has lost either.
    token: int = 0
    previous: int = 0

    def encode(self) -> bytes:
        header = {name: getattr(self, name) for name in _IN_HEADER}
        header |= {
            "format": FORMAT_VERSION,
            "spaces": [*self.deltas],
            "texts": [*self.texts.items()],
        }
        parts = [orjson.dumps(header), *self.rows.to_parts()]
        for keys, marks, entities in self.deltas.values():
            (packed,) = pack_marks(marks._replace(owner=np.zeros_like(marks.owner)), 1)
            parts += [keys.tobytes(), marks.owner.astype(np.int32).tobytes(), packed]
            parts += [np.array([*entities], np.int64).tobytes(), pack_parts([*entities.values()])]
        return pack_parts(parts)

    @classmethod
    def decode(cls, data: bytes) -> "Change":
        first, numbers, texts, *parts = unpack_parts(data)
        header = orjson.loads(first)
        check_format(header["format"])
        change = cls(Rows.from_parts(numbers, texts), texts=dict(header["texts"]))
        vars(change).update({name: header[name] for name in _IN_HEADER})
        for number, space in enumerate(header["spaces"]):
            keys, owner, packed, named, entities = parts[5 * number : 5 * number + 5]
            owners = np.frombuffer(owner, np.int32).astype(np.int64)
            change.deltas[space] = Delta(
                np.frombuffer(keys, np.int64),
                Marks(owners, unpack_marks([packed]).table),
                dict(
                    zip(
                        np.frombuffer(named, np.int64).tolist(), unpack_parts(entities), strict=True
                    )
                ),
            )
        return change


_IN_HEADER = ("notes", "is_cut", "dropped_blocks", "token", "previous")


def check_format(version: int) -> None:
    if version > FORMAT_VERSION:
        raise InputError(f"the online state has format {version}; upgrade Trinity")
