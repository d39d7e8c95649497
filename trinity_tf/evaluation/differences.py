"""One ranker against another on the same rows, which is far sharper than two intervals."""

from collections.abc import Iterator, Mapping, Sequence

import polars as pl

from trinity_tf.evaluation.metrics import Estimate
from trinity_tf.evaluation.slices import as_shown, metrics_of, slices_of
from trinity_tf.schema.columns import BASELINE

BASELINE_MODEL = "baseline"

SCHEMA = pl.Schema(
    {
        "model": pl.String(),
        "against": pl.String(),
        "slice": pl.String(),
        "day": pl.Date(),  # Null for all the days, pooled.
        "rows": pl.Int64(),
        "clicks": pl.Int64(),
        "metric": pl.String(),
        "value": pl.Float64(),
        "reference": pl.Float64(),
        "difference": pl.Float64(),
        "margin": pl.Float64(),  # Half of the difference's 95% interval over users.
    }
)

_FACTS = ("day", "request", "user_id", "scenario", "click", "user_views", "item_views")
_OUR_MODEL = "trinity"


def baseline_rows(rows: pl.DataFrame) -> pl.DataFrame:
    """The rows that have a baseline score, with that for their prediction.

    Scores that are not all from 0 to 1 are no probabilities, and are judged by their order alone.
    """
    scored, score = rows.drop_nulls(BASELINE), pl.col(BASELINE)
    as_probability = pl.when(score.is_between(0, 1).all()).then(score)
    facts = pl.selectors.by_name(_FACTS, require_all=False)
    return scored.select(facts, as_probability.alias(as_shown("p_click")), p_click=score)


def differences(models: Mapping[str, pl.DataFrame], reactions: Sequence[str] = ()) -> pl.DataFrame:
    """`trinity`, or else the first model, against each other one, on rows as `measure` takes."""
    name = _OUR_MODEL if _OUR_MODEL in models else next(iter(models))
    figures = []
    for against, theirs in models.items():
        if against != name:
            ours = models[name].drop_nulls(BASELINE) if against == BASELINE_MODEL else models[name]
            figures += [(name, against, *one) for one in _compared(ours, theirs, reactions)]
    return pl.DataFrame(figures, SCHEMA, orient="row").drop_nans("difference")


def _compared(
    ours: pl.DataFrame, theirs: pl.DataFrame, reactions: Sequence[str]
) -> Iterator[tuple]:
    our_metrics, their_metrics = metrics_of(ours, reactions), metrics_of(theirs, reactions)
    shared = [metric for metric in our_metrics if metric in their_metrics]
    days = ours["day"].unique().sort()
    for name, chosen in slices_of(ours):
        periods = {day: chosen & (ours["day"] == day).to_numpy() for day in days if len(days) > 1}
        for day, rows in ({None: chosen} | periods).items():
            size = int(rows.sum()), int(ours["click"].filter(rows).sum())
            for metric in shared:
                pair = our_metrics[metric](rows), their_metrics[metric](rows)
                yield name, day, *size, metric, *_numbers(*pair)


def _numbers(ours: Estimate, theirs: Estimate) -> tuple[float, ...]:
    difference = ours - theirs
    return ours.value, theirs.value, difference.value, difference.margin
