"""The non-zero part of a tensor whose fields come in groups.

A user touches few of a large product's groups, and the rest embed to zero. A layer's `sparse`
method works on the active ones alone, and is tested equal to its `call`.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from trinity_tf.backend import tf

# Each group's position on every axis, such as (scenario, card type).
Positions = Sequence[Sequence[int]]


class SparseGroups(NamedTuple):
    """The active groups of a batch, in row order."""

    row: tf.Tensor  # [active]
    group: tf.Tensor  # [active]
    values: tf.Tensor  # [active, ...]
    rows: tf.Tensor  # The batch size.

    def with_values(self, values: tf.Tensor) -> "SparseGroups":
        return self._replace(values=values)

    def flattened(self) -> "SparseGroups":
        width = self.values.shape[1:].num_elements()
        return self.with_values(tf.reshape(self.values, [-1, width]))


class GroupAxes:
    """The axes along which groups lie. With no positions given, there is one group.

    Layers keep weights along each axis, so that their size follows scenarios + card types and not
    their product.
    """

    def __init__(self, groups: Positions | None) -> None:
        self.groups = [list(group) for group in groups or [[0]]]
        self.count = len(self.groups)
        self.positions = np.array(self.groups, np.int32).T  # [axis, group]
        self.sizes = (self.positions.max(axis=1) + 1).tolist()

    def fields_in_each(self, fields: int) -> int:
        if fields % self.count:
            raise ValueError(f"{fields} fields cannot be split into {self.count} equal groups")
        return fields // self.count

    def slots(self, groups: SparseGroups) -> list[tf.Tensor]:
        """For each axis, each active group's place in a [rows × size] table."""
        return [
            groups.row * size + tf.gather(position, groups.group)
            for position, size in zip(self.positions, self.sizes, strict=True)
        ]

    def pool(self, groups: SparseGroups) -> list[tf.Tensor]:
        """For each axis, values [active, width] summed into [rows, size, width]."""
        width = groups.values.shape[1]
        pooled = []
        for slots, size in zip(self.slots(groups), self.sizes, strict=True):
            sums = tf.scatter_nd(slots[:, None], groups.values, [groups.rows * size, width])
            pooled.append(tf.reshape(sums, [-1, size, width]))
        return pooled
