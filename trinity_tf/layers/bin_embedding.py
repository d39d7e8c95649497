"""An embedding per bin: the second half of dense to sparse."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from trinity_tf.backend import keras, tf


class BinEmbedding(keras.layers.Layer):
    """Embeds bin `b` of field `f` as `steps[f, 0] + … + steps[f, b - 1]`.

    Bin 0 is the origin, so a count of zero adds nothing. Neighbouring bins share all but one step,
    which keeps their order and lets a rare bin lean on the ones below it.

    Shapes: bins and fields [...] → [..., dim].
    """

    def __init__(self, fields: int, bins: int, dim: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        shape = (max(fields, 1), bins, dim)  # An empty weight crashes distributed training.
        self.steps = self.add_weight("steps", shape, initializer="zeros")

    def call(self, bins: tf.Tensor, fields: tf.Tensor) -> tf.Tensor:
        _, count, dim = self.steps.shape
        table = tf.pad(tf.cumsum(self.steps, axis=1), [[0, 0], [1, 0], [0, 0]])
        return tf.gather(
            tf.reshape(table, [-1, dim]), fields * (count + 1) + tf.cast(bins, tf.int32)
        )

    def inherit(self, steps: NDArray[np.float32], old_bins: NDArray[np.integer]) -> None:
        """Gives each bin the embedding that its typical value had under the old edges.

        `steps` are the old layer's, and `old_bins[f, b]` is that value's old bin, from 1.
        """
        table = np.take_along_axis(steps.cumsum(axis=1), old_bins[:, :, None] - 1, axis=1)
        self.steps[: len(steps)].assign(np.diff(table, axis=1, prepend=0).astype(np.float32))
