"""Computes TFDV statistics for the day, overall and by scenario."""

import datetime as dt
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from trinity_tf.components.artifacts import ALL_ROWS, SLICE_PREFIX, Events, Examples, Statistics
from trinity_tf.components.base import Component, Context
from trinity_tf.engines.identities import anonymise
from trinity_tf.engines.summaries import add_aligned_histograms, summary
from trinity_tf.engines.tfdv import statistics_in_memory, statistics_pb2
from trinity_tf.engines.tfdv_beam import statistics_on_beam
from trinity_tf.runs.inbox import DAY
from trinity_tf.schema.features import is_cell

_MAX_ROWS = 100_000
_MAX_COUNT_ROWS, _MAX_SLICE_COUNT_ROWS = 20_000, 5_000
_MAX_SLICES = 20
_MIN_SLICE_ROWS = 100
_BUCKETS = 10


@dataclass
class StatisticsGen(Component):
    """The log's columns and the counts get statistics, overall and for the largest scenarios.

    On Beam, TFDV's cover every row; on this machine a large day is sampled evenly. With
    `detailed=False` only what validation needs is computed.
    """

    label = "statistics"

    detailed: bool = True

    def run(self, context: Context, out: Path, events: Events, examples: Examples) -> Statistics:
        own_day = context.day if events.late_rows and events.rows else None
        log, options = _log_columns(events, examples, own_day), context.config.scale.beam
        sample = _sample(log, events.rows or events.late_rows, _MAX_ROWS)
        scenarios = _largest_scenarios(sample) if self.detailed else []
        samples = {name: rows.collect() for name, rows in _slices(sample, scenarios).items()}
        if options is None:
            found = [statistics_in_memory(rows, _BUCKETS) for rows in samples.values()]
        else:
            tables = _slices(log, scenarios).values()
            found = statistics_on_beam(options, [(rows, _BUCKETS) for rows in tables], out)
        datasets = dict(zip(samples, found, strict=True))
        for name, dataset in datasets.items():
            dataset.name = name
            if self.detailed:
                add_aligned_histograms(dataset, samples[name])
        if self.detailed:
            for name, counts in _count_samples(examples, scenarios).items():
                datasets[name].features.extend(summary(column) for column in counts)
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


def _largest_scenarios(log: pl.LazyFrame) -> list[str]:
    sizes = log.group_by("scenario").len().drop_nulls().filter(pl.col("len") >= _MIN_SLICE_ROWS)
    sizes = sizes.sort(["len", "scenario"], descending=[True, False]).head(_MAX_SLICES)
    return sizes.collect()["scenario"].to_list()


def _slices(log: pl.LazyFrame, scenarios: list[str]) -> dict[str, pl.LazyFrame]:
    parts = {SLICE_PREFIX + name: log.filter(scenario=name).drop("scenario") for name in scenarios}
    return {ALL_ROWS: log} | parts


def _count_samples(examples: Examples, scenarios: list[str]) -> dict[str, pl.DataFrame]:
    """Even samples of the counts, of all rows and of each scenario's, from one pass."""
    rows = examples.scan()
    cells = [name for name in rows.collect_schema() if is_cell(name)]
    sizes = dict(rows.group_by("scenario").len().collect(engine="streaming").iter_rows())
    if not sizes:
        return {}
    step = sum(sizes.values()) // _MAX_COUNT_ROWS + 1
    steps = {name: size // _MAX_SLICE_COUNT_ROWS + 1 for name, size in sizes.items()}
    in_whole = pl.col("row") % step == 0
    in_slice = pl.col("row").hash() % pl.col("scenario").replace_strict(steps) == 0
    rows = rows.select("scenario", *cells).with_row_index("row")
    chosen = rows.filter(in_whole | in_slice).collect(engine="streaming")
    samples = {ALL_ROWS: chosen.filter(in_whole)}
    samples |= {SLICE_PREFIX + name: chosen.filter(in_slice, scenario=name) for name in scenarios}
    return {name: sample.select(cells) for name, sample in samples.items() if sample.height}
