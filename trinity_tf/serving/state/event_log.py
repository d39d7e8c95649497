"""A log's rows as a batch of events."""

import polars as pl

from trinity_tf.features.layout import with_card_type
from trinity_tf.logs.values import as_text
from trinity_tf.schema.attributes import PREFIXES
from trinity_tf.schema.columns import POSITION, STANDARD, is_attribute
from trinity_tf.schema.tasks import CLICK, time_column
from trinity_tf.serving.state.batches import (
    NO_ATTRIBUTES,
    NO_POSITION,
    ByColumn,
    EventBatch,
    Outcome,
)


def as_batch(log: pl.DataFrame, seeded: bool = False) -> EventBatch:
    """Rows of a log that have an `event_id`."""

    def attributes(side: str) -> pl.Expr:
        columns = [
            as_text(log[n]) for n in sorted(log.columns) if is_attribute(n) and n.startswith(side)
        ]
        return (
            pl.struct(columns).struct.json_encode() if columns else pl.lit(NO_ATTRIBUTES)
        ).alias(side)

    impressions = with_card_type(log).select(
        "event_id",
        pl.col("timestamp").to_physical(),
        pl.col("user_id").fill_null(""),
        *("item_id", "scenario", "card_type"),
        _optional(log, "request_id").fill_null(""),
        *map(attributes, PREFIXES),
        _optional(log, POSITION).fill_null(NO_POSITION),
        pl.lit("").alias("variant"),
        pl.lit(None).alias("score"),
    )
    return EventBatch(
        ByColumn([column.to_list() for column in impressions]), _outcomes(log), seeded
    )


def _outcomes(log: pl.DataFrame) -> list[Outcome]:
    reactions = reaction_columns(log)
    times = [pl.when(pl.col(name) == 1).then(_time(log, name)).alias(name) for name in reactions]
    outcomes = log.select(
        "event_id",
        (pl.col(CLICK) == 1).fill_null(False),
        _time(log, CLICK),
        _optional(log, "duration_s"),
        *times,
    ).filter(pl.col(CLICK) | pl.any_horizontal(pl.col("duration_s", *reactions).is_not_null()))
    return [
        Outcome(event_id, click, time, seconds, _present(reactions, reacted))
        for event_id, click, time, seconds, *reacted in outcomes.rows()
    ]


def reaction_columns(log: pl.DataFrame) -> list[str]:
    """Told by their type, because a model that is restored may count some that no config names."""
    flags = (name for name, dtype in log.schema.items() if dtype == pl.Int8)
    return [name for name in flags if name not in STANDARD and not is_attribute(name)]


def _present(names: list[str], times: list[int | None]) -> dict[str, int]:
    return {name: time for name, time in zip(names, times, strict=True) if time is not None}


def _time(log: pl.DataFrame, outcome: str) -> pl.Expr:
    return _optional(log, time_column(outcome)).cast(pl.Int64).fill_null(0)


def _optional(log: pl.DataFrame, name: str) -> pl.Expr:
    return pl.col(name) if name in log.columns else pl.lit(None).alias(name)
