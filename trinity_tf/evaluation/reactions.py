"""Noticing that a reaction, such as `like`, is no longer logged."""

import datetime as dt
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from pydantic import BaseModel

from trinity_tf.evaluation import labels
from trinity_tf.evaluation.findings import Finding
from trinity_tf.evaluation.labels import SliceSummary
from trinity_tf.evaluation.metrics import Scored, slices

_USUAL_DAYS = 7


class LostReaction(BaseModel, frozen=True):
    """A reaction whose cells count as empty on a day, in one scenario or, with None, in all."""

    reaction: str
    day: dt.date
    scenario: str | None = None

    def covers(self, reaction: str, day: dt.date, scenario: str) -> bool:
        return (self.reaction, self.day) == (reaction, day) and self.scenario in (None, scenario)


@dataclass(frozen=True)
class Stop:
    lost: LostReaction
    now: SliceSummary
    usual_rate: float

    @property
    def finding(self) -> Finding:
        reaction, scenario = self.lost.reaction, self.lost.scenario
        where = "" if scenario is None else f" on {scenario}"
        message = (
            f"Column {reaction} is 1 in {self.now.clicks:,} of {self.now.rows:,} rows{where}, "
            f"where {self.usual_rate:.2%} is usual. These rows don't train or judge p_{reaction}; "
            "check its logging."
        )
        return Finding(key=f"reaction {reaction}", severity="warning", message=message)


def summarise_reactions(
    rows: pl.DataFrame, reactions: Iterable[str]
) -> dict[str, dict[str, SliceSummary]]:
    """By reaction and scenario. A summary's `clicks` are the reactions; empty cells are no rows."""
    summaries = {}
    for name in reactions:
        if name in rows.columns and rows[name].count():
            known = rows.select("user_id", "scenario", name).drop_nulls(name)
            unscored = pl.Series(np.full(known.height, np.nan))
            scored = Scored.of(known[name], unscored, known["user_id"])
            summaries[name] = labels.summarise(scored, slices(known["scenario"]))
    return summaries


def find_stops(
    reaction: str,
    day: dt.date,
    today: Mapping[str, SliceSummary],
    earlier: Mapping[str, Sequence[SliceSummary]],
) -> Iterator[Stop]:
    """Where the reaction has all but stopped, or is stuck at 1, by the rule for clicks.

    `earlier` has each scenario's sound days. If the day's total is as far off as a scenario, the
    scenarios that are too small to show the fault are taken to share it.
    """
    usual = {name: earlier.get(name, [])[-_USUAL_DAYS:] for name in today}
    usual = {name: past for name, past in usual.items() if labels.pooled_rate(past)}
    rates = {name: labels.labels_stopped(today[name], past) for name, past in usual.items()}
    stopped = {name: rate for name, rate in rates.items() if rate is not None}
    if not stopped:
        return
    total = _total(today.values())
    usual_total = _total(summary for past in usual.values() for summary in past)
    if (rate := labels.labels_stopped(total, [usual_total])) is not None:
        yield Stop(LostReaction(reaction=reaction, day=day), total, rate)
        return
    for name, rate in stopped.items():
        yield Stop(LostReaction(reaction=reaction, day=day, scenario=name), today[name], rate)


def _total(summaries: Iterable[SliceSummary]) -> SliceSummary:
    """With the dispersion of the part that has the most reactions."""
    parts = list(summaries)
    largest = max(parts, key=lambda part: part.clicks)
    return replace(largest, rows=sum(p.rows for p in parts), clicks=sum(p.clicks for p in parts))
