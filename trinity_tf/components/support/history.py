"""What earlier days mean for this one: which are trusted, and which events still count."""

import datetime as dt
from collections.abc import Iterable, Mapping

import polars as pl

from trinity_tf.components.artifacts import Events
from trinity_tf.components.base import Context
from trinity_tf.features.measures import HISTORY_NS
from trinity_tf.logs.repeats import with_outcomes
from trinity_tf.runs.events import stored_reactions, without
from trinity_tf.runs.folder import RunFolder
from trinity_tf.runs.inbox import DAY, EVENT_SCHEMA
from trinity_tf.runs.records import ScenarioDay

COUNTED = set(EVENT_SCHEMA) - {"request_id"}

_DAY_NS = 86_400 * 10**9


def trusted_days(context: Context) -> list[dt.date]:
    """The earlier days with labels that may be trained on."""
    withheld = context.withheld
    return [
        record.day
        for record in context.history
        if ScenarioDay(record.day) not in withheld
        and not (record.withheld and {*record.withheld} >= {*record.scenarios})
    ]


def replaced_since(arrival: dt.date, batches: Mapping[dt.date, Events]) -> list[ScenarioDay]:
    """What later days have corrected, of the rows that arrived with a day."""
    days = batches[arrival].days
    later = (batch for day, batch in batches.items() if day > arrival)
    return [one for batch in later for one in batch.replaced if one.day in days]


def all_events(folder: RunFolder) -> dict[dt.date, Events]:
    stored = (record for record in folder.days() if "Events" in record.artifacts)
    return {record.day: Events.load(folder.root / record.artifacts["Events"]) for record in stored}


def had_own_clicks(batches: Mapping[dt.date, Events]) -> bool:
    """Whether the log, when last read, had a `click` column."""
    return bool(batches) and batches[max(batches)].has_own_clicks


def stored_events(
    batches: Mapping[dt.date, Events], days: Iterable[dt.date], names: set[str] | None = None
) -> pl.DataFrame:
    """The stored rows of these calendar days, whichever day they arrived with."""
    wanted = set(days)
    arrivals = [day for day, batch in batches.items() if wanted & {*batch.days}]
    return read_batches(batches, arrivals, names).filter(pl.col(DAY).is_in(sorted(wanted)))


def within_reach(batches: Mapping[dt.date, Events], days: Iterable[dt.date]) -> list[dt.date]:
    """The days that brought events which a window on one of `days` can reach."""
    starts = {day: earliest_reached(day) for day in days}
    return [
        arrival
        for arrival, batch in batches.items()
        if batch.last_instant_ns is not None
        and any(
            batch.days[0] <= d and batch.last_instant_ns >= start for d, start in starts.items()
        )
    ]


def earliest_reached(day: dt.date) -> int:
    """No window on `day` starts before this. A local day starts within a day of the UTC one."""
    return ((day - dt.date(1970, 1, 1)).days - 1) * _DAY_NS - HISTORY_NS


def as_it_stands(
    rows: pl.LazyFrame, arrival: dt.date, batches: Mapping[dt.date, Events]
) -> pl.LazyFrame:
    """The `rows` that arrived with a day, after later days' corrections and outcomes."""
    rows = without(rows, replaced_since(arrival, batches))
    for later, batch in batches.items():
        if later > arrival and arrival in batch.amended:
            rows = with_outcomes(rows, batch.outcomes())
    return rows


def read_batches(
    batches: Mapping[dt.date, Events], arrivals: list[dt.date], names: set[str] | None = None
) -> pl.DataFrame:
    """The rows that arrived with these days, as they stand.

    With `names`, they have those columns and their reactions alone.
    """
    parts = [EVENT_SCHEMA.to_frame()]
    for arrival in arrivals:
        rows = as_it_stands(batches[arrival].scan(), arrival, batches)
        stored = rows.collect_schema().names()
        wanted = {*stored} if names is None else {*names, *stored_reactions(stored)}
        kept = [name for name in stored if name in wanted]
        parts.append(rows.select(kept).collect())
    return pl.concat(parts, how="diagonal")
