"""Computes TFDV statistics for the day, overall and by scenario."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from trinity_tf.components.artifacts import ALL_ROWS, SLICE_PREFIX, Events, Examples, Statistics
from trinity_tf.components.base import Component, Context
from trinity_tf.components.tfdv import generate_statistics_in_memory, statistics_pb2, tfdv
from trinity_tf.features.cells import is_cell

_MAX_ROWS = 100_000
_MAX_COUNT_ROWS = 20_000
_MAX_SLICES = 8
_MIN_SLICE_ROWS = 100


@dataclass
class StatisticsGen(Component):
    """The log's columns get statistics overall and for the largest scenarios; the counts overall.

    A large day is sampled evenly. With `detailed=False` only what validation needs is computed.
    """

    label = "statistics"

    detailed: bool = True

    def run(self, context: Context, out: Path, events: Events, examples: Examples) -> Statistics:
        names = ["user_id", "item_id", "scenario", "card_type", "click", "duration_s"]
        numbers = [pl.col(name).cast(pl.Float64, strict=False) for name in examples.numeric]
        numbers = [
            pl.when(x.cast(pl.Float32).is_finite()).then(x) for x in numbers
        ]  # As the model.
        table = events.scan().select(*names, *numbers, *examples.categorical)
        rows = _sample(table, events.rows + events.late_rows, _MAX_ROWS)
        result = statistics_pb2.DatasetFeatureStatisticsList()
        result.datasets.append(_statistics(rows, ALL_ROWS))
        if self.detailed:
            cells = [name for name in examples.scan().collect_schema() if is_cell(name)]
            counts = _sample(
                examples.scan().select(cells), sum(examples.rows.values()), _MAX_COUNT_ROWS
            )
            result.datasets[0].features.extend(_count_statistics(counts))
            sizes = rows["scenario"].drop_nulls().value_counts()
            sizes = sizes.sort(["count", "scenario"], descending=[True, False]).head(_MAX_SLICES)
            for name in sizes.filter(pl.col("count") >= _MIN_SLICE_ROWS)["scenario"]:
                part = rows.filter(pl.col("scenario") == name).drop("scenario")
                result.datasets.append(_statistics(part, SLICE_PREFIX + name))
        (out / "statistics.pb").write_bytes(result.SerializeToString())
        return Statistics(sampled_rows=rows.height)


def _sample(rows: pl.LazyFrame, size: int, limit: int) -> pl.DataFrame:
    return rows.gather_every(size // limit + 1).collect(engine="streaming")


def _count_statistics(counts: pl.DataFrame) -> list[Any]:
    """TFDV's time goes by columns × buckets, so these get few, and all-zero ones share a result."""
    zero = [column.name for column in counts if not column.max()]
    features = list(_statistics(counts.drop(zero[1:]), "", buckets=4).features)
    for template in [feature for feature in features if feature.path.step[0] in zero]:
        for name in zero[1:]:
            features.append(statistics_pb2.FeatureNameStatistics())
            features[-1].CopyFrom(template)
            features[-1].path.step[0] = name
    return features


def _statistics(rows: pl.DataFrame, name: str, buckets: int = 10) -> Any:
    """A column with no values is left out, which TFDV reads as the column being gone."""
    filled = {column.name: _as_lists(column) for column in rows if column.count()}
    dataset = statistics_pb2.DatasetFeatureStatistics(num_examples=rows.height)
    if filled:
        batch = pa.RecordBatch.from_arrays(list(filled.values()), list(filled))
        options = tfdv.StatsOptions(
            num_top_values=10,
            num_rank_histogram_buckets=100,
            num_histogram_buckets=buckets,
            num_quantiles_histogram_buckets=buckets,
        )
        dataset = generate_statistics_in_memory(batch, options).datasets[0]
    dataset.name = name
    return dataset


def _as_lists(column: pl.Series) -> pa.Array:
    """TFDV takes each cell as a list of one value, or null."""
    present = column.is_not_null().to_numpy()
    values = column.drop_nulls().rechunk()
    values = values.cast(pl.Int64) if values.dtype.is_integer() else values
    offsets = np.concatenate([[0], np.cumsum(present)])
    starts = pa.array(offsets, mask=np.append(~present, False))
    return pa.LargeListArray.from_arrays(
        starts, values.to_arrow(compat_level=pl.CompatLevel.oldest())
    )
