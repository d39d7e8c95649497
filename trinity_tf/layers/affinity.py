"""The match between a user and an item's content."""

from typing import Any

from trinity_tf.backend import keras, tf
from trinity_tf.layers.projection import Blocks, Projection

_UNITS = 8
_GAIN = 4.0  # Both factors start near zero, so their product would otherwise be slow to grow.


class Affinity(keras.layers.Layer):
    """`⟨A · user, B · content⟩`, which is added to the click's logit.

    Shapes: blocks and owner as for `Projection`, whose rows are the content → [batch, 1].
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.user = Projection(_UNITS, start_at_zero=True, name="user")
        self.content = Projection(_UNITS, name="content")

    def call(self, blocks: Blocks, owner: tf.Tensor | None = None) -> tf.Tensor:
        user = self.user(Blocks(blocks.user, []), owner)
        content = self.content(Blocks(blocks.rows, []))
        return _GAIN * tf.reduce_sum(user * content, axis=1, keepdims=True)
