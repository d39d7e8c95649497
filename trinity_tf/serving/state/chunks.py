"""Sealing a big key's marks in chunks, for which the key keeps only summaries.

Summaries are marks too, and many of them are sealed in turn. So a key's value stays small, and a
read opens only the chunks on its windows' edges.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from trinity_tf.features.kernel import Ints
from trinity_tf.features.live import (
    AMOUNT,
    CHUNK,
    DAY,
    LABEL,
    MEASURE,
    SET,
    SPAN,
    STAY,
    TIME,
    Marks,
    mixed,
    numbered,
    verdict,
)
from trinity_tf.serving.state.packing import pack_marks, unpack_marks
from trinity_tf.serving.state.store import STAMP_BYTES, Store

CHUNK_MARKS = 256
FAN_OUT = 16  # The chunks that are sealed together.

_LEVELS = 16  # A chunk's key ends in its level, which is 1 if it holds no summaries.


def level(chunks: Ints) -> Ints:
    return chunks & (_LEVELS - 1)


def sealed(marks: Marks, salts: Ints, edge: int) -> tuple[Marks, dict[int, bytes]]:
    """What stays with the keys, and the new chunks. Marks come and go in order.

    A chunk's key follows from its owner's salt, so sealing again makes the same chunks.
    """
    chunks: dict[int, bytes] = {}
    for depth in range(_LEVELS - 1):
        rows = np.flatnonzero(level(marks.table[:, CHUNK]) == depth)
        owner, size = marks.owner[rows], FAN_OUT if depth else CHUNK_MARKS
        unit = numbered(marks.table[rows, CHUNK])[0] if depth else np.arange(len(rows))
        units = np.bincount(owner[np.diff(unit, prepend=-1) > 0], minlength=len(salts))
        group = (unit - (units.cumsum() - units)[owner]) // size
        is_sealed = group < (units // size)[owner]
        if not is_sealed.any():
            break
        rows, owner = rows[is_sealed], owner[is_sealed]
        keys = mixed(salts[owner], depth, group[is_sealed], 0) & -_LEVELS | (depth + 1)
        number, firsts = numbered(keys)
        content = Marks(number, marks.table[rows])
        chunks.update(zip(keys[firsts].tolist(), pack_marks(content, len(firsts)), strict=True))
        stays = np.ones(len(marks.owner), bool)
        stays[rows] = False
        summaries = _summaries(Marks(owner, content.table), keys, edge)
        marks = Marks.joined([marks.take(stays), summaries]).in_order(len(salts))
    return marks, chunks


def opened(store: Store, marks: Marks, is_wanted: Callable[[Marks], Any]) -> Marks:
    """Puts their content in the place of the chunks that have a wanted summary, at every level."""
    done = []
    while len(rows := np.flatnonzero(marks.table[:, CHUNK])):
        summaries = marks.take(rows)
        number, firsts = numbered(summaries.table[:, CHUNK])
        is_open = np.zeros(len(firsts), bool)
        is_open[number[is_wanted(summaries)]] = True
        if not is_open.any():
            break
        stays = np.ones(len(marks.owner), bool)
        stays[rows[is_open[number]]] = False
        done.append(marks.take(stays))
        chunks = summaries.take(firsts[is_open])
        content = _content(store, chunks.table[:, CHUNK])
        marks = Marks(chunks.owner[content.owner], content.table)
    return Marks.joined([*done, marks]) if done else marks


def pruned(store: Store, marks: Marks, before: int) -> tuple[Marks, list[int]]:
    """Drops the marks and whole chunks from before a time. Also returns those chunks' keys."""
    is_kept = marks.table[:, TIME] + marks.table[:, SPAN] >= before
    if is_kept.all():
        return marks, []
    chunk = marks.table[:, CHUNK]
    is_kept |= np.isin(chunk, chunk[is_kept & (chunk != 0)])
    dropped, keys = [], np.unique(chunk[~is_kept & (chunk != 0)])
    while len(keys):
        dropped += keys.tolist()
        keys = np.unique(_content(store, keys[level(keys) > 1]).table[:, CHUNK])
    return marks.take(is_kept), dropped[::-1]


def _content(store: Store, keys: Ints) -> Marks:
    """A chunk that has just expired is empty."""
    values = store.get("chunks", keys.tolist())
    return unpack_marks([(value or b"")[STAMP_BYTES:] for value in values])


def _summaries(marks: Marks, chunks: Ints, edge: int) -> Marks:
    table = marks.table
    stay = verdict(table[:, STAY], edge)
    number, firsts = numbered(
        mixed(chunks, table[:, LABEL], table[:, MEASURE], table[:, DAY], stay)
    )
    owner, summaries = marks.take(firsts)
    first, last = summaries[:, TIME].copy(), summaries[:, TIME].copy()
    np.minimum.at(first, number, table[:, TIME])
    np.maximum.at(last, number, table[:, TIME] + table[:, SPAN])
    summaries[:, TIME], summaries[:, SPAN] = first, last - first
    summaries[:, AMOUNT] = np.bincount(number, table[:, AMOUNT])
    summaries[:, STAY], summaries[:, CHUNK] = stay[firsts], chunks[firsts]
    summaries[:, SET] = 0
    return Marks(owner, summaries)
