"""How launched scenarios fared: day by day, and hour by hour on the first."""

import datetime as dt
from collections.abc import Mapping

import polars as pl

from trinity_tf.evaluation import metrics
from trinity_tf.evaluation.slices import as_shown

Launches = Mapping[str, dt.date]  # Each scenario's first day.

_SCHEMA = {
    "scenario": pl.String,
    "day": pl.Date,
    "hour": pl.Int8,  # Null for the whole day.
    "rows": pl.Int64,
    "clicks": pl.Int64,
    "AUC": pl.Float64,
    "log loss": pl.Float64,
    "COPC": pl.Float64,
}


def is_hidden(launches: Launches, day: pl.Expr) -> pl.Expr:
    """Whether a row is from before its scenario's launch."""
    first_day = pl.col("scenario").replace_strict(launches, default=None, return_dtype=pl.Date)
    return (day < first_day).fill_null(False)


def measure_launches(rows: pl.DataFrame, launches: Launches) -> pl.DataFrame:
    """`rows` has `day`, `hour`, `user_id`, `scenario`, `click`, and `p_click` also `as_shown`."""
    table = []
    for scenario, first_day in launches.items():
        own = rows.filter(scenario=scenario).sort("day", "hour")
        for (day,), part in own.group_by("day", maintain_order=True):
            table.append((scenario, day, None, *_figures(part)))
        for (hour,), part in own.filter(day=first_day).group_by("hour", maintain_order=True):
            table.append((scenario, first_day, hour, *_figures(part)))
    return pl.DataFrame(table, _SCHEMA, orient="row").fill_nan(None)


def _figures(rows: pl.DataFrame) -> tuple[float, ...]:
    scored = metrics.Scored.of(rows["click"], rows["p_click"], rows["user_id"])
    shown = metrics.Scored.of(rows["click"], rows[as_shown("p_click")], rows["user_id"])
    estimates = metrics.auc(scored), metrics.log_loss(shown), metrics.copc(shown)
    return rows.height, int(scored.label.sum()), *(estimate.value for estimate in estimates)
