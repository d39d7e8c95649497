"""The state of a run folder at a glance, and what in it needs a person."""

import datetime as dt
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, NamedTuple

from trinity_tf.runs.folder import RunFolder
from trinity_tf.runs.last_run import LastRun, last_run
from trinity_tf.runs.records import WARNING, WITHHELD_NOTE, DayRecord, Release
from trinity_tf.runs.withheld import in_order, withheld_after

STALE_DAYS = 3
STOPPED_AFTER = dt.timedelta(hours=48)

Kind = Literal["failed", "stopped", "withheld", "warning", "stale", "no_model"]


class Concern(NamedTuple):
    kind: Kind
    message: str
    action: str

    def __str__(self) -> str:
        return f"{self.message} {self.action}".strip()


def status(root: str | Path) -> dict[str, Any]:
    """What `trinity status --json` prints."""
    folder = RunFolder.open(root, only_records=True)
    days, releases, run = folder.days(), folder.releases(), last_run(folder)
    found = concerns(days, releases, run)
    return {
        "serving_version": releases[-1].version if releases else None,
        "warning": " ".join(concern.message for concern in found) or None,
        "concerns": [concern._asdict() for concern in found],
        "last_run": run.model_dump(mode="json"),
        "days": [day.model_dump(mode="json") for day in days],
        "versions": [release.model_dump(mode="json") for release in releases],
    }


def concerns(days: list[DayRecord], releases: list[Release], run: LastRun) -> list[Concern]:
    """Each lasts until its cause is gone, however often the run is retried."""
    found = list(_about_the_run(run))
    if days:
        found += [*_about_the_latest_day(days), *_about_the_model(days, releases)]
    return found


def _about_the_run(run: LastRun) -> Iterator[Concern]:
    if run.error:
        yield Concern("failed", f"The last run failed: {run.error}.", "Fix that, and run again.")
    if run.progressed and dt.datetime.now(dt.UTC) - run.progressed > STOPPED_AFTER:
        message = f"No day has been processed since {run.progressed:%Y-%m-%d %H:%M} UTC."
        yield Concern("stopped", message, "Check the scheduler, and that the log still grows.")


def _about_the_latest_day(days: list[DayRecord]) -> Iterator[Concern]:
    """A bad day that a good one has followed stays out of training, and needs nobody."""
    latest = days[-1]
    if standing := in_order(withheld_after(days).intersection(latest.kept_out)):
        cause = f" {latest.reason}" if latest.outcome == "blocked" else ""
        yield Concern(
            "withheld",
            f"The labels of {', '.join(map(str, standing))} are withheld.{cause}",
            f"Correct the log, or run `trinity accept --day {standing[-1].day}` if they are right.",
        )
    for note in latest.notes:
        if note.startswith(WARNING) and not note.startswith(WITHHELD_NOTE):
            yield Concern("warning", f"On {latest.day}: {note.removeprefix(WARNING)}", "")


def _about_the_model(days: list[DayRecord], releases: list[Release]) -> Iterator[Concern]:
    action = "See the latest days' reasons."
    if not releases:
        if len(days) > STALE_DAYS:
            yield Concern("no_model", f"No model has been promoted in {len(days)} days.", action)
        return
    serving = releases[-1]
    stale = f"Version {serving.version} is stale"
    behind = (days[-1].day - serving.day).days
    idle = (dt.datetime.now(dt.UTC) - serving.published).days
    if behind > STALE_DAYS:
        yield Concern("stale", f"{stale}: it is {behind} days behind the log.", action)
    elif idle > STALE_DAYS:
        yield Concern("stale", f"{stale}: nothing has been pushed for {idle} days.", action)
