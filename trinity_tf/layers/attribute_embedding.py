"""A user's or an item's id and attributes as embeddings."""

from typing import Any

from trinity_tf.backend import keras, tf
from trinity_tf.layers.bin_embedding import BinEmbedding


class AttributeEmbedding(keras.layers.Layer):
    """Embeds categorical values by token and numeric ones by bin.

    Token 0 and bin 0 stand for a value that is absent, rare or unseen, and embed to zero. Training
    hides a share `dropout` of the values in the same way, so cold users and items are normal input.

    Shapes: tokens [batch, a], bins [batch, b] → [batch, a, dim] and [batch, b, dim].
    """

    def __init__(self, tokens: int, bins: int, dim: int, dropout: float, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.dropout = dropout
        self.table = self.add_weight("table", (tokens + 1, dim), initializer="zeros")
        self.numbers = BinEmbedding(bins, dim, "zeros", name="numbers")

    def call(
        self, tokens: tf.Tensor, bins: tf.Tensor, training: bool = False
    ) -> tuple[tf.Tensor, tf.Tensor]:
        weight = tf.cast(tokens > 0, tf.float32)
        if training and self.dropout:
            weight = tf.nn.dropout(weight, self.dropout)
        return tf.gather(self.table, tokens) * weight[:, :, None], self.numbers(bins)
