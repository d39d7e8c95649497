"""Scoring a replay's test days, with all that its metrics need to know of each row."""

import datetime as dt
from typing import NamedTuple

import numpy as np
import polars as pl

from trinity_tf.components.support.outcome_labels import satisfied_label, with_reactions
from trinity_tf.evaluation.slices import as_shown, label_column
from trinity_tf.features.counter import EventCounter
from trinity_tf.features.layout import layout_of
from trinity_tf.logs.reader import FAULT
from trinity_tf.models.loading import load_ranker
from trinity_tf.models.ranker import Ranker
from trinity_tf.pipeline.replay_offers import DayOfOffers
from trinity_tf.runs.events import request_key, without
from trinity_tf.runs.folder import RunFolder
from trinity_tf.runs.inbox import DAY
from trinity_tf.runs.withheld import withheld_before
from trinity_tf.schema.config import ExplorationConfig
from trinity_tf.schema.features import HISTORY, TENSOR

ROW = "__position"

_KEPT = (ROW, DAY, FAULT, "timestamp", "user_id", "scenario", "click")


class ScoredDays(NamedTuple):
    rows: pl.DataFrame
    offers: list[pl.DataFrame]  # Impressions of new items, with whether each policy drops them.


def score_days(
    folder: RunFolder, events: pl.DataFrame, first: dt.date, exploration: ExplorationConfig
) -> ScoredDays:
    """Scores `events`, which are in day order, from the day `first` on.

    A day's counts leave out what stood withheld when it began. A day before which nothing was
    deployed gets each scenario's click rate so far. `p_frozen` is `p_click` with the user's counts
    as they stood at that user's first row of the day.
    """
    releases, days = folder.releases(), events[DAY].filter(events[DAY] >= first).unique().sort()
    features = load_ranker(folder.root / releases[-1].model).spec.features if releases else None
    layout, records = layout_of(events, features), folder.days()
    user_views = pl.sum_horizontal(
        TENSOR.cell(HISTORY, (None, card), "view") for card in layout.card_types
    )
    if "request_id" not in events.columns:
        events = events.with_columns(request_id=pl.lit(None, pl.String))
    parts, offers, left_out = [], [], None
    for day in days:
        withheld = withheld_before(records, day)
        if withheld != left_out:
            left_out, counted = withheld, without(events, withheld)
            counter = EventCounter(counted, layout)
            first_seen = counted.select(pl.col("timestamp").min().over(DAY, "user_id")).to_series()
            frozen_counter = counter.with_users_at(first_seen.to_physical().to_numpy())
        start, stop = (counted[DAY].search_sorted(day, side) for side in ("left", "right"))
        deployed = [release for release in releases if release.day < day]
        ranker = load_ranker(folder.root / deployed[-1].model) if deployed else None
        blocks = zip(
            counter.features(start, stop), frozen_counter.features(start, stop), strict=True
        )
        offered = DayOfOffers(ranker, exploration) if ranker else None
        for block, frozen in blocks:
            if offered:
                offered.add(block)
            if ranker:
                outputs = _outputs(ranker, block)
                p_frozen = ranker.score(frozen)["p_click"]
            else:
                outputs = _base_rates(counted.head(start), block)
                p_frozen = outputs["p_click"]
            facts = block.select(
                *(name for name in _KEPT if name in block),
                request=pl.struct("scenario", request_key()).hash(),
                user_views=user_views,
                item_views="item_30d_all_view",
                p_frozen=p_frozen,
            )
            parts.append(facts.hstack(outputs))
        if offered and stop > start:
            offers += offered.judge(counted, layout, start)
    return ScoredDays(pl.concat(parts, how="diagonal_relaxed"), offers)


def _outputs(ranker: Ranker, block: pl.DataFrame) -> pl.DataFrame:
    """Each output that is measured, and its label."""
    outputs, spec = ranker.score(block), ranker.spec
    rows = with_reactions(block.lazy(), spec.outcomes)
    if "duration_s" not in block.columns:
        rows = rows.with_columns(duration_s=pl.lit(None, pl.Float64))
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


def _base_rates(earlier: pl.DataFrame, block: pl.DataFrame) -> pl.DataFrame:
    rate = (pl.col("click").sum() + 0.5) / (pl.col("click").count() + 1)
    rates = dict(earlier.group_by("scenario").agg(rate).iter_rows())
    overall = earlier.select(rate).item()
    p = pl.col("scenario").replace_strict(rates, default=overall)
    return block.select(p.alias("p_click"), p.alias(as_shown("p_click")))
