"""Telling rows that are already stored from new ones."""

from typing import Literal

import polars as pl

KEY = ["timestamp", "user_id", "item_id", "scenario"]
GUEST_KEY = ["timestamp", "item_id", "scenario"]  # What even a row with no user has.

_NTH = "__nth"


def unmatched(rows: pl.DataFrame, known: pl.DataFrame, key: list[str] = KEY) -> pl.DataFrame:
    """The `rows` that `known` lacks."""
    return _match(rows, known.select(key), key, "anti") if known.height and rows.height else rows


def with_known_labels(rows: pl.DataFrame, known: pl.DataFrame) -> pl.DataFrame:
    """Gives unlabelled `rows` the labels that they have in `known`, where they are in it."""
    labels = ["click", "click_timestamp", "duration_s"]
    return _match(rows.drop(labels, strict=False), known.select(*KEY, *labels), KEY, "left")


def _match(
    rows: pl.DataFrame, known: pl.DataFrame, key: list[str], how: Literal["anti", "left"]
) -> pl.DataFrame:
    """Identical rows all count, so they are matched one for one."""
    left, right = (
        x.with_columns(pl.int_range(pl.len()).over(key).alias(_NTH)) for x in (rows, known)
    )
    return left.join(right, [*key, _NTH], how, nulls_equal=True, maintain_order="left").drop(_NTH)


def readable(events: pl.DataFrame) -> pl.DataFrame:
    """The events that enter the counts. One whose label is unreadable is still a view."""
    return events.drop_nulls(GUEST_KEY)
