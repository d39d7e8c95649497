"""Computes TFDV statistics for the day, overall and by scenario."""

import datetime as dt
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from trinity_tf.components.artifacts import ALL_ROWS, SLICE_PREFIX, Events, Examples, Statistics
from trinity_tf.components.base import Component, Context
from trinity_tf.engines.identities import anonymise
from trinity_tf.engines.tfdv import statistics_in_memory, statistics_pb2
from trinity_tf.engines.tfdv_beam import statistics_on_beam
from trinity_tf.runs.inbox import DAY
from trinity_tf.schema.features import is_cell

_MAX_ROWS = 100_000
_MAX_COUNT_ROWS = 20_000
_MAX_SLICES = 8
_MIN_SLICE_ROWS = 100
_BUCKETS, _COUNT_BUCKETS = 10, 4  # TFDV's time goes by columns × buckets, and the counts are many.
_COUNTS = "counts"


@dataclass
class StatisticsGen(Component):
    """The log's columns get statistics overall and for the largest scenarios; the counts overall.

    On Beam they cover every row; on this machine a large day is sampled evenly. With
    `detailed=False` only what validation needs is computed.
    """

    label = "statistics"

    detailed: bool = True

    def run(self, context: Context, out: Path, events: Events, examples: Examples) -> Statistics:
        log = _log_columns(
            events, examples, context.day if events.late_rows and events.rows else None
        )
        counts = examples.scan().select(n for n in examples.scan().collect_schema() if is_cell(n))
        options = context.config.scale.beam
        if options is None:
            log = _sample(log, events.rows or events.late_rows, _MAX_ROWS)
        tables = {ALL_ROWS: (log, _BUCKETS)}
        if self.detailed:
            for name in _largest_scenarios(log):
                part = log.filter(pl.col("scenario") == name).drop("scenario")
                tables[SLICE_PREFIX + name] = part, _BUCKETS
            if options is None:
                counts = _sample(counts, sum(examples.rows.values()), _MAX_COUNT_ROWS)
            largest = counts.max().collect(engine="streaming")
            zero = [column.name for column in largest if not column[0]]
            tables[_COUNTS] = counts.drop(zero[1:]), _COUNT_BUCKETS

        if options is None:
            found = [statistics_in_memory(rows.collect(), n) for rows, n in tables.values()]
        else:
            found = statistics_on_beam(options, list(tables.values()), out)
        datasets = dict(zip(tables, found, strict=True))
        if self.detailed:
            datasets[ALL_ROWS].features.extend(_with_copies(datasets.pop(_COUNTS).features, zero))
        for name, dataset in datasets.items():
            dataset.name = name
        result = statistics_pb2.DatasetFeatureStatisticsList(datasets=datasets.values())
        anonymise(result)
        (out / "statistics.pb").write_bytes(result.SerializeToString())
        return Statistics(sampled_rows=datasets[ALL_ROWS].num_examples)


def late_statistics(events: Events, examples: Examples, day: dt.date, rows: int) -> Any:
    """What validation needs, of the `rows` that came late for an earlier day."""
    log = _sample(_log_columns(events, examples, day), rows, _MAX_ROWS).collect()
    found = statistics_in_memory(log, _BUCKETS)
    result = statistics_pb2.DatasetFeatureStatisticsList(datasets=[found])
    anonymise(result)
    return result


def _log_columns(events: Events, examples: Examples, day: dt.date | None) -> pl.LazyFrame:
    rows = events.scan().filter(pl.col(DAY) == day) if day else events.scan()
    names = ["user_id", "item_id", "scenario", "card_type", "click", "duration_s"]
    found = examples.attributes
    texts = found.of("category", "tags", "text", "time")
    vectors = (_vector(name, found.sizes[name]) for name in found.of("vector"))
    return rows.select(*names, *map(_number, found.numeric), *texts, *vectors)


def _vector(name: str, size: int) -> pl.Expr:
    """Its presence alone."""
    return pl.when(pl.col(name).is_not_null()).then(pl.lit(f"{size} numbers")).alias(name)


def _number(name: str) -> pl.Expr:
    """As the model reads it."""
    value = pl.col(name).cast(pl.Float64, strict=False)
    return pl.when(value.cast(pl.Float32).is_finite()).then(value)


def _sample(rows: pl.LazyFrame, size: int, limit: int) -> pl.LazyFrame:
    return rows.gather_every(size // limit + 1).collect(engine="streaming").lazy()


def _largest_scenarios(log: pl.LazyFrame) -> pl.Series:
    sizes = log.group_by("scenario").len().drop_nulls().filter(pl.col("len") >= _MIN_SLICE_ROWS)
    sizes = sizes.sort(["len", "scenario"], descending=[True, False]).head(_MAX_SLICES)
    return sizes.collect(engine="streaming")["scenario"]


def _with_copies(features: Any, zero: list[str]) -> Iterator[Any]:
    """The counts that are zero throughout share the result of the first of them."""
    for feature in features:
        yield feature
        for name in zero[1:] if feature.path.step[0] in zero[:1] else ():
            copy = deepcopy(feature)
            copy.path.step[0] = name
            yield copy
