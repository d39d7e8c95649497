"""The replay's tables: metrics by slice, pooled and as the mean over days, with intervals."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from trinity_tf.evaluation import metrics
from trinity_tf.evaluation.metrics import Estimate, Scored

COLD_USER_VIEWS = 5  # Cold means fewer views than this in the 30 days before the row.
COLD_ITEM_VIEWS = 20

CLICK_METRICS: dict[str, Callable[[Scored], Estimate]] = {
    "AUC": metrics.auc,
    "per-user AUC": metrics.user_auc,
    "log loss": metrics.log_loss,
    "COPC": metrics.copc,
    "calibration error": metrics.calibration_error,
}


@dataclass(frozen=True)
class SliceMetric:
    """One metric on one slice. The bounds are a 95% interval over users."""

    slice: str
    rows: int
    clicks: int
    metric: str
    pooled: float
    pooled_low: float
    pooled_high: float
    daily: float
    daily_low: float
    daily_high: float


def measure(rows: pl.DataFrame) -> pl.DataFrame:
    """A `SliceMetric` to a row.

    `rows` has `day`, `user_id`, `scenario`, `click`, `p_click`, `user_views` and `item_views`. With
    the duration heads it also has `satisfied`, `p_satisfied`, `duration_s`, `duration_class`,
    `predicted_class` and `seconds_if_clicked`.
    """
    clicks = Scored.of(rows["click"], rows["p_click"], rows["user_id"])
    tasks = [(name, metric, clicks) for name, metric in CLICK_METRICS.items()]
    tasks += _duration_tasks(rows, clicks) if "satisfied" in rows.columns else []
    days = [(rows["day"] == day).to_numpy() for day in rows["day"].unique().sort()]
    figures = []
    for name, chosen in _slices(rows):
        size = int(chosen.sum()), int(clicks.label[chosen].sum())
        for label, metric, scored in tasks:
            known = chosen & ~np.isnan(scored.label) & ~np.isnan(scored.p)
            pooled = metric(scored.where(known))
            daily = metrics.mean([metric(scored.where(known & day)) for day in days])
            numbers = pooled.value, *pooled.interval, daily.value, *daily.interval
            figures.append(SliceMetric(name, *size, label, *numbers))
    return pl.DataFrame(figures).fill_nan(None)


def _slices(rows: pl.DataFrame) -> Iterator[tuple[str, NDArray[np.bool_]]]:
    yield "all", np.ones(rows.height, bool)
    for name, chosen in metrics.slices(rows["scenario"]).items():
        yield f"scenario {name}", chosen
    yield "cold users", (rows["user_views"] < COLD_USER_VIEWS).to_numpy()
    yield "cold items", (rows["item_views"] < COLD_ITEM_VIEWS).to_numpy()


def _duration_tasks(
    rows: pl.DataFrame, clicks: Scored
) -> list[tuple[str, Callable[[Scored], Estimate], Scored]]:
    def pair(label: str, prediction: str) -> Scored:
        observed, predicted = (
            rows[name].cast(pl.Float64).to_numpy() for name in (label, prediction)
        )
        return replace(clicks, label=observed, p=predicted)

    def accuracy(classes: Scored) -> Estimate:
        return metrics.average(classes, (classes.label == classes.p).astype(float))

    satisfaction = pair("satisfied", "p_satisfied")
    return [
        ("duration class accuracy", accuracy, pair("duration_class", "predicted_class")),
        ("seconds ÷ predicted", metrics.copc, pair("duration_s", "seconds_if_clicked")),
        ("satisfaction AUC", metrics.auc, satisfaction),
        ("satisfaction COPC", metrics.copc, satisfaction),
    ]
