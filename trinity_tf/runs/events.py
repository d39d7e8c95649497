"""Telling rows that are already stored from new ones, and which of them count."""

from collections.abc import Collection, Iterable
from itertools import groupby
from typing import Literal, TypeVar

import polars as pl

from trinity_tf.runs.inbox import DAY, EVENT_SCHEMA
from trinity_tf.runs.records import ScenarioDay
from trinity_tf.runs.withheld import in_order
from trinity_tf.schema import columns
from trinity_tf.schema.tasks import time_column

Rows = TypeVar("Rows", pl.DataFrame, pl.LazyFrame)

KEY = ["timestamp", "user_id", "item_id", "scenario"]
GUEST_KEY = ["timestamp", "item_id", "scenario"]  # What even a row with no user has.

_NTH = "__nth"


def unmatched(rows: pl.DataFrame, known: pl.DataFrame, key: list[str] = KEY) -> pl.DataFrame:
    """The `rows` that `known` lacks."""
    return _match(rows, known.select(key), key, "anti") if known.height and rows.height else rows


def stored_reactions(names: Iterable[str]) -> list[str]:
    """The stored columns that hold reactions or their times, whatever the config now is."""
    fixed = {*EVENT_SCHEMA, *columns.STANDARD, columns.BASELINE}
    return [name for name in names if name not in fixed and not columns.is_attribute(name)]


def with_known_labels(rows: pl.DataFrame, known: pl.DataFrame) -> pl.DataFrame:
    """Gives unlabelled `rows` the labels that they have in `known`, where they are in it."""
    labels = ["click", "click_timestamp", "duration_s", *stored_reactions(known.columns)]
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


def last_instant(events: pl.DataFrame, reactions: Iterable[str]) -> int | None:
    """The time of the last thing that `events` add to any count, in nanoseconds."""

    def known(*names: str) -> list[pl.Expr]:
        return [pl.col(name).to_physical() for name in names if name in events.columns]

    seconds = pl.coalesce(*known("duration_s"), 0.0).ceil().cast(pl.Int64)
    visit_ends = pl.max_horizontal(known("timestamp", "click_timestamp")) + seconds * 10**9
    ends = pl.max_horizontal(visit_ends, *known(*map(time_column, reactions)))
    return events.select(ends.max()).item()


def is_among(scenario_days: Collection[ScenarioDay]) -> pl.Expr:
    """For rows that have a `scenario` and a `DAY`."""
    tests = [pl.col(DAY).is_in([one.day for one in scenario_days if one.scenario is None])]
    for day, group in groupby(in_order(scenario_days), lambda one: one.day):
        if names := [one.scenario for one in group if one.scenario is not None]:
            tests.append((pl.col(DAY) == day) & pl.col("scenario").is_in(names))
    return pl.any_horizontal(tests).fill_null(False)


def without(events: Rows, scenario_days: Collection[ScenarioDay]) -> Rows:
    """The `events` of all other scenario-days. They need a `DAY`."""
    return events.filter(~is_among(scenario_days)) if scenario_days else events


def request_key() -> pl.Expr:
    """Without a `request_id`, a request is what one user saw at one instant."""
    instant = pl.col("timestamp").to_physical()
    visit = pl.concat_str("user_id", instant, separator=" ", ignore_nulls=True)
    return pl.concat_str(DAY, pl.coalesce("request_id", visit))
