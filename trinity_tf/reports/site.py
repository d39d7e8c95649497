"""The report site of a run folder: an overview, and a page for each day."""

import datetime as dt
from pathlib import Path
from typing import TypeVar

from trinity_tf import atomic
from trinity_tf.components import artifacts
from trinity_tf.components.base import LINEAGE_FILE, Artifact, Lineage
from trinity_tf.engines.identities import identifying_columns
from trinity_tf.reports.feature_views import feature_groups, stored_statistics
from trinity_tf.reports.pages import write_page
from trinity_tf.reports.redaction import schema_without_ids
from trinity_tf.runs.exploration import Snapshot
from trinity_tf.runs.folder import RunFolder, read_json
from trinity_tf.runs.records import DayRecord
from trinity_tf.runs.status import staleness

Kind = TypeVar("Kind", bound=Artifact)

_CHART_DAYS = 90
_EDITION = ".edition-2"  # A site without this file may show ids and secrets, and is written anew.


def refresh_site(folder: RunFolder, *, rebuild: bool = False) -> Path:
    """Writes the pages that are missing or out of date, or all of them. Returns the overview."""
    days, index = folder.days(), folder.reports / "index.html"
    rebuild = rebuild or not (folder.reports / _EDITION).exists()
    changed_on: dict[
        dt.date, list[dt.date]
    ] = {}  # The days that withheld or released an earlier one.
    for record in days:
        for day in {one.day for one in record.kept_out + record.let_in} | {*record.accepted_days}:
            changed_on.setdefault(day, []).append(record.day)
    for position, record in enumerate(days):
        page = folder.reports / "days" / f"{record.day}.html"
        sources = map(folder.record_path, [record.day, *changed_on.get(record.day, ())])
        if rebuild or _older(page, *sources):
            _write_day(folder, record, days[:position], page)
    if rebuild or _older(index, folder.reports / "days", folder.models, folder.exploration):
        from trinity_tf.reports.charts import history_chart  # Matplotlib is slow to import.

        releases = folder.releases()
        write_page(
            "overview.html",
            index,
            days=days,
            releases=releases,
            exploration=read_json(Snapshot, folder.exploration)
            if folder.exploration.exists()
            else None,
            extras=sorted(page.parent.name for page in folder.reports.glob("*/index.html")),
            warning=staleness(days, releases),
            chart=history_chart(days[-_CHART_DAYS:], releases),
        )
    if rebuild:
        atomic.write_text(folder.reports / _EDITION, "")
    return index


def _older(page: Path, *sources: Path) -> bool:
    changed = (source.stat().st_mtime_ns for source in sources if source.exists())
    return not page.exists() or page.stat().st_mtime_ns < max(changed, default=0)


def _write_day(folder: RunFolder, record: DayRecord, earlier: list[DayRecord], page: Path) -> None:
    from trinity_tf.reports.charts import calibration_chart

    def artifact(kind: type[Kind], of: DayRecord | None = record) -> Kind | None:
        path = (
            folder.root / of.artifacts[kind.__name__]
            if of and kind.__name__ in of.artifacts
            else None
        )
        return kind.load(path) if path and path.exists() else None

    before = next((day for day in reversed(earlier) if "Statistics" in day.artifacts), None)
    statistics, previous = (artifact(artifacts.Statistics, day) for day in (record, before))
    monitoring, schema = artifact(artifacts.Monitoring), artifact(artifacts.Schema)
    lineage = {
        relative: read_json(Lineage, folder.root / relative / LINEAGE_FILE)
        for relative in record.artifacts.values()
        if (folder.root / relative).exists()
    }
    write_page(
        "day.html",
        page,
        record=record,
        known={name for day in earlier for name in day.scenarios},
        previous_day=earlier[-1].day if earlier else None,
        compared_with=before.day if before and previous else None,
        monitoring=monitoring,
        calibration=calibration_chart(monitoring.calibration) if monitoring else None,
        validation=artifact(artifacts.Validation),
        evaluation=artifact(artifacts.Evaluation),
        model=artifact(artifacts.Model),
        groups=feature_groups(statistics.path, previous.path if previous else None)
        if statistics
        else {},
        schema=schema,
        schema_text=_schema_text(schema, statistics) if schema else None,
        lineage=lineage,
    )


def _schema_text(schema: artifacts.Schema, statistics: artifacts.Statistics | None) -> str:
    identifying = identifying_columns(stored_statistics(statistics.path)) if statistics else set()
    text = (schema.path / "schema.pbtxt").read_text(encoding="utf-8")
    return schema_without_ids(text, identifying)
