"""The Scenario Knowledge Extractor (Trinity, section 2.2.1)."""

from collections.abc import Sequence
from typing import Any

from trinity_tf.backend import keras, tf
from trinity_tf.layers.base import require_axes, serializable
from trinity_tf.layers.scenario_gate import Choice, ScenarioGate
from trinity_tf.layers.senet import SENet
from trinity_tf.layers.sparse_groups import Positions, SparseGroups


@serializable
class ScenarioKnowledgeExtractor(keras.layers.Layer):
    """`(SENet(fields) @ W) * ScenarioGate(context)`, where `W` compresses to one third.

    Args:
        bottleneck: As for `SENet`.
        groups: As for `SENet`. One `W` then serves every group.

    Shapes: fields [batch, field, dim] and context [batch, width], such as the scenario's and the
    card type's embeddings → [batch, field × dim / 3].

    >>> ScenarioKnowledgeExtractor()(tf.ones([2, 8, 3]), tf.ones([2, 4])).shape.as_list()
    [2, 8]
    """

    def __init__(
        self, bottleneck: int = 16, groups: Positions | None = None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.senet = SENet(bottleneck, groups, name="senet")

    def build(self, shape: tf.TensorShape) -> None:
        fields, dim = require_axes(self, shape, "field", "dim")
        axes = self.senet.axes
        self.group_width = axes.fields_in_each(fields) * dim
        third = max(self.group_width // 3, 1)
        self.senet.build(shape)
        self.compress = keras.layers.Dense(third, use_bias=False, name="compress")
        self.gate = ScenarioGate(third, axes.count, name="gate")
        self.built = True

    def call(self, fields: tf.Tensor, context: tf.Tensor) -> tf.Tensor:
        by_group = tf.reshape(self.senet(fields), [-1, self.gate.groups, self.group_width])
        gated = self.compress(by_group) * self.gate(context)
        return tf.reshape(gated, [-1, self.gate.groups * self.gate.units])

    def sparse(self, groups: SparseGroups, choices: Sequence[Choice]) -> SparseGroups:
        """`call` on the active groups, with the context that joins the `choices`."""
        reweighted = self.senet.sparse(groups)
        compressed = reweighted.with_values(self.compress(reweighted.values))
        return self.gate.sparse(compressed, choices)

    def get_config(self) -> dict[str, Any]:
        own = {"bottleneck": self.senet.bottleneck, "groups": self.senet.axes.groups}
        return super().get_config() | own
