"""One declared count, kept up to date as impressions and their outcomes come."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from trinity_tf.features import live
from trinity_tf.features.kernel import NEVER, Ints
from trinity_tf.features.layout import Label, Slots
from trinity_tf.features.live import LiveTimeline
from trinity_tf.features.measures import Entries, whole_seconds, windows_ns
from trinity_tf.schema.features import Count, Features, Measure

NO_KEY = -1  # Has no events, and takes none.


class Changes(NamedTuple):
    """What to add to a measure, for some of a list of impressions. An amount may be negative."""

    rows: Ints
    time: Ints
    amount: Ints

    @classmethod
    def between(cls, before: Entries, after: Entries) -> "Changes":
        """`before` covers the first rows of `after`; the rest are new.

        A click that comes after its duration moves the duration's end, so an entry can be undone.
        """
        known = len(before.time)
        moved = np.ones(len(after.time), bool)
        moved[:known] = (before.time != after.time[:known]) | (
            before.amount != after.amount[:known]
        )
        undone = np.flatnonzero(moved[:known] & (before.time != NEVER))
        added = np.flatnonzero(moved & (after.time != NEVER))
        return cls(
            np.concatenate([undone, added]),
            np.concatenate([before.time[undone], after.time[added]]),
            np.concatenate([-before.amount[undone], after.amount[added]]),
        )


class LiveCount:
    """A count whose key is one column. Not thread-safe."""

    def __init__(self, features: Features, count: Count) -> None:
        self.count, self.slots = count, Slots(features, count)
        self.timeline = LiveTimeline(windows_ns(features, count), max(self.slots.cells, 1))

    def add_labels(self, labels: Sequence[Label]) -> None:
        self.slots.extend(labels)
        self.timeline.widen(self.slots.cells)

    def update(self, changes: Mapping[Measure, Changes], key: Ints, label: Ints, tag: Ints) -> None:
        """`key`, `label` and `tag` are those of the impressions that `changes` refer to."""
        parts = []
        for measure in self.count.measures:
            rows, time, amount = changes[measure]
            events = np.empty((len(rows), live.COLUMNS), np.int64)
            events[:, live.KEY], events[:, live.TIME], events[:, live.TAG] = (
                key[rows],
                time,
                tag[rows],
            )
            events[:, live.CELL : live.TAG] = self.slots.payload(measure, label[rows], amount)
            parts.append(events[key[rows] != NO_KEY])
        self.timeline.add(np.concatenate(parts))

    def read(self, keys: Ints, now: int) -> list[Ints]:
        """Blocks [key, cell], whose cells together are `slots.names`."""
        sums, ages = self.timeline.sums(keys, now)
        sums = sums[:, :, : self.slots.cells].reshape(len(keys), -1)
        return [sums, whole_seconds(ages)] if self.count.ages else [sums]

    def read_here(self, keys: Ints, scenario: str, now: int) -> Ints:
        """[key, window × measure], summed over the groups of one scenario."""
        sums, _ = self.timeline.sums(keys, now)
        own = [slot for group, slot in self.slots.groups.items() if group[0] == scenario]
        measures = len(self.count.measures)
        by_group = sums[:, :, : self.slots.cells].reshape(*sums.shape[:2], -1, measures)
        return by_group[:, :, own].sum(axis=2, dtype=sums.dtype).reshape(len(keys), -1)
