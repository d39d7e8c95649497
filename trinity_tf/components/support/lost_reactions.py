"""Which days' reactions are not to be learned from."""

import datetime as dt
from collections import defaultdict
from collections.abc import Sequence

import polars as pl

from trinity_tf.components.artifacts import Events, Monitoring, Validation
from trinity_tf.components.base import Context
from trinity_tf.components.support.history import stored_events
from trinity_tf.evaluation.findings import Finding
from trinity_tf.evaluation.labels import SliceSummary
from trinity_tf.evaluation.reactions import LostReaction, Stop, find_stops, summarise_reactions
from trinity_tf.logs.reader import FAULT
from trinity_tf.runs.inbox import DAY
from trinity_tf.runs.withheld import covers


def lost_reactions(
    context: Context, events: Events, monitoring: Monitoring
) -> tuple[list[LostReaction], list[Finding]]:
    """All that stand lost after this day, and a finding for each of its own.

    An earlier day is judged again when rows or outcomes come late for it.
    """
    if not context.config.log.outcomes:
        return [], []
    validations, monitorings = context.past(Validation), context.past(Monitoring)
    batches, withheld = context.past(Events) | {context.day: events}, context.withheld
    latest = validations[max(validations)].lost_reactions if validations else []
    lost = [one for one in latest if one.day in monitorings]

    def sound_days(reaction: str, before: dt.date) -> dict[str, list[SliceSummary]]:
        days = defaultdict(list)
        for day, past in sorted(monitorings.items()):
            for scenario, summary in past.reactions.get(reaction, {}).items():
                # As it arrived: a day that was completed later is no guide to what is usual.
                on_arrival = validations[day].lost_reactions if day in validations else []
                was_lost = any(one.covers(reaction, day, scenario) for one in on_arrival)
                if day < before and not was_lost and not covers(withheld, day, scenario):
                    days[scenario].append(summary)
        return days

    def stops_on(day: dt.date, summaries: dict[str, dict[str, SliceSummary]]) -> list[Stop]:
        return [
            stop
            for reaction, today in summaries.items()
            for stop in find_stops(reaction, day, today, sound_days(reaction, day))
        ]

    for day in sorted({one.day for one in lost} & {*events.amended, *events.days}):
        rows = stored_events(batches, [day]).filter(pl.col(FAULT).is_null())
        again = stops_on(day, summarise_reactions(rows, context.config.log.outcomes))
        lost = [one for one in lost if one.day != day] + [stop.lost for stop in again]
    new = stops_on(context.day, monitoring.reactions)
    return lost + [stop.lost for stop in new], [stop.finding for stop in new]


def without_reactions(rows: pl.LazyFrame, lost: Sequence[LostReaction]) -> pl.LazyFrame:
    """Empties the lost cells, so that they train and judge nothing."""
    for one in lost:
        if one.reaction in rows.collect_schema():
            is_lost = pl.col(DAY) == one.day
            if one.scenario is not None:
                is_lost &= pl.col("scenario") == one.scenario
            rows = rows.with_columns(pl.when(~is_lost).then(one.reaction).alias(one.reaction))
    return rows
