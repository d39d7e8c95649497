"""Rows that share an `event_id`."""

import polars as pl


def without_repeats(log: pl.DataFrame) -> pl.DataFrame:
    """Keeps the first row of each `event_id`, and every row that has none."""
    if "event_id" not in log.columns:
        return log
    return log.filter(pl.col("event_id").is_null() | pl.col("event_id").is_first_distinct())
