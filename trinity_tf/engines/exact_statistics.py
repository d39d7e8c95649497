"""What TFDV needs to hold every row to a schema.

TFDV judges statistics and never sees a row. Those for the reports won't do: they come from a sample
or from sketches, and list only the commonest values, which are all that it checks against a domain.
"""

from typing import Any

import polars as pl

from trinity_tf.engines.tfdv import schema_pb2, statistics_pb2

_Feature = statistics_pb2.FeatureNameStatistics


def exact_statistics(rows: pl.LazyFrame, schema: Any) -> Any:
    """Statistics of the schema's columns. An empty one is left out, which TFDV reads as gone."""
    result = statistics_pb2.DatasetFeatureStatisticsList()
    dataset = result.datasets.add(num_examples=rows.select(pl.len()).collect().item())
    columns = rows.collect_schema()
    for name, declared in {feature.name: feature for feature in schema.feature}.items():
        if name in columns:
            cells = rows.select(name).collect().to_series()
            if cells.count():
                dataset.features.append(_summary(cells, declared))
    return result


def _summary(cells: pl.Series, declared: Any) -> Any:
    values = _as_declared(cells.drop_nulls(), declared.type)
    feature = _Feature(path={"step": [cells.name]})
    if values.dtype == pl.String:
        feature.type = _Feature.STRING
    else:
        feature.type = _Feature.INT if values.dtype.is_integer() else _Feature.FLOAT

    if feature.type == _Feature.STRING or declared.int_domain.is_categorical:
        stats = feature.string_stats
        stats.unique = values.n_unique()
        if declared.WhichOneof("domain_info"):
            for label, count in values.cast(pl.String).rename("label").value_counts().iter_rows():
                stats.rank_histogram.buckets.add(label=label, sample_count=count)
    else:
        stats = feature.num_stats
        stats.min, stats.max, stats.median = values.min(), values.max(), values.median()
        if declared.HasField("bool_domain"):  # TFDV looks for a bucket between 0 and 1.
            for fraction in values.filter(values.is_between(0, 1, closed="none")).head(1):
                buckets = stats.histograms.add(type=statistics_pb2.Histogram.QUANTILES).buckets
                buckets.add(low_value=fraction, high_value=fraction, sample_count=1)

    common = stats.common_stats
    common.num_non_missing = common.tot_num_values = len(values)
    common.num_missing = cells.null_count()
    common.min_num_values = common.max_num_values = common.avg_num_values = 1
    return feature


def _as_declared(values: pl.Series, declared_type: int) -> pl.Series:
    """The declared type if every value has it; one stray word leaves the column text."""
    if declared_type not in (schema_pb2.INT, schema_pb2.FLOAT):
        return values.cast(pl.String)
    numbers = values.to_physical().cast(pl.Float64, strict=False).fill_nan(None)
    if numbers.has_nulls():
        return values.cast(pl.String)
    integers = numbers.cast(pl.Int64, strict=False)
    is_whole = integers.cast(pl.Float64).eq_missing(numbers).all()
    return integers if declared_type == schema_pb2.INT and is_whole else numbers
