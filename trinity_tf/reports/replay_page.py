"""The page of a replay's tables."""

from pathlib import Path

import polars as pl

from trinity_tf.evaluation.gate import MIN_CLICKS
from trinity_tf.evaluation.slices import (
    CLICK_METRICS,
    COLD_ITEM_VIEWS,
    COLD_USER_VIEWS,
    REQUEST_METRICS,
)
from trinity_tf.pipeline.replay import Replayed
from trinity_tf.pipeline.replay_offers import MAX_ROWS_A_DAY
from trinity_tf.reports import charts
from trinity_tf.reports.charts import Calendar, Chart, Reading
from trinity_tf.reports.pages import run_folder_of, write_page, write_sheet

_COMPARED = ("AUC", "AUC within a request", "log loss")


def write_replay_page(replayed: Replayed, out: Path) -> None:
    table = replayed.metrics
    slices: dict[tuple[str, int, int], dict[str, dict[str, dict]]] = {}
    sizes: dict[str, tuple[int, int]] = {}  # The first model's: a baseline may lack some rows.
    for figure in table.iter_rows(named=True):
        size = sizes.setdefault(figure["slice"], (figure["rows"], figure["clicks"]))
        models = slices.setdefault((figure["slice"], *size), {})
        models.setdefault(figure["model"], {})[figure["metric"]] = figure
    of_clicks = [*CLICK_METRICS, *REQUEST_METRICS]
    names = table["metric"].unique(maintain_order=True)
    of_outcomes = [name for name in names if name not in of_clicks]
    compared = replayed.differences.filter(
        pl.col("metric").is_in(_COMPARED), pl.col("clicks") >= MIN_CLICKS
    )
    for name in ("metrics", "differences", "launches", "exploration"):
        write_sheet(getattr(replayed, name), out / f"{name}.csv")
    write_page(
        "replay.html",
        out / "index.html",
        in_site=run_folder_of(out) is not None,
        first=replayed.first,
        last=replayed.last,
        models=table["model"].unique(maintain_order=True).to_list(),
        differences=compared.filter(pl.col("day").is_null()).to_dicts(),
        daily=_daily_charts(compared.drop_nulls("day")),
        launches=replayed.launches.sort("day", "hour", maintain_order=True).to_dicts(),
        exploration=replayed.exploration.to_dicts(),
        offers_a_day=MAX_ROWS_A_DAY,
        tables=[of_clicks, of_outcomes],
        slices=slices,
        cold=(COLD_USER_VIEWS, COLD_ITEM_VIEWS),
    )


def _daily_charts(daily: pl.DataFrame) -> dict[str, list[Chart]]:
    """By slice, a chart for each metric, with a line for each rival."""
    calendar = Calendar(daily["day"].unique().sort().to_list())
    found: dict[str, list[Chart]] = {}
    for (name, metric), figures in daily.group_by("slice", "metric", maintain_order=True):
        series: dict[str, dict] = {
            rival: {} for rival in daily["against"].unique(maintain_order=True)
        }
        for one in figures.iter_rows(named=True):
            series[one["against"]][one["day"]] = Reading(one["difference"], one["margin"])
        if chart := charts.by_day(f"Difference in {metric}", series, calendar, "{:+.4f}".format, 0):
            found.setdefault(name, []).append(chart)
    return found
