"""Equal-frequency binning: the first half of dense to sparse."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trinity_tf.backend import keras, tf

Floats = NDArray[np.float32]

_SMALLEST_NORMAL = np.finfo(np.float32).tiny


@dataclass(frozen=True)
class BinEdges:
    """For each field, in its own units: its edges, and a typical value per bin.

    Edges that a field doesn't need are infinite.
    """

    edges: Floats  # [field, bins - 1]
    typical: Floats  # [field, bins]

    @classmethod
    def fit(cls, columns: list[NDArray[Any]], bins: int) -> "BinEdges":
        """Fits to each field's values, leaving out those that belong in bin 0."""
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


class EqualFrequencyBins(keras.layers.Layer):
    """Maps values to bins: `1 + #{edges below x}`, or 0 where `x` is absent.

    Absent means zero for counts and NaN for attributes. Most counts are zero, which would collapse
    plain quantiles.

    The paper normalises first. That moves values and quantiles alike and so changes no bin, but a
    graph optimiser may round it differently and push a value over an edge. Comparisons are exact.

    Shapes: values and present [batch, field] → bins [batch, field], uint8.
    """

    def __init__(self, fitted: BinEdges, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        # Some threads read subnormal numbers as zero, so no edge may lie among them.
        self.edges = np.where(
            np.abs(fitted.edges) < _SMALLEST_NORMAL, _SMALLEST_NORMAL, fitted.edges
        )

    def call(self, values: tf.Tensor, present: tf.Tensor) -> tf.Tensor:
        below = tf.raw_ops.LowerBound(sorted_inputs=self.edges, values=tf.transpose(values))
        return tf.cast(tf.where(present, tf.transpose(below) + 1, 0), tf.uint8)
