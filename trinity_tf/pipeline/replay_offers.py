"""What the pool's policies would have made of a replay's logged impressions of new items."""

import datetime as dt

import numpy as np
import polars as pl

from trinity_tf import pool
from trinity_tf.components.support.outcome_labels import satisfied_label, with_reactions
from trinity_tf.exploration import Prior, fit_prior
from trinity_tf.features.counter import EventCounter
from trinity_tf.features.layout import layout_of
from trinity_tf.features.measures import SECOND
from trinity_tf.logs.reader import FAULT
from trinity_tf.models.ranker import Ranker
from trinity_tf.models.spec import Spec
from trinity_tf.pipeline.spool import ROW
from trinity_tf.runs.inbox import DAY
from trinity_tf.schema.config import ExplorationConfig
from trinity_tf.schema.features import HISTORY, ITEM_HERE, ITEM_VIEWS

MAX_ROWS_A_DAY = 5000  # Of more, an even sample is taken: each is scored for a whole panel.

_VIEWS, _CLICKS = (ITEM_HERE.cell(HISTORY, (), measure) for measure in ("view", "click"))
_PANEL_ROWS = 50_000  # Scored at once.
_GOLDEN = (5**0.5 - 1) / 2


class DayOfOffers:
    """Takes a day's rows in blocks, with their features, and judges those of new items.

    A log need not go back to an item's birth, so here the budget is on its views in the window.
    """

    def __init__(self, ranker: Ranker, config: ExplorationConfig) -> None:
        self._ranker, self._config = ranker, config
        self._new, self._any = pl.DataFrame(), pl.DataFrame()

    def add(self, block: pl.DataFrame) -> None:
        sound = block.filter(pl.col(FAULT).is_null())
        is_new = pl.col(ITEM_VIEWS) < self._config.graduate_after
        self._new = _sampled(self._new, sound.filter(is_new))
        self._any = _sampled(self._any, sound)

    def judge(self, history: pl.LazyFrame, day: dt.date) -> list[pl.DataFrame]:
        """For each scenario, a row for each impression, with whether each policy drops it.

        `history` has the day's events, and those that its windows reach.
        """
        if self._new.is_empty():
            return []
        events = _with_satisfaction_for_clicks(history, self._ranker.spec)
        new = self._new.join(_evidence(events, self._new), ROW, maintain_order="left")
        priors = _priors(events.filter(pl.col(DAY) < day))
        scenarios = new.drop_nulls("__satisfied").partition_by("scenario", as_dict=True)
        return [self._judged(own, priors.get(name)) for (name,), own in scenarios.items()]

    def _judged(self, new: pl.DataFrame, prior: Prior | None) -> pl.DataFrame:
        """For one scenario."""
        visits = self._any.filter(scenario=new["scenario"][0])
        odds = self._for_a_panel(new, visits if visits.height >= pool.PANEL else new)
        outputs = self._ranker.score(new)
        shown = new["__shown"].to_numpy()
        offers = pool.Offers(
            outputs["score"].to_numpy(),
            outputs["p_satisfied"].to_numpy(),
            np.minimum(new["__liked"].to_numpy(), shown),
            shown,
            *pool.distribution(odds),
            np.full(new.height, pool.ON_SCHEDULE_CUTOFF),
        )
        dropped = {}
        for policy in dict.fromkeys([self._config.policy, "audience", "paper"]):
            config = self._config.model_copy(update={"policy": policy})
            priority = pool.priorities(offers, prior, config, np.random.default_rng(0))
            dropped[policy] = pl.Series(priority == -np.inf)
        facts = new.select("scenario", "item_id", satisfied="__satisfied")
        return facts.with_columns(outputs["p_satisfied"], **dropped)

    def _for_a_panel(self, new: pl.DataFrame, rows: pl.DataFrame) -> np.ndarray:
        """[new row, panel user]: the log-odds, had the row's item been shown in others of `rows`.

        A panel user keeps the counts and tastes that tie it to its own row's item.
        """
        of_item = [name for name in rows.columns if name.startswith("item_") or name == "card_type"]
        panel = rows[np.linspace(0, rows.height - 1, pool.PANEL).astype(int)].drop(of_item)
        parts = []
        for items in new.select(of_item).iter_slices(_PANEL_ROWS // pool.PANEL):
            pairs = items.join(panel, how="cross", maintain_order="left_right")
            parts.append(self._ranker.score(pairs)["p_satisfied"].to_numpy())
        return pool.log_odds(np.concatenate(parts)).reshape(-1, pool.PANEL)


def _sampled(sample: pl.DataFrame, more: pl.DataFrame) -> pl.DataFrame:
    """Multiples of the golden ratio fall evenly, however the rows come in blocks."""
    rows = pl.concat([sample, more], how="diagonal")
    return rows.bottom_k(MAX_ROWS_A_DAY, by=pl.col(ROW) * _GOLDEN % 1).sort(ROW)


def _with_satisfaction_for_clicks(events: pl.LazyFrame, spec: Spec) -> pl.LazyFrame:
    """It is known once the visit is over."""
    label = satisfied_label(spec)
    stay = pl.duration(nanoseconds=(pl.col("duration_s").fill_null(0) * SECOND).cast(pl.Int64))
    return with_reactions(events, spec.outcomes).select(
        *(ROW, DAY, "timestamp", "item_id", "scenario"),
        click=(pl.col("click") if label is None else label).cast(pl.Int8),
        click_timestamp=pl.coalesce("click_timestamp", "timestamp") + stay,
    )


def _evidence(events: pl.LazyFrame, new: pl.DataFrame) -> pl.DataFrame:
    """For the rows of the items in `new`: whether each satisfied, and the item's record before."""
    own = events.filter(pl.col("item_id").is_in(new["item_id"].implode())).collect()
    counted = pl.concat(EventCounter(own, layout_of(own)).features(counts=[ITEM_HERE]))
    return counted.select(ROW, __satisfied="click", __shown=_VIEWS, __liked=_CLICKS)


def _priors(earlier: pl.LazyFrame) -> dict[str, Prior | None]:
    by_item = earlier.group_by("scenario", "item_id").agg(pl.col("click").sum(), pl.len())
    by_scenario = by_item.collect(engine="streaming").partition_by("scenario", as_dict=True)
    return {
        str(scenario): fit_prior(items["click"].to_numpy(), items["len"].to_numpy())
        for (scenario,), items in by_scenario.items()
    }
