"""The backbone that the click and duration towers share."""

from typing import Any

from trinity_tf.backend import keras, tf
from trinity_tf.layers.projection import Blocks, Projection


class SharedLayer(keras.layers.Layer):
    """`[elu(a), a ⊙ b]`, where `a` and `b` are linear in the inputs.

    The products give user × item interactions directly, which ELU units need many rows to find.

    Shapes: blocks and owner as for `Projection` → [batch, units].
    """

    def __init__(self, units: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.projection = Projection(units // 2 * 2, name="projection")

    def call(self, blocks: Blocks, owner: tf.Tensor | None = None) -> tf.Tensor:
        a, b = tf.split(self.projection(blocks, owner), 2, axis=1)
        return tf.concat([tf.nn.elu(a), a * b], axis=1)
