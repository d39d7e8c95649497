"""The count tensor as embeddings (Trinity, section 2.2.1)."""

from typing import Any

from trinity_tf.backend import keras, tf
from trinity_tf.layers.bin_embedding import BinEmbedding
from trinity_tf.layers.sparse_groups import SparseGroups


class DenseToSparse(keras.layers.Layer):
    """Embeds the binned counts of the groups that hold any.

    The bins come from `EqualFrequencyBins`, which has nothing to learn by gradient and so runs
    once before training rather than in every step.

    Shapes: bins [batch, group, field] → groups with values [active, field, dim].
    """

    def __init__(self, groups: int, fields: int, bins: int, dim: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.embedding = BinEmbedding(groups * fields, bins, dim, name="bins")

    def call(self, bins: tf.Tensor) -> SparseGroups:
        _, groups, fields = bins.shape
        flat = tf.reshape(bins, [-1, fields])
        # Eight uint8 bins are one int64, so one comparison finds the active groups.
        slots = tf.cast(tf.where(tf.bitcast(flat, tf.int64) != 0)[:, 0], tf.int32)
        group = slots % groups
        values = self.embedding(tf.gather(flat, slots), group[:, None] * fields + tf.range(fields))
        return SparseGroups(slots // groups, group, values, tf.shape(bins)[0])
