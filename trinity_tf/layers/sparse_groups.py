"""The count tensor's non-zero part."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from trinity_tf.backend import tf


class SparseGroups(NamedTuple):
    """The active groups of a batch, in row order. A group is a scenario and card type's 8 counts.

    A user touches few of a large product's groups, and the rest embed to zero, so the layers work
    on these alone.
    """

    row: tf.Tensor  # [active]
    group: tf.Tensor  # [active]
    values: tf.Tensor  # [active, ...]
    rows: tf.Tensor  # The batch size.

    def with_values(self, values: tf.Tensor) -> "SparseGroups":
        return self._replace(values=values)

    def flattened(self) -> "SparseGroups":
        width = self.values.shape[1:].num_elements()
        return self.with_values(tf.reshape(self.values, [-1, width]))

    def take(self, owner: tf.Tensor | None) -> "SparseGroups":
        """One row for each of `owner`, which indexes these rows. None keeps them as they are."""
        if owner is None:
            return self
        starts, ends = (tf.searchsorted(self.row, owner, side) for side in ("left", "right"))
        spans = tf.ragged.range(starts, ends, row_splits_dtype=tf.int32)
        group, values = (tf.gather(x, spans.values) for x in (self.group, self.values))
        return SparseGroups(spans.value_rowids(), group, values, tf.shape(owner)[0])


class GroupAxes:
    """The tensor's scenario and card-type axes.

    Layers see the groups summed along each axis, so that their size follows scenarios + card types
    and not their product.
    """

    def __init__(self, groups: Sequence[tuple[int, int]]) -> None:
        self.count = len(groups)
        self.positions = np.array(groups, np.int32).T  # [2, group]
        self.sizes = (self.positions.max(axis=1) + 1).tolist()

    def slots(self, groups: SparseGroups) -> list[tf.Tensor]:
        """For each axis, each active group's place in a [rows × size] table."""
        return [
            groups.row * size + tf.gather(position, groups.group)
            for position, size in zip(self.positions, self.sizes, strict=True)
        ]

    def pool(self, groups: SparseGroups) -> list[tf.Tensor]:
        """Values [active, width] → [rows, scenario, width] and [rows, card type, width]."""
        width = groups.values.shape[1]
        sums = (
            (tf.scatter_nd(slots[:, None], groups.values, [groups.rows * size, width]), size)
            for slots, size in zip(self.slots(groups), self.sizes, strict=True)
        )
        return [tf.reshape(x, [-1, size, width]) for x, size in sums]
