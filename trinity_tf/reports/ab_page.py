"""The page of the latest A/B test."""

from pathlib import Path

import polars as pl

from trinity_tf.evaluation.ab_test import MIN_USERS, SPLIT_LEVEL, ReadOut
from trinity_tf.reports import charts
from trinity_tf.reports.charts import Calendar, Chart, Reading
from trinity_tf.reports.pages import write_page, write_sheet

AB_FOLDER = "ab"


def write_ab_page(test: ReadOut, out: Path) -> None:
    write_sheet(test.figures, out / "figures.csv")
    write_page(
        "ab.html",
        out / "index.html",
        test=test,
        charts={split.scenario: _charts(test, split.scenario) for split in test.splits},
        min_users=MIN_USERS,
        split_level=SPLIT_LEVEL,
    )


def _charts(test: ReadOut, scenario: str | None) -> list[Chart]:
    """Each arm's change from the control, by day."""
    daily = test.figures.filter(pl.col("scenario").eq_missing(scenario)).drop_nulls(
        ["day", "change"]
    )
    calendar, drawn = Calendar(test.days, link="../days/{}.html"), []
    for (metric,), figures in daily.group_by("metric", maintain_order=True):
        series: dict[str, dict] = {arm: {} for arm in test.arms[1:]}
        for one in figures.iter_rows(named=True):
            series[one["arm"]][one["day"]] = Reading(one["change"], one["change_margin"])
        drawn.append(charts.by_day(f"Change in {metric}", series, calendar, "{:+.1%}".format, 0))
    return [chart for chart in drawn if chart and len(test.days) > 1]
