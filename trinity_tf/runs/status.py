"""The state of a run folder at a glance."""

import datetime as dt
from pathlib import Path
from typing import Any

from trinity_tf.runs.folder import RunFolder
from trinity_tf.runs.records import DayRecord, Release

STALE_DAYS = 3


def status(root: str | Path) -> dict[str, Any]:
    """What `trinity status --json` prints."""
    folder = RunFolder.open(root, only_records=True)
    days, releases = folder.days(), folder.releases()
    return {
        "serving_version": releases[-1].version if releases else None,
        "warning": staleness(days, releases),
        "days": [day.model_dump(mode="json") for day in days],
        "versions": [release.model_dump(mode="json") for release in releases],
    }


def staleness(days: list[DayRecord], releases: list[Release]) -> str | None:
    """A warning if the serving model has fallen behind the log or the clock."""
    if not releases or not days:
        return None
    serving = releases[-1]
    behind = (days[-1].day - serving.day).days
    idle = (dt.datetime.now(dt.UTC) - serving.published).days
    if behind > STALE_DAYS:
        return f"Version {serving.version} is stale: it is {behind} days behind the log."
    if idle > STALE_DAYS:
        return f"Version {serving.version} is stale: nothing has been pushed for {idle} days."
    return None
