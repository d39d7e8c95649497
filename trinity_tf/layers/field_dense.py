"""A dense layer whose input can gain fields."""

from typing import Any

from trinity_tf.backend import keras, tf


class FieldDense(keras.layers.Layer):
    """`flatten(x) @ kernel`, with the kernel kept as [field, dim, units] so that it can grow.

    A dense layer on a concatenation is the sum of these on its parts. That lets each part grow by
    itself, and lets a user's part be computed once for many candidates.

    Shapes: [batch, field, dim] → [batch, units].
    """

    def __init__(self, units: int, start_at_zero: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.units, self.start_at_zero = units, start_at_zero

    def build(self, shape: tf.TensorShape) -> None:
        spread = 0 if self.start_at_zero else (2 / (shape[1] * shape[2] + self.units)) ** 0.5
        initializer = keras.initializers.RandomNormal(stddev=spread)
        self.kernel = self.add_weight("kernel", (*shape[1:], self.units), initializer=initializer)

    def call(self, fields: tf.Tensor) -> tf.Tensor:
        width = self.kernel.shape[0] * self.kernel.shape[1]
        flat = tf.reshape(fields, [-1, width])
        return flat @ tf.reshape(self.kernel, [width, self.units])
