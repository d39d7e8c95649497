"""Which keys an impression marks, and with which measures."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from trinity_tf.features import live
from trinity_tf.features.kernel import Ints
from trinity_tf.features.live import Marks, key_of, marks_of, mixed, numbered
from trinity_tf.schema.features import ACTIONS, DURATIONS, REACTED, SLOTS, Count, Measure
from trinity_tf.serving.state import rows as row
from trinity_tf.serving.state.changes import COUNTED, Delta
from trinity_tf.serving.state.entities import read_set
from trinity_tf.serving.state.rows import Rows
from trinity_tf.serving.state.store import Space

Rule = Sequence[str]  # A column whose values are keys, and a measure.

# These are always marked, as is every reaction of a user and to an item.
_ALWAYS: dict[str, tuple[Measure, ...]] = {
    "user_id": (*ACTIONS, *DURATIONS),
    "item_id": (*ACTIONS, *DURATIONS, *SLOTS, "satisfied"),
    "scenario": ACTIONS,
}
_SPACES: dict[str, Space] = {"user_id": "users", "item_id": "items"}


def space_of(column: str) -> Space:
    return _SPACES.get(column, "groups")


def key_in(column: str, value: str) -> int:
    """An empty value has the key 0, which has no marks."""
    return key_of(value if column in _SPACES else f"{column}={value}") if value else 0


def keys_in(column: str, values: Sequence[str], known: Mapping[str, int] = {}) -> Ints:
    keys = {value: key_in(column, value) for value in set(values).difference(known)}
    keys.update(known)
    return np.fromiter(map(keys.__getitem__, values), np.int64, len(values))


def further_rules(counts: Iterable[Count]) -> list[list[str]]:
    """What these counts need, beyond what is always marked."""
    rules = []
    for count in counts:
        for measure in (*count.measures, *["click"] * ("satisfied" in count.measures)):
            is_reaction = measure.startswith(REACTED) and count.owner in _SPACES
            if not (is_reaction or measure in _ALWAYS.get(count.owner, ())):
                rules.append((count.owner, measure))
    return [list(rule) for rule in dict.fromkeys(rules)]


def owner_keys(
    rows: Rows,
    rules: Sequence[Rule],
    texts: Mapping[int, str],
    known: Mapping[str, Mapping[str, int]] = {},
) -> dict[str, Ints]:
    """Each row's key in every column that is counted. `texts` has the items' sets.

    `known` has, by column, keys that were worked out already.
    """
    own = {"user_id": row.USER, "item_id": row.ITEM, "scenario": row.SCENARIO}
    keys = {
        column: keys_in(column, rows.texts[:, at].tolist(), known.get(column, {}))
        for column, at in own.items()
    }
    if attributes := {column for column, _ in rules} - own.keys():
        number, firsts = numbered(rows.numbers[:, row.ITEM_SET])
        sets = [read_set(texts.get(k, "")) for k in rows.numbers[firsts, row.ITEM_SET].tolist()]
        for name in attributes:
            keys[name] = keys_in(name, [values.get(name, "") for values in sets])[number]
    return keys


class Marker:
    """The marks that turn some rows into their next versions.

    A click that comes after its duration moves that one's end, so a mark can be undone.
    """

    def __init__(self, before: Rows, after: Rows, rules: Sequence[Rule]) -> None:
        """`before` covers the first rows of `after`; the rest are new."""
        self._before, self._after, self._rules = before, after, rules
        shown = (Rows.joined([after, before]) if before.size else after).impressions()
        self._reactions = [REACTED + name for name in shown.reactions]
        further = (measure for _, measure in rules)
        self._measures = list(dict.fromkeys([*_ALWAYS["item_id"], *self._reactions, *further]))
        parts = [marks_of(measure, shown) for measure in self._measures]
        self._measure = np.repeat(np.arange(len(parts)), [len(part.owner) for part in parts])
        rows, table = Marks.joined(parts)
        self._is_current = rows < after.size
        rows = np.where(self._is_current, rows, rows - after.size)
        number, _ = numbered(mixed(rows, self._measure, table[:, live.TIME], table[:, live.AMOUNT]))
        self._has_changed = np.bincount(number)[number] == 1
        table[:, live.AMOUNT] = np.where(self._is_current, 1, -1) * table[:, live.AMOUNT]
        table[:, live.LABEL] = after.numbers[rows, row.LABEL]
        table[:, live.DAY] = after.numbers[rows, row.DAY]
        self._marks = Marks(rows, table)

    def latest_times(self) -> Ints:
        """When each row's last mark falls."""
        latest, (rows, table) = np.zeros(self._after.size, np.int64), self._marks
        np.maximum.at(latest, rows, table[:, live.TIME] * self._is_current)
        return latest

    def deltas(self, keys: Mapping[str, Ints]) -> dict[Space, Delta]:
        """`keys` are the rows' `owner_keys`."""
        by_space: dict[Space, list[Marks]] = {space: [] for space in COUNTED}
        for column, own in keys.items():
            rows, table = self._marks.take(self._due(column) & (own != 0)[self._marks.owner])
            if column == "user_id":  # Pairs and tastes are worked out from a user's own marks.
                table[:, live.SET] = self._after.numbers[rows, row.ITEM_SET]
            by_space[space_of(column)].append(Marks(own[rows], table))
        return {space: _delta(Marks.joined(marks)) for space, marks in by_space.items()}

    def _due(self, column: str) -> Any:
        """Which marks a column's keys lack. A row has none yet by a rule that came after it."""
        always = {*_ALWAYS.get(column, ()), *(self._reactions if column in _SPACES else ())}
        is_due = np.array([name in always for name in self._measures])[self._measure]
        is_due &= self._has_changed
        for number, (owner, measure) in enumerate(self._rules):
            if owner == column:
                is_counted = np.zeros(self._after.size, bool)
                is_counted[: self._before.size] = self._before.numbers[:, row.RULES] > number
                lacks = np.where(is_counted[self._marks.owner], self._has_changed, self._is_current)
                is_due |= lacks & (self._measure == self._measures.index(measure))
        return is_due


def _delta(marks: Marks) -> Delta:
    number, firsts = numbered(marks.owner)
    return Delta(marks.owner[firsts], Marks(number, marks.table).in_order(len(firsts)))
