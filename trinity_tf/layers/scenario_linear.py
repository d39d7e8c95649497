"""A linear model of its own for each scenario."""

from typing import Any

from trinity_tf.backend import keras, tf
from trinity_tf.layers.projection import Blocks, Projection


class ScenarioLinear(keras.layers.Layer):
    """`flatten(x) @ (kernel[0] + kernel[scenario])`, which is added to the click's logit.

    The large scenario's gradients drown a small one's in shared weights; these it has to itself.
    Scenario 0 is an unseen one, and gets only the shared part.

    Shapes: blocks and owner as for `Projection`, scenario [batch] → [batch, 1].
    """

    def __init__(self, scenarios: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.projection = Projection(scenarios + 1, start_at_zero=True, name="projection")

    def call(
        self,
        blocks: Blocks,
        scenario: tf.Tensor,
        owner: tf.Tensor | None = None,
    ) -> tf.Tensor:
        units = self.projection.units
        own = tf.maximum(tf.one_hot(scenario, units), tf.one_hot(0, units))
        return tf.reduce_sum(self.projection(blocks, owner) * own, axis=1, keepdims=True)
