"""Attributes that were computed from the clicks they are meant to predict."""

import re

import polars as pl

from trinity_tf.evaluation.metrics import Scored, auc

_MIN_CLASS = 30
_MAX_ROWS = 100_000
_MAX_AUC = 0.97
_MAX_LEVELS = 20
_SURELY_SOME_CLICKS = 15


def giveaway(rows: pl.DataFrame, name: str, is_numeric: bool) -> str | None:
    """How the attribute `name` gives the click away, if it does. `rows` are in time order."""
    owner = "user_id" if name.startswith("user_") else "item_id"
    value = pl.col(name).cast(pl.Float64, strict=False) if is_numeric else pl.col(name)
    rows = rows.head(_MAX_ROWS).select("click", "scenario", value=value, owner=owner)
    if min(rows["click"].sum(), rows.height - rows["click"].sum()) < _MIN_CLASS:
        return None
    value = pl.col("value")
    if is_numeric:
        if _separates(rows, value.fill_null(value.min() - 1)):
            return "it alone tells clicks from non-clicks"
        if _separates(rows, value.diff().over("owner").fill_null(0)):
            return "it changes on the very row that is clicked"
        if _covers_todays_clicks(rows, named_so=bool(re.search(r"click|(^|_)ctr", name))):
            return "it already seems to include the day's clicks"
    elif rows["value"].n_unique() <= _MAX_LEVELS and _separates(
        rows, pl.col("click").mean().over(value)
    ):
        return "it alone tells clicks from non-clicks"
    return None


def _separates(rows: pl.DataFrame, score: pl.Expr) -> bool:
    scores = rows.select(score).to_series()
    area = auc(Scored.of(rows["click"], scores, pl.zeros(rows.height, eager=True))).value
    return max(area, 1 - area) > _MAX_AUC


def _covers_todays_clicks(rows: pl.DataFrame, named_so: bool) -> bool:
    """A past total falls short of today's clicks somewhere; one from the future never does.

    Nor does any large number, so it also takes a telling name, or zeros that are never clicked.
    """
    owners = rows.group_by("owner").agg(pl.col("click").sum(), pl.col("value").fill_null(0).max())
    value, is_count = owners["value"], (owners["value"] % 1 == 0).all()
    if not (value >= owners["click"] if is_count else (value > 0) | (owners["click"] == 0)).all():
        return False
    at_zero = pl.col("click").mean().over("scenario").filter(pl.col("value") == 0).sum()
    return named_so or (value.n_unique() > 3 and rows.select(at_zero).item() >= _SURELY_SOME_CLICKS)
