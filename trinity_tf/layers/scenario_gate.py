"""Feature modulation by scenario and card type."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from trinity_tf.backend import keras, tf
from trinity_tf.layers.sparse_groups import SparseGroups


class Choice(NamedTuple):
    """An embedding table [value, dim], and the value that each row of a batch has."""

    table: tf.Tensor
    index: tf.Tensor


class ScenarioGate(keras.layers.Layer):
    """`x_g * 2·sigmoid(Σ embedding @ kernel_g)`. The factor 2 centres the gate on 1.

    Scenarios and card types are few, so the product is taken once for each and then looked up.

    Shapes: groups with values [active, width], and `choices` of dimension `dim` → the same groups.
    """

    def __init__(self, choices: int, dim: int, groups: int, width: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        initializer = keras.initializers.RandomNormal(stddev=0.5)
        self.kernel = self.add_weight(
            "kernel", (choices, dim, groups, width), initializer=initializer
        )

    def call(self, groups: SparseGroups, choices: Sequence[Choice]) -> SparseGroups:
        _, dim, count, width = self.kernel.shape
        logits = []
        for kernel, choice in zip(tf.unstack(self.kernel), choices, strict=True):
            table = tf.reshape(choice.table @ tf.reshape(kernel, [dim, -1]), [-1, width])
            logits.append(
                tf.gather(table, tf.gather(choice.index, groups.row) * count + groups.group)
            )
        return groups.with_values(groups.values * (2 * tf.sigmoid(tf.add_n(logits))))
