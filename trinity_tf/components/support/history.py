"""What earlier days mean for this one: which are trusted, and which events still count."""

import datetime as dt
from collections.abc import Iterable, Mapping

import polars as pl

from trinity_tf.components.artifacts import Events, Validation
from trinity_tf.components.base import Context
from trinity_tf.features.measures import HISTORY_NS
from trinity_tf.logs.repeats import with_outcomes
from trinity_tf.runs.folder import RunFolder
from trinity_tf.runs.inbox import DAY, EVENT_SCHEMA

COUNTED = set(EVENT_SCHEMA) - {"request_id"}

_DAY_NS = 86_400 * 10**9


def adoptions(context: Context) -> list[list[dt.date]]:
    """For each lasting change so far, the blocked days that it released."""
    blocked = {record.day for record in context.history if record.outcome == "blocked"}
    past = context.past(Validation)
    return [v.adopted for day, v in past.items() if v.adopted and day not in blocked]


def trusted_days(context: Context) -> list[dt.date]:
    """The earlier days whose labels may be trained on."""
    released = {day for days in adoptions(context) for day in days}
    released |= {record.day for record in context.history if record.accepted}
    return [r.day for r in context.history if r.outcome != "blocked" or r.day in released]


def normal_days(context: Context) -> list[dt.date]:
    """The trusted days since the last lasting change."""
    since = max((days[0] for days in adoptions(context)), default=dt.date.min)
    return [day for day in trusted_days(context) if day >= since]


def all_events(folder: RunFolder) -> dict[dt.date, Events]:
    stored = (record for record in folder.days() if "Events" in record.artifacts)
    return {record.day: Events.load(folder.root / record.artifacts["Events"]) for record in stored}


def stored_events(batches: Mapping[dt.date, Events], days: Iterable[dt.date]) -> pl.DataFrame:
    """The stored rows of these calendar days, whichever day they arrived with."""
    wanted = set(days)
    return read_batches(
        batches, [day for day, batch in batches.items() if wanted & {*batch.days}]
    ).filter(pl.col(DAY).is_in(sorted(wanted)))


def recent_events(
    batches: Mapping[dt.date, Events],
    days: Iterable[dt.date],
    attributes: Iterable[str],
) -> pl.DataFrame:
    """The stored events that a window on one of `days` can reach, and few others."""
    return read_batches(batches, within_reach(batches, days), {*COUNTED, *attributes})


def within_reach(batches: Mapping[dt.date, Events], days: Iterable[dt.date]) -> list[dt.date]:
    """The days that brought events which a window on one of `days` can reach."""
    # A local day starts within a day of the UTC one.
    starts = {day: ((day - dt.date(1970, 1, 1)).days - 1) * _DAY_NS - HISTORY_NS for day in days}
    return [
        arrival
        for arrival, batch in batches.items()
        if batch.last_instant_ns is not None
        and any(
            batch.days[0] <= d and batch.last_instant_ns >= start for d, start in starts.items()
        )
    ]


def as_it_stands(
    rows: pl.LazyFrame, arrival: dt.date, batches: Mapping[dt.date, Events]
) -> pl.LazyFrame:
    """The `rows` that arrived with a day, after later days' corrections and outcomes."""
    for later, batch in batches.items():
        if later > arrival and batch.repaired:
            rows = rows.filter(~pl.col(DAY).is_in(batch.repaired))
        if later > arrival and arrival in batch.amended:
            rows = with_outcomes(rows, batch.outcomes())
    return rows


def read_batches(
    batches: Mapping[dt.date, Events], arrivals: list[dt.date], names: set[str] | None = None
) -> pl.DataFrame:
    """The rows that arrived with these days, as they stand; with `names`, those columns alone."""
    parts = [EVENT_SCHEMA.to_frame()]
    for arrival in arrivals:
        rows = as_it_stands(batches[arrival].scan(), arrival, batches)
        kept = [name for name in rows.collect_schema() if names is None or name in names]
        parts.append(rows.select(kept).collect())
    return pl.concat(parts, how="diagonal")
