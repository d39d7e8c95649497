"""Rows that share an `event_id`: the first is the impression, and the rest bring its outcome."""

import polars as pl

from trinity_tf.logs.parsing import FAULT
from trinity_tf.logs.timestamps import INSTANT

OUTCOME_SCHEMA = pl.Schema(
    {
        "event_id": pl.String(),
        "click": pl.Int8(),
        "click_timestamp": INSTANT,
        "duration_s": pl.Float64(),
    }
)


def without_repeats(log: pl.DataFrame) -> pl.DataFrame:
    """Keeps the earliest row of each `event_id`, with its repeats' outcome, and each with no id.

    A faulty row is never taken for a repeat, nor a sound row for the repeat of a faulty one.
    """
    if "event_id" not in log.columns:
        return log
    event = pl.when(_is_sound(log)).then("event_id")
    position = pl.int_range(pl.len())
    if not log.select(event.drop_nulls().is_duplicated().any()).item():
        return log
    is_first = event.is_null() | (position == pl.col("timestamp").arg_min()).over(event)
    first = log.select(is_first).to_series()
    if "click" not in log.columns:
        return log.filter(first)
    return with_later_outcomes(log.filter(first), log.filter(~first))


def with_later_outcomes(impressions: pl.DataFrame, repeats: pl.DataFrame) -> pl.DataFrame:
    outcomes = new_outcomes(repeats, impressions)
    return with_outcomes(_with_columns_for(impressions, outcomes).lazy(), outcomes.lazy()).collect()


def new_outcomes(repeats: pl.DataFrame, impressions: pl.DataFrame) -> pl.DataFrame:
    """The clicks and durations that `repeats` add to `impressions`, as `OUTCOME_SCHEMA`.

    The first value of each stands. A click with no time of its own happened at its row's time.
    """
    repeats = _with_outcome_columns(repeats.filter(_is_sound(repeats)))
    clicked = pl.col("click") == 1
    brought = repeats.group_by("event_id", maintain_order=True).agg(
        clicked=clicked.any(),
        clicked_at=pl.coalesce("click_timestamp", "timestamp").filter(clicked).first(),
        seconds=pl.col("duration_s").drop_nulls().first(),
    )
    known = _with_outcome_columns(impressions.filter(_is_sound(impressions)))
    both = brought.join(
        known.select("timestamp", *OUTCOME_SCHEMA), "event_id", maintain_order="left"
    )
    gains_click = pl.col("clicked") & (pl.col("click") == 0)
    is_later = pl.col("clicked_at") > pl.col("timestamp")
    # An impression's own row often holds 0 in place of a duration that is not yet known.
    lacks_duration = pl.col("duration_s").is_null() | (gains_click & (pl.col("duration_s") == 0))
    added = both.select(
        "event_id",
        click=pl.when(gains_click).then(pl.lit(1, pl.Int8)),
        click_timestamp=pl.when(gains_click & is_later).then("clicked_at"),
        duration_s=pl.when(lacks_duration).then("seconds"),
    )
    return added.filter(pl.col("click").is_not_null() | pl.col("duration_s").is_not_null())


def with_outcomes(rows: pl.LazyFrame, outcomes: pl.LazyFrame) -> pl.LazyFrame:
    """Writes `outcomes`, which has each `event_id` once, into the columns that `rows` has."""
    names = rows.collect_schema().names()
    labels = [name for name in OUTCOME_SCHEMA if name != "event_id" and name in names]
    later = outcomes.select("event_id", pl.col(labels).name.prefix("__later_"))
    joined = rows.join(later, "event_id", "left", maintain_order="left")
    updated = (pl.coalesce(f"__later_{name}", name).alias(name) for name in labels)
    return joined.with_columns(updated).select(names)


def _is_sound(rows: pl.DataFrame) -> pl.Expr:
    return pl.col(FAULT).is_null() if FAULT in rows.columns else pl.col("timestamp").is_not_null()


def _with_outcome_columns(rows: pl.DataFrame) -> pl.DataFrame:
    missing = {name: dtype for name, dtype in OUTCOME_SCHEMA.items() if name not in rows.columns}
    return rows.with_columns(pl.lit(None, dtype).alias(name) for name, dtype in missing.items())


def _with_columns_for(rows: pl.DataFrame, outcomes: pl.DataFrame) -> pl.DataFrame:
    """A log gains a `click_timestamp` only if some click needs it."""
    if "click_timestamp" in rows.columns or not outcomes["click_timestamp"].count():
        return rows
    return rows.with_columns(click_timestamp=pl.lit(None, INSTANT))
