"""An embedding per bin: the second half of dense to sparse."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from trinity_tf.backend import keras, tf
from trinity_tf.layers.base import require_axes, require_positive, serializable
from trinity_tf.layers.sparse_groups import SparseGroups


@serializable
class BinEmbedding(keras.layers.Layer):
    """Embeds bin `b` of field `f` as `steps[f, 0] + … + steps[f, b - 1]`.

    Bin 0 is the origin, so a count of zero adds nothing. Neighbouring bins share all but one step,
    which keeps their order and lets a rare bin lean on the ones below it.

    Args:
        bins: The highest bin.
        dim: The size of an embedding.
        initializer: For the steps.

    Shapes: bins [batch, field], integers → [batch, field, dim].

    >>> BinEmbedding(bins=3, dim=1, initializer="ones")(tf.constant([[0, 2]])).numpy().tolist()
    [[[0.0], [2.0]]]
    """

    def __init__(
        self, bins: int = 8, dim: int = 3, initializer: Any = "uniform", **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        require_positive(bins=bins, dim=dim)
        self.bins, self.dim = bins, dim
        self.initializer = keras.initializers.get(initializer)

    def build(self, shape: tf.TensorShape) -> None:
        (fields,) = require_axes(self, shape, "field")
        size = (
            max(fields, 1),
            self.bins,
            self.dim,
        )  # An empty weight crashes distributed training.
        self.steps = self.add_weight("steps", size, initializer=self.initializer)
        self.input_spec = keras.layers.InputSpec(shape=(None, fields))
        self.built = True

    def call(self, bins: tf.Tensor) -> tf.Tensor:
        return self._look_up(bins, tf.range(bins.shape[1]))

    def sparse(self, bins: tf.Tensor, every_group: bool = False) -> SparseGroups:
        """`call` on bins [batch, group, field], for the groups that are not all zero.

        `every_group` keeps the others too, so that no shape depends on the values.
        """
        _, groups, fields = bins.shape
        by_group = tf.reshape(bins, [-1, fields])
        if every_group:
            active = tf.range(tf.shape(by_group)[0])
        else:
            active = tf.cast(tf.where(_any_above_zero(by_group))[:, 0], tf.int32)
        group = active % groups
        field = group[:, None] * fields + tf.range(fields)
        values = self._look_up(tf.gather(by_group, active), field)
        return SparseGroups(active // groups, group, values, tf.shape(bins)[0])

    def inherit(self, steps: NDArray[np.float32], old_bins: NDArray[np.integer]) -> None:
        """Gives each bin the embedding that its typical value had under the old edges.

        `steps` are the old layer's, and `old_bins[f, b]` is that value's old bin, from 1.
        """
        table = np.take_along_axis(steps.cumsum(axis=1), old_bins[:, :, None] - 1, axis=1)
        self.steps[: len(steps)].assign(np.diff(table, axis=1, prepend=0).astype(np.float32))

    def get_config(self) -> dict[str, Any]:
        initializer = keras.initializers.serialize(self.initializer)
        own = {"bins": self.bins, "dim": self.dim, "initializer": initializer}
        return super().get_config() | own

    def _look_up(self, bins: tf.Tensor, field: tf.Tensor) -> tf.Tensor:
        table = tf.pad(tf.cumsum(self.steps, axis=1), [[0, 0], [1, 0], [0, 0]])
        position = field * (self.bins + 1) + tf.cast(bins, tf.int32)
        return tf.gather(tf.reshape(table, [-1, self.dim]), position)


def _any_above_zero(bins: tf.Tensor) -> tf.Tensor:
    """For each row of bytes. Eight of them are one int64, which saves a slow reduction."""
    if bins.shape[1] == 8 and bins.dtype == tf.uint8:
        return tf.bitcast(bins, tf.int64) != 0
    return tf.reduce_max(bins, axis=1) > 0
