"""Reading out an A/B test, with the user as the unit of sampling."""

import datetime as dt
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from scipy.special import chdtrc

from trinity_tf.evaluation.metrics import Estimate, Floats, undefined
from trinity_tf.schema.columns import VARIANT
from trinity_tf.schema.config import AbConfig

CLICK_RATE, TIME_SPENT, CLICKING_USERS = "click rate", "time spent", "daily clicking users"
MAX_ARMS = 10
MIN_USERS = 30  # In an arm, for an interval.
SPLIT_LEVEL = 0.001  # A fair split fails its check this often.
MIXED_SHARE = 0.01  # More users than this in several arms is a fault in the assignment.

_USUAL_CONTROLS = ("control", "ctrl", "baseline", "base", "default", "old", "off", "a", "0")
_SUMS = ("rows", "clicks", "seconds", "clicking_days")

FIGURES = pl.Schema(
    {
        "scenario": pl.String(),  # Null for all that have every arm.
        "day": pl.Date(),  # Null for the whole test.
        "metric": pl.String(),
        "arm": pl.String(),
        "users": pl.Int64(),
        "rows": pl.Int64(),
        "value": pl.Float64(),
        "margin": pl.Float64(),  # Half of a 95% interval, as are the others.
        "difference": pl.Float64(),  # From the control.
        "difference_margin": pl.Float64(),
        "change": pl.Float64(),  # The difference as a share of the control's value.
        "change_margin": pl.Float64(),
    }
)


@dataclass(frozen=True)
class SplitCheck:
    """Whether the users fell into the arms as planned: Pearson's χ² test."""

    scenario: str | None
    users: dict[str, int]
    planned: dict[str, float]
    p_value: float
    mixed_users: int  # Seen in more than one arm.

    @property
    def is_skewed(self) -> bool:
        return self.p_value < SPLIT_LEVEL

    @property
    def is_mixed(self) -> bool:
        return self.mixed_users > MIXED_SHARE * sum(self.users.values())

    @property
    def problems(self) -> Iterator[str]:
        if self.is_skewed:
            total = sum(self.users.values())
            shares = ", ".join(
                f"{arm} has {users / total:.1%} for a planned {self.planned[arm]:.1%}"
                for arm, users in self.users.items()
            )
            yield (
                f"The split of users is off: {shares}. Set ab.shares if that is meant; "
                "otherwise look for lost or misassigned users before trusting a difference."
            )
        if self.is_mixed:
            yield (
                f"{self.mixed_users:,} users were in more than one arm, and count in each. "
                "That blurs the figures per user."
            )


@dataclass(frozen=True)
class ReadOut:
    days: list[dt.date]
    arms: list[str]  # The control comes first.
    figures: pl.DataFrame
    splits: list[SplitCheck]
    guest_rows: int

    def totals(self, scenario: str | None) -> list[dict[str, Any]]:
        """One scenario's figures for the whole test."""
        is_wanted = pl.col("day").is_null() & pl.col("scenario").eq_missing(scenario)
        return self.figures.filter(is_wanted).to_dicts()


def control_first(arms: Iterable[str], config: AbConfig) -> list[str]:
    ranked = [config.control.casefold()] if config.control else _USUAL_CONTROLS

    def place(arm: str) -> tuple[int, str]:
        name = arm.casefold()
        return ranked.index(name) if name in ranked else len(ranked), arm

    return sorted(set(arms), key=place)


def read_out(
    events: Iterable[tuple[dt.date, pl.LazyFrame]], arms: Sequence[str], config: AbConfig
) -> ReadOut:
    """`events` are each day's, with `user_id`, `scenario`, `variant`, `click` and `duration_s`."""
    by_day, guest_rows = {}, 0
    for day, rows in events:
        visits = _visits(rows.filter(pl.col(VARIANT).is_in(arms)))
        guest_rows += int(visits.filter(pl.col("user").is_null())["rows"].sum())
        if (known := visits.drop_nulls("user")).height:
            by_day[day] = known
    if not by_day:
        return ReadOut([], list(arms), FIGURES.to_frame(), [], guest_rows)

    scenarios = _scenarios(by_day.values(), arms)
    has_seconds = any(visits["seconds"].sum() for visits in by_day.values())
    metrics = [CLICK_RATE, *[TIME_SPENT] * has_seconds, CLICKING_USERS]
    whole, daily, splits = [], [], []
    for scenario, members in scenarios.items():
        totals, days = None, 0
        for day, visits in by_day.items():
            users = _by_user(visits.filter(pl.col("scenario").is_in(members)))
            if users.height:
                daily += [(scenario, day, *one) for one in _figures(users, 1, arms, metrics)]
                totals, days = users if totals is None else _summed(totals, users), days + 1
        assert totals is not None
        whole += [(scenario, None, *one) for one in _figures(totals, days, arms, metrics)]
        splits.append(_split(scenario, totals, arms, config.shares))
    figures = pl.DataFrame(whole + daily, FIGURES, orient="row").fill_nan(None)
    return ReadOut(list(by_day), list(arms), figures, splits, guest_rows)


def _visits(rows: pl.LazyFrame) -> pl.DataFrame:
    """One day's sums for each user, scenario and arm. Guests are one null user."""
    user = pl.when(pl.col("user_id").is_not_null()).then(pl.col("user_id").hash())
    names = pl.col("scenario", VARIANT).cast(pl.Categorical)
    sums = rows.group_by(names, user=user).agg(
        rows=pl.len().cast(pl.Int64),
        clicks=pl.col("click").cast(pl.Int64).sum(),
        seconds=(pl.col("duration_s") * pl.col("click")).sum(),
    )
    return sums.collect(engine="streaming")


def _scenarios(days: Iterable[pl.DataFrame], arms: Sequence[str]) -> dict[str | None, list[str]]:
    """Those with two arms or more, largest first, after the pool of those that have every arm."""
    sizes = pl.concat(day.group_by("scenario", VARIANT).agg(pl.sum("rows")) for day in days)
    sizes = sizes.group_by("scenario").agg(pl.sum("rows"), arms=pl.n_unique(VARIANT))
    sizes = sizes.sort("rows", "scenario", descending=[True, False])
    pooled = sizes.filter(arms=len(arms))["scenario"].to_list()
    alone: dict[str | None, list[str]] = {
        name: [name] for name in sizes.filter(pl.col("arms") > 1)["scenario"]
    }
    return {None: pooled, **alone} if len(pooled) > 1 else alone


def _by_user(visits: pl.DataFrame) -> pl.DataFrame:
    users = visits.group_by("user", VARIANT).agg(pl.sum("rows", "clicks", "seconds"))
    return users.with_columns(clicking_days=(pl.col("clicks") > 0).cast(pl.Int64))


def _summed(*tables: pl.DataFrame) -> pl.DataFrame:
    return pl.concat(tables).group_by("user", VARIANT).agg(pl.sum(*_SUMS))


def _figures(
    users: pl.DataFrame, days: int, arms: Sequence[str], metrics: Sequence[str]
) -> Iterator[tuple]:
    codes = users["user"].rank("dense").to_numpy()
    sums = {name: users[name].cast(pl.Float64).to_numpy() for name in _SUMS}
    user_days = np.full(users.height, float(days))
    ratios = {
        CLICK_RATE: (sums["clicks"], sums["rows"]),
        TIME_SPENT: (sums["seconds"], user_days),
        CLICKING_USERS: (sums["clicking_days"], user_days),
    }
    members = {arm: (users[VARIANT] == arm).to_numpy() for arm in arms}
    members = {arm: own for arm, own in members.items() if own.any()}
    for metric in metrics:
        top, bottom = ratios[metric]
        found = {arm: _ratio(top * own, bottom * own, codes) for arm, own in members.items()}
        control = found.get(arms[0], undefined())
        for arm, estimate in found.items():
            size = int(members[arm].sum()), int(sums["rows"] @ members[arm])
            against = undefined() if arm == arms[0] else control
            compared = _compared(estimate, against)
            yield metric, arm, *size, estimate.value, estimate.margin, *compared


def _ratio(top: Floats, bottom: Floats, codes: np.ndarray) -> Estimate:
    """Σ top ÷ Σ bottom, with no interval if too few users stand behind it."""
    value = top.sum() / bottom.sum()
    influence = np.bincount(codes, top - value * bottom) / bottom.sum()
    return Estimate(value, influence * (1 if np.count_nonzero(bottom) >= MIN_USERS else np.nan))


def _compared(arm: Estimate, control: Estimate) -> tuple[float, ...]:
    """The difference and the relative change, each with its margin."""
    if np.isnan(control.value):
        return (np.nan,) * 4
    difference = arm - control
    change = Estimate(np.nan, np.full(1, np.nan))
    if control.value:
        ratio = arm.value / control.value
        change = Estimate(ratio - 1, (arm.influence - ratio * control.influence) / control.value)
    return difference.value, difference.margin, change.value, change.margin


def _split(
    scenario: str | None, totals: pl.DataFrame, arms: Sequence[str], shares: Mapping[str, float]
) -> SplitCheck:
    found = dict(totals[VARIANT].value_counts().iter_rows())
    users = {arm: found[arm] for arm in arms if arm in found}
    given = {arm.casefold(): share for arm, share in shares.items()}
    is_planned = all(arm.casefold() in given for arm in users)  # Or they are an earlier test's.
    weights = np.array([given[arm.casefold()] if is_planned else 1.0 for arm in users])
    planned = weights / weights.sum()
    observed = np.array(list(users.values()))
    expected = planned * observed.sum()
    statistic = np.sum((observed - expected) ** 2 / expected)
    return SplitCheck(
        scenario=scenario,
        users=users,
        planned=dict(zip(users, planned.tolist(), strict=True)),
        p_value=float(chdtrc(len(users) - 1, statistic)),
        mixed_users=totals.filter(pl.col("user").is_duplicated())["user"].n_unique(),
    )
