"""The replay's tables: metrics by slice, pooled and as the mean over days, with intervals."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from trinity_tf.evaluation import metrics
from trinity_tf.evaluation.metrics import Estimate, Scored
from trinity_tf.schema.features import HISTORY, TENSOR

COLD_USER_VIEWS = 5  # Cold means fewer views than this in the 30 days before the row.
COLD_ITEM_VIEWS = 20

CLICK_METRICS = ("AUC", "per-user AUC", "log loss", "COPC", "calibration error")
REQUEST_METRICS = ("AUC within a request", "nDCG within a request")
DURATION_METRICS = ("duration class accuracy", "seconds ÷ predicted")

Rows = NDArray[np.bool_]
Metric = Callable[[Rows], Estimate]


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


def label_column(reaction: str) -> str:
    """A name that no reaction's can clash with."""
    return f"label of {reaction}"


def as_shown(output: str) -> str:
    """The column of an output that takes the row's position into account."""
    return f"{output} as shown"


def user_views(columns: Sequence[str]) -> pl.Expr:
    """Of examples with these columns: the user's views in all scenarios, over the history."""
    start, end = TENSOR.cell(HISTORY, (None, "\0"), "view").split("\0")
    return pl.sum_horizontal(n for n in columns if n.startswith(start) and n.endswith(end))


def measure(rows: pl.DataFrame, reactions: Sequence[str] = ()) -> pl.DataFrame:
    """A `SliceMetric` to a row.

    `rows` has `day`, `request`, `user_id`, `scenario`, `click`, `p_click`, `user_views` and
    `item_views`. It may have `p_frozen`; `satisfied` and `p_satisfied`; the duration heads'
    `duration_s`, `duration_class`, `predicted_class` and `seconds_if_clicked`; and for each of
    `reactions`, its `label_column` and its output. An output with a label also comes `as_shown`.

    Order is judged with the position held equal, as in ranking. Calibration is judged as shown.
    """
    tasks = metrics_of(rows, reactions)
    days = [(rows["day"] == day).to_numpy() for day in rows["day"].unique().sort()]
    figures = []
    for name, chosen in slices_of(rows):
        size = int(chosen.sum()), int(rows["click"].filter(chosen).sum())
        for label, metric in tasks.items():
            pooled = metric(chosen)
            daily = metrics.mean([metric(chosen & day) for day in days])
            numbers = pooled.value, *pooled.interval, daily.value, *daily.interval
            figures.append(SliceMetric(name, *size, label, *numbers))
    return pl.DataFrame(figures).fill_nan(None)


def slices_of(rows: pl.DataFrame) -> Iterator[tuple[str, Rows]]:
    yield "all", np.ones(rows.height, bool)
    for name, chosen in metrics.slices(rows["scenario"]).items():
        yield f"scenario {name}", chosen
    yield "cold users", (rows["user_views"] < COLD_USER_VIEWS).to_numpy()
    yield "cold items", (rows["item_views"] < COLD_ITEM_VIEWS).to_numpy()


def metrics_of(rows: pl.DataFrame, reactions: Sequence[str]) -> dict[str, Metric]:
    clicks = Scored.of(rows["click"], rows["p_click"], rows["user_id"])

    def pair(label: str, prediction: str) -> Scored:
        observed, predicted = (rows[n].cast(pl.Float64).to_numpy() for n in (label, prediction))
        return Scored(observed, predicted, clicks.user, clicks.users)

    shown = pair("click", as_shown("p_click"))
    requests = rows["request"].rank("dense").to_numpy()
    found = {"AUC": _over(metrics.auc, clicks)}
    if "p_frozen" in rows.columns:
        day_numbers = rows["day"].rank("dense").to_numpy().astype(np.int64)
        _, user_days = np.unique(day_numbers * clicks.users + clicks.user, return_inverse=True)
        found["per-user AUC"] = _within(metrics.user_auc, pair("click", "p_frozen"), user_days)
    found |= {
        "log loss": _over(metrics.log_loss, shown),
        "COPC": _over(metrics.copc, shown),
        "calibration error": _over(metrics.calibration_error, shown),
        "AUC within a request": _within(metrics.slate_auc, clicks, requests),
        "nDCG within a request": _within(metrics.slate_ndcg, clicks, requests),
    }
    if "duration_class" in rows.columns:
        classes = pair("duration_class", "predicted_class")
        found["duration class accuracy"] = _over(_accuracy, classes)
        found["seconds ÷ predicted"] = _over(metrics.copc, pair("duration_s", "seconds_if_clicked"))
    outcomes = {"satisfaction": ("satisfied", "p_satisfied")}
    outcomes |= {name: (label_column(name), f"p_{name}") for name in reactions}
    for name, (label, prediction) in outcomes.items():
        if label in rows.columns:
            found[f"{name} AUC"] = _over(metrics.auc, pair(label, prediction))
            found[f"{name} COPC"] = _over(metrics.copc, pair(label, as_shown(prediction)))
    return found


def _over(metric: Callable[[Scored], Estimate], scored: Scored) -> Metric:
    is_known = ~np.isnan(scored.label) & ~np.isnan(scored.p)
    return lambda chosen: metric(scored.where(chosen & is_known))


def _within(
    metric: Callable[[Scored, NDArray[np.integer]], Estimate],
    scored: Scored,
    groups: NDArray[np.integer],
) -> Metric:
    is_mixed = metrics.has_both_classes(scored, groups)  # The others would only cost time.
    return lambda chosen: metric(scored.where(chosen & is_mixed), groups[chosen & is_mixed])


def _accuracy(classes: Scored) -> Estimate:
    return metrics.average(classes, (classes.label == classes.p).astype(float))
