"""Ranking and calibration metrics, with errors that treat the user as the unit of sampling.

Each metric returns every user's influence on it. The sum of their squares is the variance that
resampling users converges to (the infinitesimal jackknife), without the resamples or their noise.
Subtracting two estimates on the same rows gives the paired difference.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Slices = Mapping[str, NDArray[np.bool_]]

Z_95 = 1.96

_TINY = 1e-7


@dataclass(frozen=True)
class Scored:
    """Rows with a label and a predicted probability. `user` holds codes below `users`."""

    label: Floats
    p: Floats
    user: NDArray[np.integer]
    users: int

    @classmethod
    def of(cls, label: pl.Series, p: pl.Series, user_id: pl.Series) -> "Scored":
        """Each guest's row counts as a user of its own."""
        user = user_id.hash().rank("dense").to_numpy().astype(np.int64) - 1
        guests = user_id.is_null().to_numpy()
        user[guests] = user.max(initial=0) + 1 + np.arange(guests.sum())
        arrays = (column.cast(pl.Float64).to_numpy() for column in (label, p))
        return cls(next(arrays), next(arrays), user, int(user.max(initial=0)) + 1)

    def where(self, rows: NDArray[np.bool_]) -> "Scored":
        return replace(self, label=self.label[rows], p=self.p[rows], user=self.user[rows])

    @property
    def rarer_class(self) -> int:
        return int(min(self.label.sum(), len(self.label) - self.label.sum()))

    def estimate(self, value: float, influence: Floats) -> "Estimate":
        return Estimate(float(value), np.bincount(self.user, influence, self.users).astype(float))


@dataclass(frozen=True)
class Estimate:
    """A metric's value, which is NaN where the rows don't define it."""

    value: float
    influence: Floats

    @property
    def error(self) -> float:
        """The standard error."""
        return float(np.sqrt(self.influence @ self.influence))

    @property
    def margin(self) -> float:
        """Half of the 95% interval."""
        return Z_95 * self.error

    @property
    def interval(self) -> tuple[float, float]:
        return self.value - self.margin, self.value + self.margin

    def __sub__(self, other: "Estimate") -> "Estimate":
        return Estimate(self.value - other.value, self.influence - other.influence)


def undefined() -> Estimate:
    return Estimate(np.nan, np.zeros(1))


def mean(estimates: Sequence[Estimate], weights: Sequence[float] | None = None) -> Estimate:
    """The weighted mean of those of `estimates` that are defined."""
    pairs = zip(estimates, weights or [1.0] * len(estimates), strict=True)
    defined = [(estimate, weight) for estimate, weight in pairs if not np.isnan(estimate.value)]
    total = sum(weight for _, weight in defined)
    if not total:
        return undefined()
    value = sum(estimate.value * weight for estimate, weight in defined) / total
    return Estimate(value, np.sum([e.influence * weight for e, weight in defined], axis=0) / total)


def auc(rows: Scored) -> Estimate:
    """The chance that a click outscores a non-click; a tie counts half."""
    if not rows.rarer_class:
        return undefined()
    click = rows.label == 1
    _, level = np.unique(rows.p, return_inverse=True)
    clicks, others = (np.bincount(level, weights) for weights in (click, ~click))
    beats = (np.cumsum(others) - others / 2) / others.sum()
    beaten_by = 1 - (np.cumsum(clicks) - clicks / 2) / clicks.sum()
    share = np.where(click, beats[level], beaten_by[level])
    value = share[click].mean()
    return rows.estimate(value, (share - value) / np.where(click, clicks.sum(), others.sum()))


def user_auc(rows: Scored, user_day: NDArray[np.integer]) -> Estimate:
    """AUC within each user's day that has both classes, weighted by its rows."""
    own = _auc_by_group(rows, user_day)
    return _mean_over_groups(rows, user_day, own, np.bincount(user_day))


def slate_auc(rows: Scored, slate: NDArray[np.integer]) -> Estimate:
    """AUC within a request: the mean over those that have both classes. `slate` holds codes."""
    return _mean_over_groups(rows, slate, _auc_by_group(rows, slate))


def slate_ndcg(rows: Scored, slate: NDArray[np.integer]) -> Estimate:
    """nDCG within a request: the mean over those whose labels differ.

    The label is the gain, and rank r is discounted by log2(1 + r). Ties share their discounts.
    """
    table = pl.DataFrame({"slate": slate, "p": rows.p, "label": rows.label})

    def dcg(by: str) -> Floats:
        rank = pl.col(by).rank("ordinal", descending=True).over("slate")
        discounts = table.with_columns(discount=1 / (rank + 1).log(2))
        shared = discounts.select(pl.col("discount").mean().over("slate", by))
        return np.bincount(slate, rows.label * shared.to_series().to_numpy()).astype(float)

    differs = table.select(pl.col("label").n_unique().over("slate") > 1).to_series().to_numpy()
    ideal = np.where(np.bincount(slate, differs) > 0, dcg("label"), np.nan)
    return _mean_over_groups(rows, slate, dcg("p") / ideal)


def has_both_classes(rows: Scored, group: NDArray[np.integer]) -> NDArray[np.bool_]:
    """For each row, whether its group has a click and a non-click."""
    clicks = np.bincount(group, rows.label)
    return ((clicks > 0) & (clicks < np.bincount(group)))[group]


def _auc_by_group(rows: Scored, group: NDArray[np.integer]) -> Floats:
    """NaN for a group that lacks a class."""
    table = pl.DataFrame({"group": group, "p": rows.p})
    rank = table.select(pl.col("p").rank().over("group")).to_series().to_numpy()
    size, clicks, ranks = (np.bincount(group, w) for w in (None, rows.label, rank * rows.label))
    pairs = clicks * (size - clicks)
    return (ranks - clicks * (clicks + 1) / 2) / np.where(pairs > 0, pairs, np.nan)


def _mean_over_groups(
    rows: Scored, group: NDArray[np.integer], own: Floats, weight: NDArray | float = 1.0
) -> Estimate:
    """The weighted mean of the groups' `own` values, leaving out those that are NaN."""
    is_defined = ~np.isnan(own)
    if not is_defined.any():
        return undefined()
    share = weight * is_defined / np.sum(weight * is_defined)
    value = np.nan_to_num(own) @ share
    influence = np.nan_to_num(own - value) * share
    return rows.estimate(value, influence[group] / np.bincount(group)[group])


def log_loss(rows: Scored) -> Estimate:
    p = np.clip(rows.p, _TINY, 1 - _TINY)
    return average(rows, -np.log(np.where(rows.label == 1, p, 1 - p)))


def copc(rows: Scored) -> Estimate:
    """Clicks ÷ predicted clicks."""
    if not len(rows.p):
        return undefined()
    predicted = max(rows.p.sum(), _TINY)  # A diverged model can predict exactly zero throughout.
    value = rows.label.sum() / predicted
    return rows.estimate(value, (rows.label - value * rows.p) / predicted)


def calibration_error(rows: Scored) -> Estimate:
    """The mean gap between predicted and observed rates over ten equal-frequency bins."""
    position, gap = _deciles(rows.p), rows.label - rows.p
    return average(rows, np.sign(np.bincount(position, gap))[position] * gap)


def calibration_curve(rows: Scored) -> list[tuple[float, float, int]]:
    """Mean prediction, observed rate and rows, in ten equal-frequency bins."""
    position = _deciles(rows.p)
    sums = (np.bincount(position, weights) for weights in (rows.p, rows.label, None))
    return [(float(p / n), float(y / n), int(n)) for p, y, n in zip(*sums, strict=True) if n]


def average(rows: Scored, values: Floats) -> Estimate:
    if not len(values):
        return undefined()
    return rows.estimate(values.mean(), (values - values.mean()) / len(values))


def _deciles(p: Floats) -> NDArray[np.integer]:
    return np.searchsorted(np.quantile(p, np.arange(1, 10) / 10) if len(p) else [], p)


def slices(scenario: pl.Series) -> Slices:
    """Each scenario's rows, largest scenario first."""
    sizes = scenario.value_counts().sort(["count", scenario.name], descending=[True, False])
    return {name: (scenario == name).to_numpy() for name in sizes[scenario.name]}
