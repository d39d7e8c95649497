"""Divides the trusted days into rows to train on and rows to judge by."""

import datetime as dt
from pathlib import Path
from typing import NamedTuple

import polars as pl

from trinity_tf.components.artifacts import (
    SHARES,
    Events,
    Examples,
    Model,
    Monitoring,
    Part,
    Share,
    Split,
    Validation,
)
from trinity_tf.components.base import Component, Context, Verdict
from trinity_tf.components.support.history import replaced_since
from trinity_tf.components.support.tracks import Today, adoptions, scenario_tracks
from trinity_tf.evaluation.gate import MIN_CLICKS
from trinity_tf.evaluation.reactions import LostReaction
from trinity_tf.evaluation.trust import normal_since
from trinity_tf.runs.inbox import DAY
from trinity_tf.runs.records import ScenarioDay
from trinity_tf.runs.withheld import Withheld, covers, in_order, withheld_after

TRAINING_DAYS = 30


class _Size(NamedTuple):
    rows: int
    clicks: int
    own_rows: int  # Those that were not late.


class Splitter(Component):
    """The last few trusted days' held-out shares judge the candidate; older ones join training.

    A day too small to judge is skipped, and its rows count with the next.
    """

    label = "splitting"

    def run(
        self,
        context: Context,
        out: Path,
        events: Events,
        examples: Examples,
        monitoring: Monitoring,
        validation: Validation,
    ) -> Split:
        gate = context.config.gate
        batches = context.past(Events) | {context.day: events}
        withheld = context.withheld.difference(validation.let_in).union(validation.kept_out)
        usable = _usable_parts(context, batches, examples, withheld, validation.lost_reactions)

        # A day that brought only late rows to use counts with the next, as a skipped one does.
        skipped = {record.day for record in context.history if record.outcome == "skipped"}
        with_own_rows = {part.day for part, size in usable if size.own_rows}
        judged_days = [dt.date.min, *sorted(with_own_rows - skipped | {context.day})]

        def parts(last: int, shares: tuple[Share, ...] = SHARES) -> list[Part]:
            """The shares of the `last` judged days, and of the skipped days that led up to them."""
            after = judged_days[max(len(judged_days) - last - 1, 0)]
            return [part for part, _ in usable if part.day > after and part.share in shares]

        changes = [*adoptions(context), *filter(None, [validation.adopted])]
        since = changes[-1][0] if changes else None
        seen = set(context.load(Model, context.deployed.model).seen) if context.deployed else set()
        if gate.mode == "default":
            judged = parts(gate.holdout_days, ("holdout",))
            judged = [p for p in judged if p.name not in seen and p.day >= (since or p.day)]
            training = [part for part in parts(TRAINING_DAYS) if part not in judged]
        else:
            judged, training = parts(1), parts(TRAINING_DAYS)

        sizes = {part.name: size for part, size in usable}
        waiting = sum(sizes[part.name].rows for part in parts(1))
        clicks = sum(sizes[part.name].clicks for part in judged)
        others = sum(sizes[part.name].rows for part in judged) - clicks
        reason = None
        if waiting < gate.min_rows:
            reason = f"{waiting:,} rows are fewer than gate.min_rows ({gate.min_rows:,})"
        elif min(clicks, others) < MIN_CLICKS:
            reason = (
                f"the rows to judge by have {clicks:,} clicks and {others:,} non-clicks, "
                f"and need {MIN_CLICKS} of each"
            )
        verdict = f"Too small to judge: {reason}. The rows carry forward."
        tracks = scenario_tracks(context, withheld, Today(events, monitoring, validation))
        changed = {name: normal_since(track) for name, track in tracks.items()}
        return Split(
            fresh=[part for part in training if part.name not in seen],
            replay=[part for part in training if part.name in seen],
            judged=judged,
            normal_since=since,
            changed={name: day for name, day in changed.items() if day},
            unusual=in_order(
                ScenarioDay(past.day, name)
                for name, track in tracks.items()
                for past in track
                if past.is_unusual and not past.withheld
            ),
            verdict=Verdict(outcome="skipped", reason=verdict) if reason else None,
        )


def _usable_parts(
    context: Context,
    batches: dict[dt.date, Events],
    examples: Examples,
    withheld: Withheld,
    lost_reactions: list[LostReaction],
) -> list[tuple[Part, _Size]]:
    """Every stored part that has trusted rows, oldest first."""
    usable = []
    for day, stored in (context.past(Examples) | {context.day: examples}).items():
        days = batches[day].days
        on_arrival = withheld if day == context.day else _withheld_on_arrival(context, day)
        apart = [one for one in in_order(on_arrival) if one.day in days]
        apart = [o for o in apart if o.scenario is None or ScenarioDay(o.day) not in apart]
        gone = [one for one in withheld if one.day in days] + replaced_since(day, batches)
        amending = {
            context.relative(batch.path): sorted(
                one.scenario for one in withheld if one.day == later and one.scenario
            )
            for later, batch in batches.items()
            if day in batch.amended and ScenarioDay(later) not in withheld
        }
        for only in (None, *(one for one in apart if not covers(gone, *one))):
            for share in SHARES:
                part = Part(
                    day=day,
                    share=share,
                    examples=context.relative(stored.path),
                    amended_by=list(amending),
                    unamended={path: names for path, names in amending.items() if names},
                    only=only,
                    without=in_order(gone if only else gone + apart),
                    lost_reactions=[one for one in lost_reactions if one.day in days],
                )
                size = _size(part, stored)
                usable += [(part, size)] if size.rows else []
    return usable


def _withheld_on_arrival(context: Context, day: dt.date) -> Withheld:
    """As that day left it, before anything was accepted."""
    *earlier, record = (record for record in context.history if record.day <= day)
    return withheld_after(earlier).difference(record.let_in).union(record.kept_out)


def _size(part: Part, examples: Examples) -> _Size:
    if not part.only and not part.without:
        rows = examples.rows[part.share]
        return _Size(rows, examples.clicks[part.share], rows)
    counts = part.select(examples.scan(part.share)).select(
        pl.len(), pl.col("click").sum(), (pl.col(DAY) == part.day).sum()
    )
    return _Size(*counts.collect().row(0))
