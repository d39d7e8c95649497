"""Attributes that were computed from the clicks they are meant to predict.

Only values count. An attribute's name says nothing, not even whether it follows users or items.
"""

from collections.abc import Collection, Mapping

import numpy as np
import polars as pl
from scipy.special import bdtr

from trinity_tf.evaluation.metrics import Scored, auc
from trinity_tf.features.attributes import Attributes
from trinity_tf.logs.content import read_times
from trinity_tf.schema.attributes import Kind

_OWNERS = ("user_id", "item_id")
_MIN_CLASS = 30
_MAX_ROWS = 100_000
_ENOUGH_OWNERS = 2000
_MAX_AUC = 0.97
_MAX_LEVELS = 20
_LOG_OF_NO_ACCIDENT = -12  # A chance of 6 in a million.
_MIN_TOTALS = 3  # Distinct values. A flag that is off where nobody can click is honest.
_MIN_RATES = 10  # Distinct values.
_MIN_MIXED_OWNERS = 30
_TOO_LITTLE_SCATTER, _USUAL_SCATTER = 0.1, 0.5  # As shares of what chance alone gives.


def find_leaks(
    rows: pl.DataFrame, attributes: Attributes, trusted: Collection[str], known: Mapping[str, str]
) -> dict[str, str]:
    """How each attribute that leaks does so. A `known` one leaks even if these rows hide it."""
    found = {
        name: known.get(name) or _giveaway_of(kind, rows, name)
        for name, kind in attributes.kinds.items()
        if name not in trusted
    }
    return {name: how for name, how in found.items() if how}


def _giveaway_of(kind: Kind, rows: pl.DataFrame, name: str) -> str | None:
    if kind == "time":  # Such as that of the last click, written over at each.
        rows = rows.with_columns(pl.Series(name, read_times(rows[name], "UTC")))
    return giveaway(rows, name, is_numeric=kind in ("number", "time"))


def giveaway(rows: pl.DataFrame, name: str, is_numeric: bool) -> str | None:
    """How the attribute `name` gives the click away, if it does. `rows` are in time order."""
    value = pl.col("value")
    rows = rows.select("click", "scenario", *_OWNERS, value=name)
    if not is_numeric:
        first = rows.head(_MAX_ROWS)
        has_few_levels = first["value"].n_unique() <= _MAX_LEVELS
        if has_few_levels and _separates(first, pl.col("click").mean().over(value)):
            return "it alone tells clicks from non-clicks"
        return None

    rows = rows.with_columns(value.cast(pl.Float64, strict=False).fill_nan(None))
    if _separates(rows.head(_MAX_ROWS), value.fill_null(value.min() - 1)):
        return "it alone tells clicks from non-clicks"
    for owner in _OWNERS:
        owned = _of_some_owners(rows, owner)
        changes = owned.head(_MAX_ROWS).with_columns(value.diff().over(owner))
        if _separates(changes.filter(~pl.col(owner).is_first_distinct()), value.fill_null(0)):
            return "it changes on the very row that is clicked"
        if _has_both_classes(owned):
            owners = _by_owner(owned, owner)
            if _covers_the_clicks(owners) or _follows_the_rate(owners):
                return "it already seems to include the day's clicks"
    return None


def _of_some_owners(rows: pl.DataFrame, owner: str) -> pl.DataFrame:
    """A large day is thinned by whole owners, so that totals hold. Guests are not one user."""
    owners = rows[owner].head(_MAX_ROWS).n_unique()
    one_in = max(min(rows.height // _MAX_ROWS, owners // _ENOUGH_OWNERS), 1)
    return rows.filter(pl.col(owner).is_not_null(), pl.col(owner).hash() % one_in == 0)


def _has_both_classes(rows: pl.DataFrame) -> bool:
    clicks = rows["click"].sum()
    return min(clicks, rows.height - clicks) >= _MIN_CLASS


def _separates(rows: pl.DataFrame, score: pl.Expr) -> bool:
    if not _has_both_classes(rows):
        return False
    scores = rows.select(score).to_series()
    area = auc(Scored.of(rows["click"], scores, pl.zeros(rows.height, eager=True))).value
    return max(area, 1 - area) > _MAX_AUC


def _by_owner(rows: pl.DataFrame, owner: str) -> pl.DataFrame:
    """Each owner's views and clicks, the clicks that its scenarios lead us to expect, and a value.

    That is its lowest: an honest running total reaches the day's clicks too, but only at the end.
    """
    rows = rows.with_columns(expected=pl.col("click").mean().over("scenario"))
    owners = rows.group_by(owner, maintain_order=True).agg(
        views=pl.len().cast(pl.Int64),
        clicks=pl.col("click").sum(),
        expected=pl.col("expected").sum(),
        value=pl.col("value").min(),
    )
    # A total that was joined from a table of clicks is empty where there were none.
    empty_means_zero = owners.filter(pl.col("value").is_null())["clicks"].sum() == 0
    return owners.fill_null(0) if empty_means_zero else owners.drop_nulls("value")


def _covers_the_clicks(owners: pl.DataFrame) -> bool:
    """A past total falls short of the day's clicks somewhere; one from the future never does.

    Nor does any large number, so never falling short must also be too much for luck: both if the
    day were played again, and if the values were dealt out to the owners at random.
    """
    if owners["value"].n_unique() < _MIN_TOTALS:
        return False
    value = owners["value"].to_numpy()
    views = owners["views"].to_numpy()
    clicks = owners["clicks"].to_numpy()
    is_count = (value == np.floor(value)).all()
    # A rate, or a total on another scale, says only whether there was a click.
    allowed = value if is_count else np.where(value > 0, np.inf, 0)
    if (clicks > allowed).any():
        return False

    expected = owners["expected"].to_numpy()
    lift = (clicks + 1) / (expected + 1)  # The owner's own, drawn towards 1 where it has few rows.
    rate = np.minimum(lift * expected / views, (clicks + 1) / (views + 1))
    if_replayed = bdtr(np.minimum(allowed, views), views, rate)
    if_dealt = 1 - np.searchsorted(np.sort(allowed), clicks) / len(allowed)
    return max(np.log(if_replayed).sum(), np.log(if_dealt).sum()) < _LOG_OF_NO_ACCIDENT


def _follows_the_rate(owners: pl.DataFrame) -> bool:
    """Whether owners with like values have click rates more alike than chance allows.

    Even an owner's true rate, known beforehand, leaves the scatter of the day's own luck.
    """
    owners = owners.filter(pl.col("views") > 1)
    mixed = owners.filter(pl.col("clicks").is_between(0, "views", closed="none"))
    if mixed.height < _MIN_MIXED_OWNERS or mixed["value"].n_unique() < _MIN_RATES:
        return False
    by_value = owners.sort("value", maintain_order=True)
    return _scatter(by_value) < _TOO_LITTLE_SCATTER and _scatter(owners) > _USUAL_SCATTER


def _scatter(owners: pl.DataFrame) -> float:
    """The squared gaps between neighbours' click rates, as a share of what chance alone gives."""
    views = owners["views"].to_numpy()
    rate = owners["clicks"].to_numpy() / views
    variance = rate * (1 - rate) / (views - 1)
    weight = 1 / (1 / views[:-1] + 1 / views[1:])
    return float(weight @ np.diff(rate) ** 2 / (weight @ (variance[:-1] + variance[1:])))
