"""Compares the serving model with the ranker that was in use, on the day's rows."""

from pathlib import Path

import polars as pl

from trinity_tf.components.artifacts import Comparison, Difference, Examples
from trinity_tf.components.base import Component, Context
from trinity_tf.components.support.scoring import score
from trinity_tf.evaluation.differences import BASELINE_MODEL, baseline_rows, differences
from trinity_tf.evaluation.gate import MIN_CLICKS
from trinity_tf.evaluation.slices import as_shown, user_views
from trinity_tf.models.loading import load_ranker
from trinity_tf.runs.events import request_key
from trinity_tf.runs.inbox import DAY
from trinity_tf.runs.records import WARNING
from trinity_tf.schema.columns import BASELINE, POSITION
from trinity_tf.schema.features import ITEM_VIEWS


class Comparer(Component):
    """It has nothing to do without `log.baseline`, or before a model is serving."""

    label = "comparing"

    def run(self, context: Context, out: Path, examples: Examples) -> Comparison:
        column, table = context.config.log.baseline, examples.scan()
        if not column:
            return Comparison()
        names = table.collect_schema().names()
        is_scored = pl.col(BASELINE).is_not_null() if BASELINE in names else pl.lit(False)
        is_compared = is_scored & (pl.col(DAY) == context.day)
        if table.filter(is_compared).head(1).collect().is_empty():
            return Comparison(notes=[f"{WARNING}No row has a score in {column}, the log.baseline."])
        if not context.deployed:
            return Comparison()

        ranker = load_ranker(context.folder.root / context.deployed.model)
        shown = score(ranker, table)["p_click"]
        ranked = score(ranker, table.drop(POSITION))["p_click"] if POSITION in names else shown
        rows = table.select(
            *("user_id", "scenario", "click", BASELINE),
            day=DAY,
            request=pl.struct("scenario", request_key()).hash(),
            user_views=user_views(names),
            item_views=ITEM_VIEWS,
            is_compared=is_compared,
        ).collect()
        rows = rows.with_columns(shown.alias(as_shown("p_click")), ranked).filter("is_compared")
        found = differences({"serving": rows, BASELINE_MODEL: baseline_rows(rows)})
        found = found.filter(pl.col("clicks") >= MIN_CLICKS)
        compared = [Difference(**one) for one in found.iter_rows(named=True)]
        notes = [
            f"AUC is {one.value:.3f} against {one.reference:.3f} for the baseline, {column}: "
            f"{one.difference:+.3f} ± {one.margin:.3f}."
            for one in compared
            if (one.slice, one.metric) == ("all", "AUC")
        ]
        return Comparison(version=context.deployed.version, differences=compared, notes=notes)
