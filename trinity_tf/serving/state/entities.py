"""A user or an item as the state stores it: its attributes, and then its marks."""

import struct
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import orjson

from trinity_tf.serving.state.batches import NO_ATTRIBUTES
from trinity_tf.serving.state.store import STAMP_BYTES, position_of, stamp

# An entity's bytes are `seen` and a tally, which alone most impressions change, then a profile,
# and then its name.
SEEN_BYTES = 8
TALLY = struct.Struct("<II")
PROFILE_START = SEEN_BYTES + TALLY.size

_FIXED = struct.Struct("<qIII?")
HEAD = np.dtype(  # The same, for many entities at once.
    {"names": ["seen", "shown", "known_s", "upserted_s", "is_retired"], "formats": [*"qIII?"]}
)
_SIZE = struct.Struct("<I")
_ENTITY_START = STAMP_BYTES + _SIZE.size


class Entity(NamedTuple):
    name: str
    seen: int = 0  # The time of its newest impression.
    shown: int = 0  # An item's impressions ever, in all scenarios,
    known_s: int = 0  # and the time of its first impression or upsert.
    upserted_s: int = 0  # One that was ever upserted doesn't expire.
    is_retired: bool = False
    card_type: str = ""
    attributes: str = NO_ATTRIBUTES  # A JSON object with sorted names and no empty value.

    def encode(self) -> bytes:
        name, *fixed, card_type, attributes = self
        text = f"{attributes}\0{len(card_type)}\0{card_type}{name}"
        return _FIXED.pack(*fixed) + text.encode()

    @classmethod
    def decode(cls, data: bytes) -> "Entity":
        attributes, length, rest = data[_FIXED.size :].decode().split("\0", 2)
        cut = int(length)
        return cls._make((rest[cut:], *_FIXED.unpack_from(data), rest[:cut], attributes))


def merged(stored: str, given: Mapping[str, str | None]) -> str:
    """An empty value clears an attribute."""
    values = {name: value for name, value in {**orjson.loads(stored), **given}.items() if value}
    return orjson.dumps(values, option=orjson.OPT_SORT_KEYS).decode()


def item_set(attributes: str, item_id: str) -> str:
    """An item's set names it, so that a user's mark needs only the one key."""
    return f"{attributes}\0{item_id}"


def attributes_in(text: str) -> str:
    """Of a user's or an item's set. One that has expired is empty."""
    return text.partition("\0")[0] or NO_ATTRIBUTES


def read_set(text: str) -> dict[str, str]:
    """An item's attributes, and its `item_id`."""
    return orjson.loads(attributes_in(text)) | {"item_id": text.partition("\0")[2]}


def join_head(position: int, entity: bytes, marks: bytes) -> bytes:
    return b"".join((stamp(position), _SIZE.pack(len(entity)), entity, marks))


def split_head(value: bytes | None) -> tuple[int, bytes, bytes]:
    """A key's position in the log, its entity if it has one, and its packed marks."""
    if not value:
        return 0, b"", b""
    end = _ENTITY_START + _SIZE.unpack_from(value, STAMP_BYTES)[0]
    return position_of(value), value[_ENTITY_START:end], value[end:]
