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
    def interval(self) -> tuple[float, float]:
        """The 95% interval."""
        return self.value - 1.96 * self.error, self.value + 1.96 * self.error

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


def user_auc(rows: Scored) -> Estimate:
    """AUC within each user who has both classes, weighted by the user's rows."""
    table = pl.DataFrame({"user": rows.user, "p": rows.p})
    rank = table.select(pl.col("p").rank().over("user")).to_series().to_numpy()
    size, clicks, ranks = (
        np.bincount(rows.user, weights, rows.users)
        for weights in (None, rows.label, rank * rows.label)
    )
    pairs = clicks * (size - clicks)
    if not pairs.any():
        return undefined()
    own = (ranks - clicks * (clicks + 1) / 2) / np.maximum(pairs, 1)
    weight = size * (pairs > 0) / size[pairs > 0].sum()
    value = float(own @ weight)
    return Estimate(value, weight * (own - value))


def slate_auc(rows: Scored, slate: NDArray[np.integer]) -> Estimate:
    """AUC within a request: the mean over those that have both classes. `slate` holds codes."""
    table = pl.DataFrame({"slate": slate, "p": rows.p})
    rank = table.select(pl.col("p").rank().over("slate")).to_series().to_numpy()
    size, clicks, ranks = (np.bincount(slate, w) for w in (None, rows.label, rank * rows.label))
    pairs = clicks * (size - clicks)
    if not pairs.any():
        return undefined()
    own = (ranks - clicks * (clicks + 1) / 2) / np.maximum(pairs, 1)
    value = own[pairs > 0].mean()
    influence = (own - value) * (pairs > 0) / np.count_nonzero(pairs)
    return rows.estimate(value, influence[slate] / size[slate])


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
