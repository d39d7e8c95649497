"""TensorFlow Data Validation, imported quietly, with its input and its statistics on disk."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from trinity_tf.backend import silenced
from trinity_tf.engines.identities import anonymise
from trinity_tf.schema.features import is_cell

with silenced():
    import tensorflow_data_validation as tfdv
    from tensorflow_data_validation.statistics import stats_impl
    from tensorflow_metadata.proto.v0 import anomalies_pb2, schema_pb2, statistics_pb2

__all__ = ["anomalies_pb2", "schema_pb2", "statistics_pb2", "tfdv"]


@dataclass(frozen=True)
class Summariser:
    """TFDV's generators. `sketched` estimates the commonest values, and the number of them."""

    buckets: int
    sketched: bool = False

    def summarise(self, rows: pl.DataFrame) -> list[Any]:
        """A column with no values is left out, which TFDV reads as the column being gone."""
        filled = {column.name: _as_lists(column) for column in rows if column.count()}
        batch = pa.RecordBatch.from_arrays(list(filled.values()), list(filled))
        return [g.compact(g.add_input(g.create_accumulator(), batch)) for g in self._generators()]

    def finish(self, summaries: Iterable[list[Any]]) -> Any:
        """The statistics of all the rows that were summarised."""
        generators = self._generators()

        def merged(*pair: list[Any]) -> list[Any]:
            return [
                g.merge_accumulators(parts) for g, *parts in zip(generators, *pair, strict=True)
            ]

        found = stats_impl.extract_statistics_output(reduce(merged, summaries), generators).datasets
        return found[0] if found else statistics_pb2.DatasetFeatureStatistics()

    def _generators(self) -> list[Any]:
        options = tfdv.StatsOptions(
            num_top_values=10,
            num_rank_histogram_buckets=100,
            num_histogram_buckets=self.buckets,
            num_quantiles_histogram_buckets=self.buckets,
            experimental_use_sketch_based_topk_uniques=self.sketched,
        )
        return stats_impl.get_generators(options, in_memory=True)


def statistics_in_memory(rows: pl.DataFrame, buckets: int) -> Any:
    summariser = Summariser(buckets)
    return summariser.finish([summariser.summarise(rows)])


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


def log_statistics(folder: Path) -> Any:
    """A day's statistics for all rows and the log's own columns, which is what a schema covers.

    The counts are left out: they follow from the log, and they drift while their windows fill.
    """
    stored = statistics_pb2.DatasetFeatureStatisticsList.FromString(
        (folder / "statistics.pb").read_bytes()
    )
    overall = stored.datasets[0]
    features = [feature for feature in overall.features if not is_cell(feature.path.step[0])]
    result = statistics_pb2.DatasetFeatureStatisticsList()
    result.datasets.add(num_examples=overall.num_examples, features=features)
    anonymise(result)  # Earlier releases stored users' ids.
    return result
