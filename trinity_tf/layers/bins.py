"""Equal-frequency binning: the first half of dense to sparse."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from trinity_tf.backend import keras, tf
from trinity_tf.layers.base import require_axes, serializable

Floats = NDArray[np.float32]

_MAX_BINS = 255  # A bin's number is one byte.
_SMALLEST_NORMAL = np.finfo(np.float32).tiny


@serializable
class EqualFrequencyBins(keras.layers.Layer):
    """Maps each count `x` to the bin `1 + #{edges below x}`, and zero to bin 0.

    Most counts are zero, which would collapse plain quantiles. Until `adapt` has seen data, the
    edges are 1, 2, 4, 8 and so on.

    The paper normalises first. That moves values and quantiles alike and so changes no bin, but a
    graph optimiser may round it differently and push a value over an edge. Comparisons are exact.

    Args:
        bins: The number of bins for counts above zero.

    Shapes: counts [batch, field] → bins [batch, field], uint8.

    >>> layer = EqualFrequencyBins(bins=2)
    >>> layer.adapt([[0], [1], [2], [10], [20]])
    >>> layer(tf.constant([[0.0], [2.0], [15.0]])).numpy().tolist()
    [[0], [1], [2]]
    """

    def __init__(self, bins: int = 8, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if not 2 <= bins <= _MAX_BINS:
            raise ValueError(f"bins must be from 2 to {_MAX_BINS}, not {bins}")
        self.bins = bins

    def build(self, shape: tf.TensorShape) -> None:
        (fields,) = require_axes(self, shape, "field")
        doubling = np.tile(2.0 ** np.arange(self.bins - 1).clip(max=127), (fields, 1))
        initializer = keras.initializers.Constant(doubling)
        self.edges = self.add_weight("edges", doubling.shape, None, initializer, trainable=False)
        self.input_spec = keras.layers.InputSpec(shape=(None, fields))
        self.built = True

    def adapt(self, counts: ArrayLike) -> None:
        """Sets the edges to the quantiles of `counts`, which is [row, field]."""
        table = np.asarray(counts, np.float32)
        if not self.built:
            self.build(table.shape)
        self.edges.assign(BinEdges.fit((column[column > 0] for column in table.T), self.bins).edges)

    def call(self, counts: tf.Tensor) -> tf.Tensor:
        counts = tf.cast(counts, tf.float32)
        return find_bins(counts, counts > 0, self.edges)

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"bins": self.bins}


def find_bins(values: tf.Tensor, present: tf.Tensor, edges: tf.Tensor) -> tf.Tensor:
    """The bins of values [batch, field] among edges [field, edge]; 0 where not `present`."""
    # Some threads read subnormal numbers as zero, so no edge may lie among them.
    edges = tf.where(tf.abs(edges) < _SMALLEST_NORMAL, _SMALLEST_NORMAL, edges)
    below = tf.raw_ops.LowerBound(sorted_inputs=edges, values=tf.transpose(values))
    return tf.cast(tf.where(present, tf.transpose(below) + 1, 0), tf.uint8)


@dataclass(frozen=True)
class BinEdges:
    """For each field, in its own units: its edges, and a typical value per bin.

    Edges that a field doesn't need are infinite.
    """

    edges: Floats  # [field, bins - 1]
    typical: Floats  # [field, bins]

    @classmethod
    def fit(cls, fields: Iterable[NDArray[Any]], bins: int) -> "BinEdges":
        """Fits to each field's values, which leave out those that belong in bin 0."""
        columns = list(fields)
        edges = np.full((len(columns), bins - 1), np.inf, np.float32)
        typical = np.zeros((len(columns), bins), np.float32)
        for field, column in enumerate(columns):
            if len(column):
                own_edges, medians = _quantile_bins(column.astype(np.float32), bins)
                edges[field, : len(own_edges)] = own_edges
                typical[field] = np.pad(medians, (0, bins - len(medians)), "edge")
        return cls(edges, typical)


def _quantile_bins(column: Floats, bins: int) -> tuple[Floats, Floats]:
    """Edges halfway between observed values, and each bin's median."""
    values, counts = np.unique(column, return_counts=True)
    ranks = np.cumsum(counts)
    if len(values) <= bins:
        last_of_bin = np.arange(len(values) - 1)
    else:
        last_of_bin = np.unique(np.searchsorted(ranks, np.arange(1, bins) * len(column) / bins))
        last_of_bin = last_of_bin[last_of_bin < len(values) - 1]
    edges = values[last_of_bin] / 2 + values[last_of_bin + 1] / 2
    ends = np.concatenate([[0], ranks[last_of_bin], [len(column)]])
    return edges, values[np.searchsorted(ranks, (ends[:-1] + ends[1:]) / 2)]
