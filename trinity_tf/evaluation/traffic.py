"""Summing a day's rows up by scenario, with all that the checks of its labels need."""

import math
from dataclasses import replace

import numpy as np
import polars as pl

from trinity_tf.evaluation.labels import SliceSummary
from trinity_tf.evaluation.metrics import Scored, slices

_TOP_ITEMS = 10


def describe(rows: pl.DataFrame, timezone: str, steady: str) -> dict[str, SliceSummary]:
    """`rows` have the log's required columns, `p_click`, and the column named by `steady`."""
    scored = Scored.of(rows["click"], rows["p_click"], rows["user_id"])
    table = rows.select(
        "timestamp",
        "user_id",
        "item_id",
        pl.col("click", steady).cast(pl.Float64),
        user=pl.Series(scored.user),
        hour=pl.col("timestamp").dt.convert_time_zone(timezone).dt.hour(),
    )
    summaries = {}
    for name, chosen in slices(rows["scenario"]).items():
        own = table.filter(chosen)
        summary = SliceSummary.of(scored.where(chosen), own[steady].to_numpy())
        visits = own.group_by("hour", "user", maintain_order=True).agg(pl.col("click").mean())
        by_item = own.group_by("item_id").agg(pl.col("click").sum())["click"]
        summaries[name] = replace(
            summary,
            guest_share=own["user_id"].null_count() / own.height,
            duplicate_share=1 - own.n_unique(["timestamp", "user_id", "item_id"]) / own.height,
            top_item_share=float(by_item.top_k(_TOP_ITEMS).sum()) / max(summary.clicks, 1),
            signal=round(max(_dependence(own, key) for key in ("user", "item_id")), 2),
            hourly_visits=tuple(np.bincount(visits["hour"], minlength=24).tolist()),
            hourly_clicks=tuple(np.bincount(visits["hour"], visits["click"], 24).round(3).tolist()),
        )
    return summaries


def _dependence(rows: pl.DataFrame, key: str) -> float:
    """In standard errors, how much more alike two labels are when they share the key."""
    groups = rows.group_by(key).agg(size=pl.len().cast(pl.Float64), clicks=pl.col("click").sum())
    size, clicks = groups["size"].to_numpy(), groups["clicks"].to_numpy()
    rate = clicks.sum() / size.sum()
    squares = clicks * (1 - rate) ** 2 + (size - clicks) * rate**2
    products = ((clicks - size * rate) ** 2 - squares).sum()
    error = rate * (1 - rate) * math.sqrt(2 * size @ (size - 1))
    return float(products / error) if error else 0
