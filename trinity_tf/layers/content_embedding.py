"""Tags, words and vectors as embeddings."""

from collections.abc import Sequence
from typing import Any

from trinity_tf.backend import keras, tf

_FIELDS_PER_VECTOR = 2
_GAIN = 4.0  # Content is shared by many items, so it may be learnt faster than an id.


class BagEmbedding(keras.layers.Layer):
    """Each bag is `Σ table[term] / √terms`, so their order means nothing. Term 0 is padding.

    Shapes: a list of terms [batch, width] → [batch, bag, dim].
    """

    def __init__(self, terms: int, dim: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.table = self.add_weight("table", (terms + 1, dim), initializer="zeros")

    def call(self, bags: Sequence[tf.Tensor]) -> tf.Tensor:
        fields = []
        for terms in bags:
            weight = tf.cast(terms > 0, tf.float32)
            weight *= tf.math.rsqrt(tf.maximum(tf.reduce_sum(weight, axis=1, keepdims=True), 1))
            fields.append(weight[:, None] @ tf.gather(self.table, terms))
        return _GAIN * tf.concat(fields, axis=1)


class VectorEmbedding(keras.layers.Layer):
    """`vector @ kernel / √size` for each standardised vector. An absent one is all zeros.

    The few outputs keep a long vector from serving as an item's id.

    Shapes: a list of vectors [batch, size] → [batch, 2 × vectors, dim].
    """

    def __init__(self, sizes: Sequence[int], dim: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.dim = dim
        self.kernels = [
            self.add_weight(f"kernel{n}", (size, _FIELDS_PER_VECTOR * dim), initializer="zeros")
            for n, size in enumerate(sizes)
        ]

    def call(self, vectors: Sequence[tf.Tensor]) -> tf.Tensor:
        projected = [
            tf.cast(vector, tf.float32) @ kernel * (_GAIN / kernel.shape[0] ** 0.5)
            for vector, kernel in zip(vectors, self.kernels, strict=True)
        ]
        fields = _FIELDS_PER_VECTOR * len(vectors)
        return tf.reshape(tf.concat(projected, axis=1), [-1, fields, self.dim])
