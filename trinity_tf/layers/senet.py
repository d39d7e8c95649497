"""Squeeze-and-excitation over feature fields (Hu et al., 2018)."""

from typing import Any

import numpy as np

from trinity_tf.backend import keras, tf
from trinity_tf.layers.base import require_axes, require_positive, serializable
from trinity_tf.layers.sparse_groups import GroupAxes, Positions, SparseGroups


@serializable
class SENet(keras.layers.Layer):
    """Reweights each field by the others: `e * 2·sigmoid(elu(mean(e) @ W₁) @ W₂)`.

    `W₂` starts at zero, so the layer starts as the identity.

    Args:
        bottleneck: The width between the two matrices.
        groups: If the fields are equal groups on a grid, each group's position on its axes, such
            as (scenario, card type). Each matrix is then a sum of one part for each axis.

    Shapes: [batch, field, dim] → the same.

    >>> SENet()(tf.ones([2, 5, 3])).shape.as_list()
    [2, 5, 3]
    """

    def __init__(
        self, bottleneck: int = 16, groups: Positions | None = None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        require_positive(bottleneck=bottleneck)
        self.bottleneck, self.axes = bottleneck, GroupAxes(groups)

    def build(self, shape: tf.TensorShape) -> None:
        fields, dim = require_axes(self, shape, "field", "dim")
        width = self.axes.fields_in_each(fields)
        self.squeeze, self.excite = [], []
        for axis, size in enumerate(self.axes.sizes):
            normal = keras.initializers.RandomNormal(
                stddev=(2 / (size * width + self.bottleneck)) ** 0.5
            )
            inwards, outwards = (size, width, self.bottleneck), (self.bottleneck, size, width)
            self.squeeze.append(self.add_weight(f"squeeze{axis}", inwards, initializer=normal))
            self.excite.append(self.add_weight(f"excite{axis}", outwards, initializer="zeros"))
        self.input_spec = keras.layers.InputSpec(shape=(None, fields, dim))
        self.built = True

    def call(self, fields: tf.Tensor) -> tf.Tensor:
        w1 = tf.reshape(self._summed(self.squeeze, axis=0), [-1, self.bottleneck])
        w2 = tf.reshape(self._summed(self.excite, axis=1), [self.bottleneck, -1])
        summary = tf.nn.elu(tf.reduce_mean(fields, axis=2) @ w1)
        weights = 2 * tf.sigmoid(summary @ w2)
        return fields * weights[:, :, None]

    def sparse(self, groups: SparseGroups) -> SparseGroups:
        """`call` on values [active, field, dim], which come back as [active, field × dim]."""
        _, width, dim = groups.values.shape
        # Products with this matrix are much faster than reducing or broadcasting a short last axis.
        to_each_dim = np.eye(width, dtype=np.float32).repeat(dim, axis=1)
        flat = groups.flattened().values
        means = groups.with_values(flat @ (to_each_dim.T / dim))

        squeezed = []
        for pooled, kernel in zip(self.axes.pool(means), self.squeeze, strict=True):
            inputs = tf.reshape(pooled, [-1, pooled.shape[1] * width])
            squeezed.append(inputs @ tf.reshape(kernel, [-1, self.bottleneck]))
        summary = tf.nn.elu(tf.add_n(squeezed))

        logits = []
        for slots, kernel in zip(self.axes.slots(groups), self.excite, strict=True):
            by_position = summary @ tf.reshape(kernel, [self.bottleneck, -1])
            logits.append(tf.gather(tf.reshape(by_position, [-1, width]), slots))
        weights = tf.sigmoid(tf.add_n(logits)) @ (2 * to_each_dim)
        return groups.with_values(flat * weights)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"bottleneck": self.bottleneck, "groups": self.axes.groups}

    def _summed(self, parts: list[tf.Variable], axis: int) -> tf.Tensor:
        """Each group's share of a matrix, from the parts at its positions."""
        pairs = zip(parts, self.axes.positions, strict=True)
        return tf.add_n([tf.gather(part, position, axis=axis) for part, position in pairs])
