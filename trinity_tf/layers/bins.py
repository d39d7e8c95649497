"""Batch normalisation and equal-frequency binning: the first half of dense to sparse."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trinity_tf.backend import keras, tf

Floats = NDArray[np.float32]


@dataclass(frozen=True)
class BinEdges:
    """For each field: its moments, its edges in normalised units, and a typical value per bin.

    Edges that a field doesn't need are infinite.
    """

    mean: Floats  # [field]
    scale: Floats  # [field]
    edges: Floats  # [field, bins - 1]
    typical: Floats  # [field, bins], in the field's own units

    @classmethod
    def fit(cls, columns: list[NDArray[Any]], bins: int) -> "BinEdges":
        """Fits to each field's values, leaving out those that belong in bin 0."""
        fitted = cls(
            np.zeros(len(columns), np.float32),
            np.ones(len(columns), np.float32),
            np.full((len(columns), bins - 1), np.inf, np.float32),
            np.zeros((len(columns), bins), np.float32),
        )
        for field, column in enumerate(columns):
            if not len(column):
                continue
            values, counts = np.unique(column.astype(np.float32), return_counts=True)
            mean, scale = column.mean(dtype=np.float64), column.std(dtype=np.float64) or 1
            ranks = np.cumsum(counts)
            last = np.unique(np.searchsorted(ranks, np.arange(1, bins) * len(column) / bins))
            last = (
                np.arange(len(values) - 1) if len(values) <= bins else last[last < len(values) - 1]
            )
            # Halfway between two observed values, so that rounding cannot move a value across.
            edges = values[last] / 2 + values[last + 1] / 2
            ends = np.concatenate([[0], ranks[last], [len(column)]])
            typical = values[np.searchsorted(ranks, (ends[:-1] + ends[1:]) / 2)]
            fitted.mean[field], fitted.scale[field] = mean, scale
            fitted.edges[field, : len(edges)] = (edges - mean) / scale
            fitted.typical[field] = np.pad(typical, (0, bins - len(typical)), "edge")
        return fitted


class EqualFrequencyBins(keras.layers.Layer):
    """Maps values to bins: `1 + #{edges below (x - mean) / scale}`, or 0 where `x` is absent.

    Absent means zero for counts and NaN for attributes. Most counts are zero, which would collapse
    plain quantiles. The moments are those of the training rows, never of the batch at hand, so one
    row's result doesn't depend on another's.

    Shapes: values and present [batch, field] → bins [batch, field], uint8.
    """

    def __init__(self, fitted: BinEdges, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.fitted = fitted

    def call(self, values: tf.Tensor, present: tf.Tensor) -> tf.Tensor:
        normalised = tf.transpose((values - self.fitted.mean) / self.fitted.scale)
        below = tf.raw_ops.LowerBound(sorted_inputs=self.fitted.edges, values=normalised)
        return tf.cast(tf.where(present, tf.transpose(below) + 1, 0), tf.uint8)
