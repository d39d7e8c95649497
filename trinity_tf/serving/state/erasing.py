"""Erasing users from the state, beside servers that use it. It is safe to be killed and repeated.

Their rows first get blank versions through the log, which also takes them out of other keys'
counts. Once that is folded, what is stored is overwritten in place.
"""

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from trinity_tf.features import live
from trinity_tf.schema.features import Features
from trinity_tf.serving.state import rows as row
from trinity_tf.serving.state.changes import Change
from trinity_tf.serving.state.chunks import pruned
from trinity_tf.serving.state.marking import Marker, key_in, owner_keys
from trinity_tf.serving.state.migration import migrate
from trinity_tf.serving.state.needs import Needs
from trinity_tf.serving.state.replica import State
from trinity_tf.serving.state.resolving import recount
from trinity_tf.serving.state.rows import NO_ROWS, Rows
from trinity_tf.serving.state.store import Store, stamp
from trinity_tf.serving.state.tail import Checkpoint
from trinity_tf.serving.state.view import BLOCK, View
from trinity_tf.serving.state.withholding import Withholding

_AT_ONCE = 2000  # Rows in an entry, and users in a read.
_WAIT_S = 0.2
_END_OF_TIME = 2**63 - 1
_KEPT = [row.ID, row.TWIN, row.FILED]  # What the index and the expiry go by.


@dataclass
class _Found:
    """What a pass over the blocks has seen."""

    users: set[str]
    searched: set[int] = field(default_factory=set)
    blocks: list[int] = field(default_factory=list)  # With a row of theirs.
    ids: set[int] = field(default_factory=set)
    own_sets: set[int] = field(default_factory=set)  # Of attributes,
    other_sets: set[int] = field(default_factory=set)  # and those that other users have.

    def search(self, view: View) -> None:
        """The blocks that it has not searched yet."""
        for number in set(view.listed()[:, BLOCK].tolist()) - self.searched:
            self.searched.add(number)
            for rows in view.blocks([number]):
                is_theirs = self.among(rows)
                self.other_sets.update(rows.numbers[~is_theirs, row.USER_SET].tolist())
                if is_theirs.any():
                    self.blocks.append(number)
                    self.ids.update(rows.numbers[is_theirs, row.ID].tolist())
                    self.own_sets.update(rows.numbers[is_theirs, row.USER_SET].tolist())

    def among(self, rows: Rows) -> np.ndarray:
        return np.fromiter(map(self.users.__contains__, rows.texts[:, row.USER]), bool, rows.size)


def erase_users(store: Store, user_ids: Iterable[str], withholding: Withholding) -> int:
    """Returns the number of their impressions."""
    state = State(store, Needs((), Features(), None), withholding)
    while not migrate(state):
        time.sleep(_WAIT_S)
    tidier, found = state.tidier, _Found(set(user_ids))
    tidier.flush()
    found.search(state.journal.view())
    ids = sorted(found.ids)
    for start in range(0, len(ids), _AT_ONCE):
        part = ids[start : start + _AT_ONCE]
        tidier.write(partial(recount, ids=part))  # So that every rule has a mark to take back.
        tidier.write(partial(_taken_back, found=found, ids=part))
    tidier.flush()
    with tidier.no_folds() as renew:
        view, position = state.journal.view(), Checkpoint.read(store).position
        blocks = list(found.blocks)
        found.search(view)  # Others may have come to share their attributes meanwhile.
        store.delete("sets", list(found.own_sets - found.other_sets), position + 1)
        keys = [key_in("user_id", name) for name in found.users]
        for start in range(0, len(keys), _AT_ONCE):
            renew()
            _delete_heads(view, keys[start : start + _AT_ONCE], position)
    for number in blocks:
        for rows in view.blocks([number]):
            _blank(rows, found.among(rows))
            store.put("blocks", {number: stamp(position) + rows.to_block()})
    tidier.write(lambda view: Change(notes={"erasures": view.meta.erasures + 1}))
    tidier.compact()
    store.scrub()
    return len(ids)


def _taken_back(view: View, found: _Found, ids: Sequence[int]) -> Change:
    stored = view.find(ids)
    rows = stored.take(found.among(stored))
    if not rows.size:
        return Change()
    rules = view.meta.rules
    keys = owner_keys(rows, rules, view.texts(np.unique(rows.numbers[:, row.ITEM_SET]).tolist()))
    deltas = Marker(NO_ROWS, rows, rules).deltas(keys)
    del deltas["users"]
    for delta in deltas.values():
        amounts = delta.marks.table[:, live.AMOUNT]
        np.negative(amounts, out=amounts)
    rows.numbers[:, row.FILED] = np.maximum(rows.numbers[:, row.FILED], view.meta.expired + 1)
    _blank(rows, np.ones(rows.size, bool))
    return Change(rows, deltas)


def _blank(rows: Rows, which: np.ndarray) -> None:
    """Each becomes a row that waits for its impression, with no outcome."""
    blank = Rows.blank(int(which.sum()))
    blank.numbers[:, _KEPT] = rows.numbers[which][:, _KEPT]
    rows.numbers[which], rows.texts[which] = blank


def _delete_heads(view: View, keys: list[int], position: int) -> None:
    _, chunks = pruned(view.store, view.heads("users", keys).marks, _END_OF_TIME)
    view.store.delete("chunks", chunks, position + 1)
    view.store.delete("users", keys, position + 1)
