"""The Scenario Knowledge Extractor (Trinity, section 2.2.1)."""

from collections.abc import Sequence
from typing import Any

from trinity_tf.backend import keras, tf
from trinity_tf.layers.scenario_gate import Choice, ScenarioGate
from trinity_tf.layers.senet import SENet
from trinity_tf.layers.sparse_groups import GroupAxes, SparseGroups


class ScenarioKnowledgeExtractor(keras.layers.Layer):
    """SENet, compression to one third, then a gate driven by scenario and card type.

    One compression matrix serves every group. The first two stages depend on the user alone;
    `owner` says which user each candidate belongs to, or is None where each row has its own.

    Shapes: groups with values [active, field, dim] → groups with values [active, field·dim / 3].
    """

    def __init__(
        self, axes: GroupAxes, fields: int, dim: int, context_dim: int, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        third = max(fields * dim // 3, 1)
        self.senet = SENet(axes, fields, name="senet")
        self.compress = keras.layers.Dense(third, use_bias=False, name="compress")
        self.gate = ScenarioGate(2, context_dim, axes.count, third, name="gate")

    def call(
        self, groups: SparseGroups, choices: Sequence[Choice], owner: tf.Tensor | None = None
    ) -> SparseGroups:
        compressed = groups.with_values(self.compress(self.senet(groups).flattened().values))
        return self.gate(compressed.take(owner), choices)
