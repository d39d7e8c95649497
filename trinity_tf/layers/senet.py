"""Squeeze-and-excitation over feature fields (Hu et al., 2018)."""

from typing import Any

import numpy as np

from trinity_tf.backend import keras, tf
from trinity_tf.layers.field_dense import FieldDense
from trinity_tf.layers.sparse_groups import GroupAxes, SparseGroups

_BOTTLENECK = 16


class SENet(keras.layers.Layer):
    """Reweights each field by the others: `e_f * 2·sigmoid(W₂ elu(W₁ mean(e)))_f`.

    Each matrix is the sum of a part by scenario and a part by card type.

    Shapes: groups with values [active, field, dim] → the same.
    """

    def __init__(self, axes: GroupAxes, fields: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.axes, self.fields = axes, fields
        self.squeeze = [FieldDense(_BOTTLENECK, name=f"squeeze{axis}") for axis in range(2)]
        self.by_scenario, self.by_card = (
            self.add_weight(f"excite{axis}", (_BOTTLENECK, size, fields), initializer="zeros")
            for axis, size in enumerate(axes.sizes)
        )

    def call(self, groups: SparseGroups) -> SparseGroups:
        # Products with this matrix are much faster than reducing or broadcasting a short last axis.
        dim = groups.values.shape[2]
        spread = np.eye(self.fields, dtype=np.float32).repeat(dim, axis=1)
        flat = groups.flattened().values
        means = self.axes.pool(groups.with_values(flat @ (spread.T / dim)))
        summary = tf.nn.elu(self.squeeze[0](means[0]) + self.squeeze[1](means[1]))
        logits = []
        for kernel, slots in zip(
            (self.by_scenario, self.by_card), self.axes.slots(groups), strict=True
        ):
            table = summary @ tf.reshape(kernel, [_BOTTLENECK, -1])
            logits.append(tf.gather(tf.reshape(table, [-1, self.fields]), slots))
        reweighted = flat * (tf.sigmoid(tf.add_n(logits)) @ (2 * spread))
        return groups.with_values(tf.reshape(reweighted, [-1, self.fields, dim]))
