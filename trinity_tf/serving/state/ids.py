"""The index from an event id to the block that has its row.

The first bits of an id's key choose a bucket. A bucket lists the other bits of each key with its
place, and the last entry for a key stands. A place is a block's number and then the row's.
"""

from collections.abc import Sequence

import numpy as np

from trinity_tf.features.kernel import Ints
from trinity_tf.serving.state.packing import split
from trinity_tf.serving.state.rows import ROW_BITS
from trinity_tf.serving.state.store import STAMP_BYTES, Store, position_of, stamp

_BUCKET_SHIFT = 44
_KEY_BYTES, _PLACE_BYTES = 6, 5
_ENTRY_BYTES = _KEY_BYTES + _PLACE_BYTES
_BUCKETS_AT_ONCE = 16_384


def find(store: Store, keys: Sequence[int]) -> list[int]:
    """The places of those keys that have one."""
    places = []
    buckets = store.get("ids", [key >> _BUCKET_SHIFT for key in keys])
    for key, bucket in zip(keys, buckets, strict=True):
        if bucket:
            wanted = key.to_bytes(8, "little", signed=True)[:_KEY_BYTES]
            at = bucket.rfind(wanted, STAMP_BYTES)
            while at > 0 and (at - STAMP_BYTES) % _ENTRY_BYTES:
                at = bucket.rfind(wanted, STAMP_BYTES, at + _KEY_BYTES - 1)
            if at > 0:
                places.append(int.from_bytes(bucket[at + _KEY_BYTES : at + _ENTRY_BYTES], "little"))
    return places


def fold(
    store: Store, cut: int, keys: Ints, places: Ints, dropped_keys: Ints, dropped_blocks: list[int]
) -> None:
    """Adds `keys`, and takes out what points to the dropped blocks, which held `dropped_keys`."""
    order = np.argsort(keys >> _BUCKET_SHIFT, kind="stable")
    keys, places = keys[order], places[order]
    entries = np.hstack([_bytes(keys)[:, :_KEY_BYTES], _bytes(places)[:, :_PLACE_BYTES]])
    buckets = np.union1d(keys >> _BUCKET_SHIFT, dropped_keys >> _BUCKET_SHIFT)
    ends = np.searchsorted(keys >> _BUCKET_SHIFT, buckets, "right") * _ENTRY_BYTES
    added, prefix = split(entries.tobytes(), [0, *ends.tolist()]), stamp(cut)
    for start in range(0, len(buckets), _BUCKETS_AT_ONCE):
        part = buckets[start : start + _BUCKETS_AT_ONCE].tolist()
        stored = zip(part, store.get("ids", part), added[start:], strict=False)
        due = {
            bucket: value[STAMP_BYTES:] + new if value else new
            for bucket, value, new in stored
            if not value or position_of(value) < cut
        }
        if dropped_blocks:
            due = dict(zip(due, _without(list(due.values()), dropped_blocks), strict=True))
            store.delete("ids", [bucket for bucket, value in due.items() if not value], cut)
        store.put("ids", {bucket: prefix + value for bucket, value in due.items() if value})


def _without(buckets: list[bytes], blocks: list[int]) -> list[bytes]:
    entries = np.frombuffer(b"".join(buckets), np.uint8).reshape(-1, _ENTRY_BYTES)
    places = np.zeros(len(entries), np.int64)
    _bytes(places)[:, :_PLACE_BYTES] = entries[:, _KEY_BYTES:]
    is_kept = ~np.isin(places >> ROW_BITS, blocks)
    bounds = np.cumsum([0, *map(len, buckets)]) // _ENTRY_BYTES
    kept_before = np.append(0, is_kept.cumsum())
    return split(entries[is_kept].tobytes(), (kept_before[bounds] * _ENTRY_BYTES).tolist())


def _bytes(numbers: Ints) -> Ints:
    return numbers.view(np.uint8).reshape(-1, 8)
