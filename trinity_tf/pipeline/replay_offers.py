"""What the pool's policies would have made of a replay's logged impressions of new items."""

import numpy as np
import polars as pl

from trinity_tf import pool
from trinity_tf.components.support.outcome_labels import satisfied_label, with_reactions
from trinity_tf.exploration import Prior, fit_prior
from trinity_tf.features.counter import EventCounter
from trinity_tf.features.layout import Layout
from trinity_tf.features.measures import SECOND
from trinity_tf.logs.reader import FAULT
from trinity_tf.models.ranker import Ranker
from trinity_tf.schema.config import ExplorationConfig
from trinity_tf.schema.features import HISTORY, ITEM_HERE

MAX_ROWS_A_DAY = 5000  # Of more, an even sample is taken: each is scored for a whole panel.

_VIEWS, _SATISFIED = (ITEM_HERE.cell(HISTORY, (), measure) for measure in ("view", "click"))
_PANEL_ROWS = 50_000  # Scored at once.
_GOLDEN = (5**0.5 - 1) / 2


class DayOfOffers:
    """Takes a day's rows in blocks, with their features, and judges those of new items."""

    def __init__(self, ranker: Ranker, config: ExplorationConfig) -> None:
        self._ranker, self._config, self._seen = ranker, config, 0
        self._new, self._any = pl.DataFrame(), pl.DataFrame()

    def add(self, block: pl.DataFrame) -> None:
        numbered = block.with_row_index("__row", self._seen).filter(pl.col(FAULT).is_null())
        is_new = pl.col("item_30d_all_view") < self._config.graduate_after
        self._new = _sampled(self._new, numbered.filter(is_new))
        self._any = _sampled(self._any, numbered)
        self._seen += block.height

    def judge(self, counted: pl.DataFrame, layout: Layout, start: int) -> list[pl.DataFrame]:
        """For each scenario, a row for each impression, with whether each policy drops it.

        The day's rows are those of `counted` from `start` on.
        """
        stop = start + self._seen
        outcomes = self._as_clicks(counted.head(stop))
        blocks = EventCounter(outcomes, layout).features(start, stop, [ITEM_HERE])
        evidence = pl.concat(block.select(shown=_VIEWS, liked=_SATISFIED) for block in blocks)
        evidence = evidence.with_columns(satisfied=outcomes["click"][start:stop])
        new = self._new.hstack(evidence[self._new["__row"]].select(pl.all().name.prefix("__")))
        priors = _priors(outcomes.head(start))
        scenarios = new.drop_nulls("__satisfied").partition_by("scenario", as_dict=True)
        return [self._judged(own, priors.get(name)) for (name,), own in scenarios.items()]

    def _as_clicks(self, events: pl.DataFrame) -> pl.DataFrame:
        """The events with satisfaction for a click, which comes when the visit is over."""
        spec = self._ranker.spec
        optional = {"click_timestamp": events["timestamp"].dtype, "duration_s": pl.Float64()}
        lacking = (pl.lit(None, kind).alias(n) for n, kind in optional.items() if n not in events)
        rows = with_reactions(events.lazy(), spec.outcomes).with_columns(lacking)
        label = satisfied_label(spec)
        stay = pl.duration(nanoseconds=(pl.col("duration_s").fill_null(0) * SECOND).cast(pl.Int64))
        return rows.select(
            *(name for name in ("timestamp", "item_id", "scenario", "card_type") if name in events),
            click=(pl.col("click") if label is None else label).cast(pl.Int8),
            click_timestamp=pl.coalesce("click_timestamp", "timestamp") + stay,
        ).collect()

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
    return rows.bottom_k(MAX_ROWS_A_DAY, by=pl.col("__row") * _GOLDEN % 1).sort("__row")


def _priors(earlier: pl.DataFrame) -> dict[str, Prior | None]:
    recent = earlier.filter(pl.col("timestamp") > pl.col("timestamp").max() - pl.duration(days=30))
    by_item = recent.group_by("scenario", "item_id").agg(pl.col("click").sum(), pl.len())
    return {
        str(scenario): fit_prior(items["click"].to_numpy(), items["len"].to_numpy())
        for (scenario,), items in by_item.partition_by("scenario", as_dict=True).items()
    }
