"""Scoring a replay's test days, with all that its metrics need to know of each row."""

import datetime as dt
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from trinity_tf.components.support.outcome_labels import satisfied_label, with_reactions
from trinity_tf.evaluation.slices import as_shown, label_column, user_views
from trinity_tf.logs.reader import FAULT
from trinity_tf.models.loading import load_ranker
from trinity_tf.models.ranker import Ranker
from trinity_tf.pipeline.counted_days import CountedDays, Counting
from trinity_tf.pipeline.replay_offers import DayOfOffers
from trinity_tf.pipeline.spool import ROW
from trinity_tf.runs.events import request_key, without
from trinity_tf.runs.folder import RunFolder
from trinity_tf.runs.inbox import DAY
from trinity_tf.runs.withheld import withheld_before
from trinity_tf.schema.columns import BASELINE
from trinity_tf.schema.config import ExplorationConfig
from trinity_tf.schema.features import ITEM_VIEWS, Features


class ScoredDay(NamedTuple):
    rows: pl.DataFrame
    offers: list[pl.DataFrame]  # Impressions of new items, with whether each policy drops them.


def score_days(
    folder: RunFolder, days: CountedDays, first: dt.date, timezone: str, config: ExplorationConfig
) -> Iterator[ScoredDay]:
    """Scores each day from `first` on.

    A day's counts leave out what stood withheld when it began. A day before which nothing was
    deployed gets each scenario's click rate so far. `p_frozen` is `p_click` with the user's counts
    as they stood at that user's first row of the day.
    """
    releases, records = folder.releases(), folder.days()
    newest = load_ranker(folder.root / releases[-1].model) if releases else None
    features = newest.spec.features if newest else Features()
    for day in (day for day in days.days if day >= first):
        withheld = withheld_before(records, day)
        history = without(days.scan(days.reached_from(day, day)), withheld)
        deployed = [release for release in releases if release.day < day]
        ranker = load_ranker(folder.root / deployed[-1].model) if deployed else None
        offered = DayOfOffers(ranker, config) if ranker else None
        parts = []
        for counting in days.count([day], withheld, features):
            for block, frozen in zip(counting.blocks(), _frozen(counting).blocks(), strict=True):
                if ranker and offered:
                    offered.add(block)
                    outputs = _outputs(ranker, block)
                    p_frozen = ranker.score(frozen)["p_click"]
                else:
                    outputs = _base_rates(history.filter(pl.col(DAY) < day), block)
                    p_frozen = outputs["p_click"]
                facts = _facts(block, timezone).with_columns(p_frozen=p_frozen)
                parts.append(facts.hstack(outputs))
        rows = pl.concat(parts, how="diagonal_relaxed").sort(ROW)
        yield ScoredDay(rows, offered.judge(history, day) if offered else [])


def _frozen(counting: Counting) -> Counting:
    asked = counting.counter.events.head(counting.size)
    first_seen = asked.select(pl.col("timestamp").min().over("user_id").to_physical())
    counter = counting.counter.with_users_at(first_seen.to_series().to_numpy())
    return counting._replace(counter=counter)


def _facts(block: pl.DataFrame, timezone: str) -> pl.DataFrame:
    """As narrow as they can be, since the metrics need every test row at once."""
    return block.select(
        ROW,
        pl.selectors.by_name("click", BASELINE, require_all=False),
        pl.col("scenario").cast(pl.Categorical),
        day=DAY,
        hour=pl.col("timestamp").dt.convert_time_zone(timezone).dt.hour(),
        user_id=pl.when(pl.col("user_id").is_not_null()).then(pl.col("user_id").hash()),
        is_sound=pl.col(FAULT).is_null(),
        request=pl.struct("scenario", request_key()).hash(),
        user_views=user_views(block.columns),
        item_views=ITEM_VIEWS,
    )


def _outputs(ranker: Ranker, block: pl.DataFrame) -> pl.DataFrame:
    """Each output that is measured, and its label."""
    outputs, spec = ranker.score(block), ranker.spec
    rows = with_reactions(block.lazy(), spec.outcomes)
    measured: dict[str, pl.Expr | pl.Series] = {"p_click": outputs["p_click"]}
    for name in spec.outcomes:
        measured |= {f"p_{name}": outputs[f"p_{name}"], label_column(name): pl.col(name)}
    if (satisfied := satisfied_label(spec)) is not None:
        measured |= {"p_satisfied": outputs["p_satisfied"], "satisfied": satisfied}
    shown = ranker.score(block, as_shown=True) if spec.has_position else outputs
    measured |= {as_shown(name): shown[name] for name in measured if name in outputs.columns}
    if spec.duration_edges:
        seconds = pl.when(pl.col("click") == 1).then("duration_s")
        passed = (seconds > edge for edge in spec.duration_edges)
        measured |= {
            "duration_s": seconds,
            "duration_class": pl.sum_horizontal(passed, ignore_nulls=False),
            "predicted_class": pl.Series(np.argmax(outputs["p_duration"].to_numpy(), axis=1)),
            "seconds_if_clicked": outputs["expected_seconds"] / outputs["p_click"],
        }
    return rows.collect().select(**measured)


def _base_rates(earlier: pl.LazyFrame, block: pl.DataFrame) -> pl.DataFrame:
    rate = (pl.col("click").sum() + 0.5) / (pl.col("click").count() + 1)
    rates = dict(earlier.group_by("scenario").agg(rate).collect().iter_rows())
    overall = earlier.select(rate).collect().item()
    p = pl.col("scenario").replace_strict(rates, default=overall)
    return block.select(p.alias("p_click"), p.alias(as_shown("p_click")))
