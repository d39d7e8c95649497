"""Measures the day's click rates, and the deployed model on rows that it has never seen."""

import datetime as dt
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl

from trinity_tf.components.artifacts import Curves, Events, Examples, LateDay, Monitoring
from trinity_tf.components.base import Component, Context
from trinity_tf.components.support.history import as_it_stands
from trinity_tf.components.support.outcome_labels import satisfied_label, with_reactions
from trinity_tf.components.support.scoring import score
from trinity_tf.evaluation.metrics import Scored, calibration_curve
from trinity_tf.evaluation.reactions import summarise_reactions
from trinity_tf.evaluation.traffic import describe
from trinity_tf.models.loading import load_ranker
from trinity_tf.models.ranker import Ranker
from trinity_tf.models.spec import Spec
from trinity_tf.runs.events import KEY, is_among
from trinity_tf.runs.inbox import DAY
from trinity_tf.runs.records import ScenarioDay
from trinity_tf.runs.withheld import covers
from trinity_tf.schema.tasks import STEADY

# Late rows, as a share of their scenario-day's rows or clicks.
_JUDGED_AGAIN = 0.05
_JUDGED_ALONE = 0.2


class Monitor(Component):
    label = "scoring"

    def run(self, context: Context, out: Path, events: Events, examples: Examples) -> Monitoring:
        deployed = context.deployed
        ranker = load_ranker(context.folder.root / deployed.model) if deployed else None
        reactions = context.config.log.outcomes
        arrived = _scored(examples.scan(), ranker, reactions)
        rows = arrived.filter(pl.col(DAY) == context.day)
        scenarios = describe(rows, context.config.log.timezone, STEADY)
        return Monitoring(
            version=deployed.version if deployed else None,
            scenarios=scenarios,
            duplicate_share=(rows.height - rows.n_unique(KEY)) / max(rows.height, 1),
            guest_shares={name: summary.guest_share or 0 for name, summary in scenarios.items()},
            late=_late_days(context, events, arrived.filter(pl.col(DAY) < context.day), ranker),
            calibration=_curves(rows, ranker.spec) if ranker and rows.height else {},
            calibration_by_scenario={
                name: _curves(rows.filter(scenario=name), ranker.spec)
                for name, summary in scenarios.items()
                if ranker and summary.copc is not None
            },
            reactions=summarise_reactions(rows, reactions),
        )


def _scored(
    table: pl.LazyFrame, ranker: Ranker | None, reactions: Sequence[str] = ()
) -> pl.DataFrame:
    labels = sorted({*reactions, *(ranker.spec.outcomes if ranker else ())})
    rows = with_reactions(table, labels).select(*KEY, DAY, "click", "duration_s", *labels).collect()
    if ranker and rows.height:
        return rows.with_columns(score(ranker, table))
    return rows.with_columns(pl.lit(np.nan, pl.Float32).alias(n) for n in ("p_click", STEADY))


def _late_days(
    context: Context, events: Events, late: pl.DataFrame, ranker: Ranker | None
) -> dict[dt.date, LateDay]:
    """A few late rows share their day's fate. More have it judged again, as do late clicks."""
    withheld, zone = context.withheld, context.config.log.timezone
    batches = context.past(Events) | {context.day: events}
    result = {}
    for day in sorted({*late[DAY], *(one.day for one in withheld if one.day in events.amended)}):
        tables = [
            as_it_stands(examples.scan(), arrival, batches)
            for arrival, examples in context.past(Examples).items()
            if day in batches[arrival].days
        ]
        own = late.filter(pl.col(DAY) == day)
        shares = _late_shares(own, [table.filter(pl.col(DAY) == day) for table in tables])
        names = set(shares.filter(pl.max_horizontal("rows", "clicks") >= _JUDGED_AGAIN)["scenario"])
        if day in events.amended:
            names |= {one.scenario for one in withheld if one.day == day and one.scenario}
        if not names:
            continue
        is_wanted = is_among([ScenarioDay(day, name) for name in names])
        stored = [_scored(table, ranker).filter(is_wanted) for table in tables]
        whole = pl.concat([own.filter(is_wanted), *stored], how="diagonal")
        large = shares.filter(pl.col("rows").is_between(_JUDGED_ALONE, 1, "left"))["scenario"]
        alone = [ScenarioDay(day, name) for name in large if not covers(withheld, day, name)]
        result[day] = LateDay(
            scenarios=describe(whole, zone, STEADY),
            alone=describe(own.filter(is_among(alone)), zone, STEADY),
        )
    return result


def _late_shares(late: pl.DataFrame, stored: list[pl.LazyFrame]) -> pl.DataFrame:
    """For each `scenario`, the share of its `rows` and of its `clicks` that are late."""
    parts = [late.lazy().select("scenario", "click", is_late=True)]
    parts += [table.select("scenario", "click", is_late=False) for table in stored]
    click, is_late = pl.col("click"), pl.col("is_late")
    by_scenario = pl.concat(parts).group_by("scenario")
    return by_scenario.agg(
        rows=is_late.mean(), clicks=click.filter(is_late).sum() / click.sum().clip(1)
    ).collect()


def _curves(rows: pl.DataFrame, spec: Spec) -> Curves:
    targets = {"click": (pl.col("click"), pl.col("p_click"))}
    if (satisfied := satisfied_label(spec)) is not None:
        targets["satisfaction"] = satisfied, pl.col("p_satisfied")
    if spec.duration_edges:
        longest = pl.when(pl.col("click") == 1).then(pl.col("duration_s") > spec.duration_edges[-1])
        targets["longest duration class"] = longest, pl.col("p_duration").arr.last()
    targets |= {name: (pl.col(name), pl.col(f"p_{name}")) for name in spec.outcomes}
    curves = {}
    for name, (label, p) in targets.items():
        known = rows.select("user_id", label=label, p=p).drop_nulls("label")
        curves[name] = calibration_curve(Scored.of(known["label"], known["p"], known["user_id"]))
    return curves
