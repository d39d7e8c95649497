"""A user's or an item's id and attributes as embeddings."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from trinity_tf.backend import keras, tf
from trinity_tf.layers.bin_embedding import BinEmbedding


class AttributeEmbedding(keras.layers.Layer):
    """Embeds categorical values by token. Its `numbers` embeds numeric ones by bin.

    Token 0 and bin 0 stand for a value that is absent, rare or unseen, and embed to zero. Training
    hides each field's share `dropout` of the values in the same way, so cold users and items are
    normal input.

    Shapes: tokens [batch, field] → [batch, field, dim].
    """

    def __init__(
        self, tokens: int, bins: int, dim: int, dropout: Sequence[float], **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.dropout = np.array(dropout, np.float32)
        self.table = self.add_weight("table", (tokens + 1, dim), initializer="zeros")
        self.numbers = BinEmbedding(bins, dim, "zeros", name="numbers")

    def call(self, tokens: tf.Tensor, training: bool = False) -> tf.Tensor:
        weight = tf.cast(tokens > 0, tf.float32)
        if training and self.dropout.any():
            is_kept = tf.random.uniform(tf.shape(weight)) >= self.dropout
            weight *= tf.cast(is_kept, tf.float32) / (1 - self.dropout)
        return tf.gather(self.table, tokens) * weight[:, :, None]
