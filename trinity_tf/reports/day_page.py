"""One day's page, and its sheets."""

from pathlib import Path
from typing import Any

import polars as pl

from trinity_tf.components import artifacts
from trinity_tf.components.base import LINEAGE_FILE, Lineage
from trinity_tf.engines.identities import identifying_columns
from trinity_tf.evaluation.gate import Check
from trinity_tf.reports import charts, feature_views
from trinity_tf.reports.charts import Chart
from trinity_tf.reports.pages import write_page, write_sheet
from trinity_tf.reports.redaction import schema_without_ids
from trinity_tf.reports.stored import Stored
from trinity_tf.runs.folder import read_json
from trinity_tf.runs.records import DayRecord
from trinity_tf.runs.releases import rolled_back


def write_day_page(stored: Stored, position: int, page: Path) -> None:
    record, earlier = stored.days[position], stored.days[:position]
    later = stored.days[position + 1 :]
    monitoring = stored.artifact(artifacts.Monitoring, record)
    evaluation = stored.artifact(artifacts.Evaluation, record)
    comparison = stored.artifact(artifacts.Comparison, record)
    explanation = stored.artifact(artifacts.Explanation, record)
    schema = stored.artifact(artifacts.Schema, record)
    compared_with = _last_trusted(earlier)
    statistics = _statistics(stored, record)
    before = _statistics(stored, compared_with)
    views = feature_views.feature_views(statistics, before) if statistics else []
    tables = {
        "baseline": _table(comparison.differences if comparison else []),
        "gate": _gate_table(evaluation.checks if evaluation else []),
        "importance": _table(explanation.importances if explanation else []),
        "features": feature_views.as_table(views),
    }
    for name, table in tables.items():
        if table.height:
            write_sheet(table, page.with_name(f"{record.day}-{name}.csv"))
    write_page(
        "day.html",
        page,
        record=record,
        known={name for day in earlier for name in day.scenarios},
        previous=earlier[-1] if earlier else None,
        following=later[0] if later else None,
        rollback=rolled_back(stored.releases).get(record.day),
        agreeing_days=stored.config.validation.agreeing_days,
        monitoring=monitoring,
        calibration=_calibration(monitoring) if monitoring else {},
        validation=stored.artifact(artifacts.Validation, record),
        comparison=comparison,
        test=stored.read_out([record.day]) if record.day in stored.tests.days else None,
        evaluation=evaluation,
        model=stored.artifact(artifacts.Model, record),
        importances=explanation.importances if explanation else [],
        compared_with=compared_with.day if compared_with and before else None,
        moved=feature_views.moved_most(views),
        features=feature_views.for_the_script(views) if views else None,
        schema=schema,
        schema_text=_schema_text(schema, statistics) if schema else None,
        lineage=_lineage(stored, record),
    )


def _last_trusted(earlier: list[DayRecord]) -> DayRecord | None:
    """The latest day that was large enough to judge, and had nothing withheld."""
    judged = [day for day in earlier if "Statistics" in day.artifacts]
    trusted = [day for day in judged if not day.withheld and day.outcome != "skipped"]
    partly = [day for day in judged if day.outcome in ("promoted", "rejected")]
    return next(reversed(trusted or partly), None)


def _statistics(stored: Stored, record: DayRecord | None) -> Any:
    found = stored.artifact(artifacts.Statistics, record)
    return feature_views.stored_statistics(found.path) if found else None


def _calibration(monitoring: artifacts.Monitoring) -> dict[str | None, list[Chart]]:
    """By scenario, and with None for all of them where that is something else."""
    curves: dict[str | None, artifacts.Curves] = {}
    if len(monitoring.calibration_by_scenario) != 1:
        curves[None] = monitoring.calibration
    curves.update(monitoring.calibration_by_scenario.items())
    return {
        scenario: [charts.calibration(label.capitalize(), c) for label, c in own.items() if c]
        for scenario, own in curves.items()
        if any(own.values())
    }


def _table(rows: list[Any]) -> pl.DataFrame:
    return pl.DataFrame([row.model_dump() for row in rows])


def _gate_table(checks: list[Check]) -> pl.DataFrame:
    rows = [
        {
            "result": check.status,
            "check": check.title,
            "scenario": check.scenario,
            "against": check.against,
            "candidate": check.candidate,
            "reference": check.reference,
            "worse_by": check.worse_by,
            "allowed": check.tolerance,
            "difference_low": check.interval and check.interval[0],
            "difference_high": check.interval and check.interval[1],
        }
        for check in checks
    ]
    return pl.DataFrame(rows, infer_schema_length=None)


def _schema_text(schema: artifacts.Schema, statistics: Any) -> str:
    identifying = identifying_columns(statistics) if statistics else set()
    text = (schema.path / "schema.pbtxt").read_text(encoding="utf-8")
    return schema_without_ids(text, identifying)


def _lineage(stored: Stored, record: DayRecord) -> dict[str, Lineage]:
    files = {path: stored.folder.root / path / LINEAGE_FILE for path in record.artifacts.values()}
    return {path: read_json(Lineage, file) for path, file in files.items() if file.exists()}
