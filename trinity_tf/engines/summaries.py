"""Statistics of numeric columns in TFDV's format, with histograms that can be laid side by side.

TFDV cuts each day's own range into buckets, so no two days share them. Here a value's bucket
depends on the value alone. It is also fast enough for every count in every scenario.
"""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from tensorflow_metadata.proto.v0 import statistics_pb2

from trinity_tf.schema.features import is_cell
from trinity_tf.schema.glossary import TASTE, family_of

ALIGNED = "aligned"  # The histogram's name.

_FEW_VALUES = 50  # Each has a bucket of its own.

_Feature = statistics_pb2.FeatureNameStatistics


def summary(column: pl.Series) -> Any:
    """Of a column of counts, which are never missing."""
    values = np.sort(column.to_numpy())
    feature = _Feature(path={"step": [column.name]}, type=_Feature.INT)
    stats = feature.num_stats
    stats.min, stats.median, stats.max = values[0], values[len(values) // 2], values[-1]
    stats.mean, stats.std_dev = values.mean(), values.std()
    stats.num_zeros = len(values) - np.count_nonzero(values)
    common = stats.common_stats
    common.num_non_missing = common.tot_num_values = len(values)
    common.min_num_values = common.max_num_values = common.avg_num_values = 1
    _add_histogram(feature, values)
    return feature


def add_aligned_histograms(dataset: Any, rows: pl.DataFrame) -> None:
    """To each numeric feature of `dataset` that is a column of `rows`."""
    columns = set(rows.columns)
    for feature in dataset.features:
        name = feature.path.step[0]
        if feature.HasField("num_stats") and name in columns and rows[name].count():
            _add_histogram(feature, np.sort(rows[name].drop_nulls().to_numpy()))


def _add_histogram(feature: Any, ascending: NDArray) -> None:
    starts = _bucket_starts(feature.path.step[0], ascending.astype(np.float64))
    lows, first, sizes = np.unique(starts, return_index=True, return_counts=True)
    highs = ascending[first + sizes - 1]
    buckets = feature.num_stats.histograms.add(name=ALIGNED).buckets
    for low, high, size in zip(lows.tolist(), highs.tolist(), sizes.tolist(), strict=True):
        buckets.add(low_value=low, high_value=high, sample_count=size)


def _bucket_starts(name: str, ascending: NDArray[np.float64]) -> NDArray[np.float64]:
    """A count is rounded down to a power of two, and any other number to two digits."""
    if is_cell(name) and family_of(name) != TASTE:
        _, exponents = np.frexp(ascending)
        return np.where(ascending > 0, np.ldexp(0.5, exponents), 0)
    if not is_cell(name) and np.count_nonzero(np.diff(ascending)) < _FEW_VALUES:
        return ascending
    sizes = np.where(ascending == 0, 1, np.abs(ascending))
    steps = 10 ** (np.floor(np.log10(sizes)) - 1)
    return np.floor(np.round(ascending / steps, 9)) * steps
