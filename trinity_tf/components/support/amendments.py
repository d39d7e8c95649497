"""Outcomes that come after their impression was stored: in repeated rows, or in their table."""

import datetime as dt
from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from trinity_tf.components.artifacts import Events
from trinity_tf.components.base import Context
from trinity_tf.components.support.history import as_it_stands, stored_events
from trinity_tf.logs.outcome_tables import Outcomes, describe_orphans
from trinity_tf.logs.reader import FAULT, concat
from trinity_tf.logs.repeats import OUTCOME_SCHEMA, new_outcomes, outcome_schema
from trinity_tf.runs.events import without
from trinity_tf.runs.inbox import Inbox
from trinity_tf.runs.outcomes import BEFORE_ANY_DAY, SEEN_AFTER
from trinity_tf.runs.records import ScenarioDay
from trinity_tf.runs.tables import column_of


@dataclass(frozen=True)
class Amendments:
    ids: pl.Series  # Of the stored rows that have come again.
    outcomes: pl.DataFrame  # What is added to stored rows,
    days: list[dt.date]  # and the days with which those had arrived.


def new_to_the_day(table: Outcomes, context: Context) -> Outcomes:
    """The rows that no earlier day has seen."""
    last = max(context.past(Events), default=BEFORE_ANY_DAY)
    return replace(table, rows=table.rows.filter(pl.col(SEEN_AFTER) >= last))


def find_amendments(
    rows: pl.DataFrame,
    table: Outcomes | None,
    recent: dict[dt.date, Events],
    replaced: list[ScenarioDay],
    reactions: Sequence[str],
) -> Amendments:
    """What the arriving `rows` and the new rows of the `table` add to the `recent` days."""
    labels = ("timestamp", FAULT, *outcome_schema(reactions))
    later = rows.select(name for name in labels if name in rows.columns).drop_nulls("event_id")
    if table and recent:
        new = table.rows.select(labels).drop_nulls("event_id").collect()
        later = concat([later, new.sort("timestamp", maintain_order=True, nulls_last=True)])
    is_named = pl.col("event_id").is_in(later["event_id"].implode())
    ids, outcomes, days = [later["event_id"].clear()], [OUTCOME_SCHEMA.to_frame()], []
    for arrival, batch in recent.items() if later.height else ():
        sound = without(batch.scan().filter(pl.col(FAULT).is_null()), replaced)
        standing = as_it_stands(sound, arrival, recent)
        names = [name for name in labels if name in standing.collect_schema()]
        # A reaction that is new in the table gives all rows a 0, or only its 1s would train.
        unknown = [name for name in table.reactions if name not in names] if table else []
        wanted = pl.col("event_id").is_not_null() if unknown else is_named
        stored = standing.filter(wanted).select(names).collect()
        ids.append(stored["event_id"])
        again = later.filter(pl.col("event_id").is_in(stored["event_id"].implode()))
        if unknown:
            zeros = (pl.lit(0, pl.Int8).alias(name) for name in unknown)
            again = concat([again, stored.select("event_id", *zeros)])
        added = new_outcomes(again, stored, reactions)
        if added.height:
            outcomes.append(added)
            days.append(arrival)
    return Amendments(pl.concat(ids), concat(outcomes), days)


def labelled_at_last(
    table: Outcomes, context: Context, since: dt.date, replaced: list[ScenarioDay]
) -> dict[ScenarioDay, pl.DataFrame]:
    """The rows of each day that was blocked with no click at all, and for which clicks have come.

    They arrive again as a correction, and so are judged again.
    """
    found = {}
    for one in sorted(one for one in context.withheld if one.scenario is None and one.day > since):
        rows = stored_events(context.past(Events), [one.day])
        is_unlabelled = one not in replaced and not rows["click"].sum()
        if is_unlabelled and table.for_events(rows["event_id"])["click"].sum():
            found[one] = rows
    return found


def describe_new_rows(
    table: Outcomes, context: Context, recent: dict[dt.date, Events]
) -> list[str]:
    """How many match no impression, stored or waiting, and how many are faulty."""
    rows = table.rows.select("event_id", FAULT).collect()
    if rows.is_empty():
        return []
    waiting = Inbox(context.folder.root, context.config.log).pieces(context.files)
    orphans = rows.select("event_id")
    for known in (column_of(waiting, "event_id"), *(batch.scan() for batch in recent.values())):
        is_theirs = pl.col("event_id").is_in(orphans["event_id"].implode())
        matched = known.select("event_id").filter(is_theirs).collect()
        orphans = orphans.join(matched, "event_id", "anti")
    notes = [describe_orphans(orphans.height, rows.height)]
    if len(faults := rows[FAULT].drop_nulls()):
        notes.append(f"{len(faults):,} rows of the outcomes table are faulty: {faults[0]}.")
    return notes
