"""The site's first page: what is serving, what needs a person, and each day's outcome."""

import datetime as dt
from pathlib import Path

import polars as pl

from trinity_tf.components.artifacts import Validation
from trinity_tf.evaluation.findings import Finding
from trinity_tf.reports import charts
from trinity_tf.reports.ab_page import AB_FOLDER, write_ab_page
from trinity_tf.reports.charts import Calendar, Chart, Reading
from trinity_tf.reports.pages import write_page, write_sheet
from trinity_tf.reports.redaction import without_ids
from trinity_tf.reports.stored import Stored
from trinity_tf.runs.exploration import Snapshot
from trinity_tf.runs.folder import read_json
from trinity_tf.runs.last_run import last_run
from trinity_tf.runs.records import DayRecord, ScenarioResult
from trinity_tf.runs.releases import rolled_back
from trinity_tf.runs.status import STOPPED_AFTER, concerns

_CHART_DAYS = 90
_CHART_SCENARIOS = 30

History = dict[str, dict[dt.date, ScenarioResult]]


def write_overview(stored: Stored, page: Path) -> None:
    folder, days, releases = stored.folder, stored.days, stored.releases
    test_days = stored.tests.latest()
    test = stored.read_out(test_days) if test_days else None
    if test and not isinstance(test, str):
        write_ab_page(test, page.parent / AB_FOLDER)
    history, run = _as_served(days), last_run(folder)
    write_sheet(_days_table(days), page.parent / "days.csv")
    write_sheet(_scenarios_table(history, days), page.parent / "scenarios.csv")
    extras = {path.parent.name for path in page.parent.glob("*/index.html")}
    has_snapshot = folder.exploration.exists()
    write_page(
        "overview.html",
        page,
        days=days,
        releases=releases,
        rolled_back=rolled_back(releases),
        concerns=concerns(days, releases, run),
        progressed=run.progressed or _last_written(stored),
        stopped_after=STOPPED_AFTER,
        causes={record.day: _further_causes(stored, record) for record in days},
        charts=_charts(stored, history),
        test=test,
        extras=sorted(extras - {AB_FOLDER}),
        exploration=read_json(Snapshot, folder.exploration) if has_snapshot else None,
    )


def _last_written(stored: Stored) -> dt.datetime | None:
    if not stored.days:
        return None
    seconds = stored.folder.record_path(stored.days[-1].day).stat().st_mtime
    return dt.datetime.fromtimestamp(seconds, dt.UTC)


def _further_causes(stored: Stored, record: DayRecord) -> list[Finding]:
    """A blocked day's reason is the first of its findings."""
    validation = stored.artifact(Validation, record) if record.outcome == "blocked" else None
    findings = validation.findings if validation else []
    return [f for f in findings if f.severity != "warning" and f.message != record.reason]


def _as_served(days: list[DayRecord]) -> History:
    """By scenario, largest first. Before any model serves, a record's metrics are a candidate's."""
    history: History = {}
    was_serving = False
    for record in days:
        for name, result in record.scenarios.items():
            unscored = ScenarioResult(rows=result.rows, clicks=result.clicks)
            history.setdefault(name, {})[record.day] = result if was_serving else unscored
        was_serving = record.serving_version is not None
    sizes = {name: sum(day.rows for day in own.values()) for name, own in history.items()}
    return {name: history[name] for name in sorted(sizes, key=lambda name: -sizes[name])}


def _charts(stored: Stored, history: History) -> dict[str, list[Chart]]:
    records = stored.days[-_CHART_DAYS:]
    days = [record.day for record in records]
    breaks = []
    for release in stored.releases:
        earlier = [r.day for r in records if (r.serving_version or 0) < release.version]
        if release.restored_from and earlier:
            breaks.append(earlier[-1])
    found: dict[str, list[Chart]] = {}
    for name, own in history.items():
        results = {day: own[day] for day in days if day in own}
        if not results or len(found) == _CHART_SCENARIOS:
            continue
        shades = {record.day: _shade(record, name) for record in records}
        calendar = Calendar(days, shades, "days/{}.html", breaks)
        rates = {day: Reading(r.clicks / r.rows) for day, r in results.items() if r.rows}
        aucs = {day: charts.from_error(r.auc, r.auc_error) for day, r in results.items()}
        copcs = {day: charts.from_error(r.copc, r.copc_error) for day, r in results.items()}
        drawn = [
            charts.by_day("Click rate", {"": rates}, calendar, "{:.2%}".format),
            charts.by_day("AUC", {"": aucs}, calendar, "{:.3f}".format),
            charts.by_day("COPC", {"": copcs}, calendar, "{:.2f}".format, ideal=1),
        ]
        found[name] = [chart for chart in drawn if chart]
    return found


def _shade(record: DayRecord, scenario: str) -> str:
    if scenario in record.withheld:
        return "withheld"
    return record.outcome if record.outcome in ("rejected", "skipped") else ""


def _days_table(days: list[DayRecord]) -> pl.DataFrame:
    rows = [
        {
            "day": record.day,
            "rows": record.rows,
            "outcome": record.outcome,
            "serving_after": record.serving_version,
            "withheld": ", ".join(record.withheld),
            "released": ", ".join(record.released),
            "reason": without_ids(record.reason),
        }
        for record in days
    ]
    return pl.DataFrame(rows, infer_schema_length=None)


def _scenarios_table(history: History, days: list[DayRecord]) -> pl.DataFrame:
    withheld = {record.day: record.withheld for record in days}
    rows = [
        {"day": day, "scenario": name, **result.model_dump(), "withheld": name in withheld[day]}
        for name, own in history.items()
        for day, result in own.items()
    ]
    return pl.DataFrame(rows, infer_schema_length=None)
