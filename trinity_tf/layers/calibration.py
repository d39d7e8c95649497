"""A per-scenario correction of the logits."""

from typing import Any

from trinity_tf.backend import keras, tf


class ScenarioCalibration(keras.layers.Layer):
    """`logits + offsets[scenario]`. Row 0 serves scenarios that the model has never seen.

    The offsets are solved for directly, not by gradient, so a small scenario is calibrated after
    its first day however little it moves the shared weights.

    Shapes: logits [batch, heads], scenario [batch] → [batch, heads].
    """

    def __init__(self, scenarios: int, heads: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        shape = (scenarios + 1, heads)
        self.offsets = self.add_weight("offsets", shape, initializer="zeros", trainable=False)

    def call(self, logits: tf.Tensor, scenario: tf.Tensor) -> tf.Tensor:
        return logits + tf.gather(self.offsets, scenario)
