"""Counts as embeddings (Trinity, section 2.2.1)."""

from typing import Any

from numpy.typing import ArrayLike

from trinity_tf.backend import keras, tf
from trinity_tf.layers.base import require_axes, serializable
from trinity_tf.layers.bin_embedding import BinEmbedding
from trinity_tf.layers.bins import EqualFrequencyBins


@serializable
class DenseToSparse(keras.layers.Layer):
    """`EqualFrequencyBins`, then `BinEmbedding`: each count becomes its bin's embedding.

    A count of zero embeds to zero. Call `adapt` first, to fit the bins to your counts. Trinity's
    own model holds the two halves apart, so that binning runs once and not in every step.

    Args:
        bins: The number of bins for counts above zero.
        dim: The size of an embedding.

    Shapes: counts [batch, field] → [batch, field, dim].

    >>> counts = tf.constant([[0.0, 3.0], [7.0, 1.0]])
    >>> layer = DenseToSparse(bins=4, dim=3)
    >>> layer.adapt(counts)
    >>> layer(counts).shape.as_list()
    [2, 2, 3]
    """

    def __init__(self, bins: int = 8, dim: int = 3, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.binning = EqualFrequencyBins(bins, name="binning")
        self.embedding = BinEmbedding(bins, dim, name="embedding")

    def build(self, shape: tf.TensorShape) -> None:
        require_axes(self, shape, "field")
        for half in (self.binning, self.embedding):
            if not half.built:
                half.build(shape)

    def adapt(self, counts: ArrayLike) -> None:
        """Fits the bins to `counts`, which is [row, field]."""
        self.binning.adapt(counts)

    def call(self, counts: tf.Tensor) -> tf.Tensor:
        return self.embedding(self.binning(counts))

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"bins": self.embedding.bins, "dim": self.embedding.dim}
